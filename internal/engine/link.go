package engine

import (
	"sync/atomic"
	"time"

	"evenflow/pacer"
)

// linkTolerance is the lateness that the link makes good. It is under the time
// of one large packet up to some 200 Mb/s.
const linkTolerance = 50 * time.Microsecond

// Budget is the time of a link that several loops send on. One loop owns it, and never waits for the
// others. Those are its guests, and send in the time that the owner leaves.
type Budget struct{ freeAt atomic.Int64 }

func (b *Budget) spend(now pacer.Time, d time.Duration) {
	for {
		old := b.freeAt.Load()
		if b.freeAt.CompareAndSwap(old, int64(max(pacer.Time(old), now.Add(-linkTolerance)).Add(d))) {
			return
		}
	}
}

// link is a loop's side of a shared link.
type link struct {
	*pacer.Link[*Slot]
	rate   pacer.Rate
	budget *Budget
	guest  bool
}

// SetLink puts every flow under a ceiling or, at 0, lifts it. A guest sends only
// when the budget is free.
func (l *Loop) SetLink(rate pacer.Bitrate, budget *Budget, guest bool) {
	if rate == 0 {
		// Those that wait have their datagrams prepared, so they go now.
		for l.link.Link != nil && l.link.Peek() != nil {
			l.sendOnLink(0)
		}
		l.link = link{}
		return
	}
	if l.link.Link == nil {
		l.link.Link = pacer.NewLink[*Slot](pacer.Config{Rate: rate.Rate(), Tolerance: linkTolerance})
	}
	l.link.rate, l.link.budget, l.link.guest = rate.Rate(), budget, guest
	l.link.SetRate(l.link.rate)
}

// Charge counts bytes that were sent without waiting for the link.
func (l *Loop) Charge(now pacer.Time, size pacer.Size) {
	if l.link.Link != nil {
		l.link.Charge(now, size)
		l.link.budget.spend(now, l.link.rate.TimeFor(size))
	}
}

// due returns when the link next sends, or pacer.Never.
func (l *link) due() pacer.Time {
	switch {
	case l.Link == nil:
		return pacer.Never
	case l.guest:
		return max(l.Due(), pacer.Time(l.budget.freeAt.Load()))
	}
	return l.Due()
}
