package pacer

import (
	"math"
	"time"
)

// MaxDebt is the most lost time that a Line repays. The rest is written off.
const MaxDebt = 250 * time.Millisecond

const (
	// A gap that repays debt keeps at least 20/21 of its length: 5% over the rate.
	gapShare = 21
	// Within that, each gap repays a share of the debt, so that one late item
	// does not make the next one just as early. The last of it goes in steps
	// too small to matter. A gap whose whole 5% is under slight repays that.
	debtShare     = 16
	leastRepaying = time.Microsecond
	slight        = 6 * time.Microsecond

	// Beyond hurryFrom of debt, a crowded caller makes up each new stall before the
	// next comes, in gaps that keep over half their length. Beyond rushFrom even that
	// has failed, and a burst is better than the loss that is near.
	hurryFrom      = 25 * time.Millisecond
	hurriedPercent = 45
	rushFrom       = 100 * time.Millisecond
	// A stall over mostHurried is a stop, and no more than that is hurried at a time.
	mostHurried = 100 * time.Millisecond
)

// Config describes a bucket. A [Line] uses all but the two limits on the queue.
type Config struct {
	// Rate is how fast work leaves.
	Rate Rate
	// Capacity is the most work that may wait.
	Capacity Size
	// MaxItems, if set, also limits how many items may wait. Their places are
	// then reserved at the start, and the bucket never allocates again.
	MaxItems int
	// Burst is how far work may run ahead of the rate after idle time, as in a
	// token bucket. At zero, idle time earns nothing.
	Burst Size
	// Tolerance is how late the caller's timer is as a matter of course.
	// Lateness up to it is made good at once. Without that, a timer whose
	// error passes 5% of the gap could never hold the rate.
	Tolerance time.Duration
}

// Line decides when work may leave. Each item occupies the line for its size
// over the rate, and the next may go when the line is free.
//
// Time lost to a late caller while work waited is repaid at no more than 5%
// over the rate, so a stall costs neither rate nor a burst. [Wait] has the one exception.
type Line struct {
	rate             Rate
	burst, tolerance time.Duration

	scheduled  Time          // when the line would be free had the caller never been late
	carry      uint64        // the fraction of a nanosecond beyond scheduled
	soonest    Time          // the limit that repaying puts on the next item
	credit     time.Duration // burst allowance in hand
	excused    time.Duration // of the next send's lateness
	crowded    bool
	hurry      time.Duration // of the debt, what need not keep to 5%
	writtenOff time.Duration
}

// NewLine returns an idle line. Call [Line.Resume] before the first [Line.Send].
func NewLine(c Config) Line {
	if c.Rate == (Rate{}) {
		panic("pacer: Config.Rate is not set")
	}
	burst := c.Rate.TimeFor(c.Burst)
	return Line{
		rate: c.Rate, burst: burst, credit: burst, tolerance: c.Tolerance,
		scheduled: math.MinInt64 / 2, soonest: math.MinInt64 / 2,
	}
}

// Resume tells the line that work is waiting again after none was. The time
// since the line fell free was idle, not lost, and will not be repaid.
func (l *Line) Resume(now Time) {
	if idle := now.Sub(l.Due()); idle > 0 {
		l.credit += min(idle, l.burst-l.credit)
		l.scheduled, l.carry, l.soonest, l.hurry = now, 0, now, 0
	}
}

// Due returns when the next item may leave.
func (l *Line) Due() Time { return max(l.scheduled, l.soonest) }

// Scheduled returns when the next item would leave if nothing were owed.
func (l *Line) Scheduled() Time { return l.scheduled }

// Send records that an item left at now, which is not before [Line.Due].
func (l *Line) Send(now Time, size Size) {
	now, l.excused = now.Add(-l.excused), 0
	if excess := now.Sub(l.scheduled) - MaxDebt; excess > 0 {
		l.writtenOff += excess
		l.scheduled = l.scheduled.Add(excess)
	}
	var gap time.Duration
	gap, l.carry = l.rate.step(size, l.carry)
	paid := min(gap, l.credit)
	l.credit -= paid
	gap -= paid

	began := max(l.soonest, now.Add(-l.tolerance))
	l.scheduled, l.soonest = l.scheduled.Add(gap), began.Add(gap-l.repay(began, gap))
}

// repay returns how much shorter to make a gap that began at the given time.
func (l *Line) repay(began Time, gap time.Duration) time.Duration {
	debt := began.Sub(l.scheduled)
	if stall := began.Sub(l.soonest); l.crowded && debt > hurryFrom && stall <= mostHurried {
		l.hurry = min(l.hurry+stall, mostHurried)
	}
	gently := gap / gapShare
	if gently > slight {
		gently = min(gently, max(debt/debtShare, leastRepaying))
	}
	most := gap / 100 * hurriedPercent
	if debt > rushFrom {
		most = gap
	}
	hurried := min(l.hurry, max(most-gently, 0))
	l.hurry -= hurried
	return gently + hurried
}

// Wait is what kept an item beyond its due time.
type Wait struct {
	// Held is how long after its due time a [Link] came free for it.
	Held time.Duration
	// Credit is how much work its flow may make up at once: one item of the largest on the link.
	Credit Size
	// Crowded says that the caller keeps being made to wait for a CPU, for more
	// time than 5% could repay. Rather than fall ever further behind, the line then
	// makes up each stall of up to 100 ms: at 1.8 times the rate or, once that far behind, at once.
	Crowded bool
}

// Hold tells the line how the next item to be sent has waited. A wait for a [Link]
// is not lateness: the next due time still follows from this one's. Time beyond
// the wait's credit was the link's to give to others, and is not made up.
func (l *Line) Hold(w Wait) {
	l.crowded = w.Crowded
	if w.Held > 0 {
		l.excused = min(w.Held, l.rate.TimeFor(w.Credit))
		lost := w.Held - l.excused
		l.scheduled, l.soonest = l.scheduled.Add(lost), l.soonest.Add(lost)
	}
}

// SetRate changes the rate from the next Send on.
func (l *Line) SetRate(r Rate) {
	if r.amount != l.rate.amount {
		l.carry = 0
	}
	l.rate = r
}

// SetTolerance changes the tolerance from the next Send on.
func (l *Line) SetTolerance(d time.Duration) { l.tolerance = d }

// WrittenOff returns the total of lost time that was beyond [MaxDebt].
func (l *Line) WrittenOff() time.Duration { return l.writtenOff }
