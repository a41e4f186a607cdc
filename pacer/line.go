package pacer

import (
	"math"
	"time"
)

// MaxDebt is the furthest that a Line can fall behind its schedule and still catch up. Time lost
// beyond that is never made up; [Line.WrittenOff] counts it.
const MaxDebt = 250 * time.Millisecond

// Debt is how far a Line is behind its schedule. It is repaid by shortening the gaps between items.
const (
	// A gap is normally shortened by at most 1/gapDivisor, which is 5% over the rate.
	gapDivisor = 21
	// Within that limit, a gap repays only 1/debtDivisor of the debt, so that one late item does not
	// make the next one just as early. It repays at least minRepayment, so that the debt does reach
	// zero. If the 5% limit is no more than smallRepayment, the gap uses all of it.
	debtDivisor    = 16
	minRepayment   = time.Microsecond
	smallRepayment = 6 * time.Microsecond

	// When the caller is short of CPU (see Wait.Crowded) and the debt is over catchUpDebt, each new
	// stall is made up faster, before the next one comes: gaps are shortened by up to catchUpPercent.
	// Over burstDebt even that has failed, so gaps may shrink to nothing, because a burst is better
	// than the loss that would soon follow.
	catchUpDebt    = 25 * time.Millisecond
	catchUpPercent = 45
	burstDebt      = 100 * time.Millisecond
	// maxCatchUp is the most debt that can be waiting for this faster repayment. A single stall longer
	// than that counts as a stop, not as a shortage of CPU, and is repaid at the normal 5%.
	maxCatchUp = 100 * time.Millisecond
)

// Config describes a bucket. A [Line] has no queue, so it ignores Capacity and MaxItems.
type Config struct {
	// Rate is how fast work leaves.
	Rate Rate
	// Capacity is the most work that may wait.
	Capacity Size
	// MaxItems, if set, also limits how many items may wait. Memory for them is then allocated at the
	// start, and the bucket never allocates again.
	MaxItems int
	// Burst is how far work may run ahead of the rate after idle time, as in a
	// token bucket. At zero, idle time earns nothing.
	Burst Size
	// Tolerance is how late the caller's timer routinely fires. Lateness up to this much is made up in
	// full in the next gap; otherwise a timer whose error is over 5% of the gap could never hold the
	// rate.
	Tolerance time.Duration
}

// Line decides when work may leave. Each item occupies the line for its size
// over the rate, and the next may go when the line is free.
//
// If the caller is late while work is waiting, the line catches up at no more than 5% over the rate,
// so a stall neither lowers the mean rate nor causes a burst. The one exception is a caller that is
// short of CPU: see Crowded in [Wait].
type Line struct {
	rate             Rate
	burst, tolerance time.Duration

	scheduled  Time          // when the line would be free had the caller never been late
	carry      uint64        // the fraction of a nanosecond beyond scheduled
	soonest    Time          // the earliest that the next item may leave while debt is being repaid
	credit     time.Duration // the unused part of the burst allowance
	linkWait   time.Duration // how long the next item waited for a Link, which is not lateness
	crowded    bool
	catchUp    time.Duration // the part of the debt that may be repaid faster than 5%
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
		l.scheduled, l.carry, l.soonest, l.catchUp = now, 0, now, 0
	}
}

// Due returns when the next item may leave.
func (l *Line) Due() Time { return max(l.scheduled, l.soonest) }

// Scheduled returns when the next item would leave if the line had no lost time to make up.
func (l *Line) Scheduled() Time { return l.scheduled }

// Send records that an item left at now, which is not before [Line.Due].
func (l *Line) Send(now Time, size Size) {
	now, l.linkWait = now.Add(-l.linkWait), 0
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
	if stall := began.Sub(l.soonest); l.crowded && debt > catchUpDebt && stall <= maxCatchUp {
		l.catchUp = min(l.catchUp+stall, maxCatchUp)
	}
	normal := gap / gapDivisor
	if normal > smallRepayment {
		normal = min(normal, max(debt/debtDivisor, minRepayment))
	}
	limit := gap / 100 * catchUpPercent
	if debt > burstDebt {
		limit = gap
	}
	extra := min(l.catchUp, max(limit-normal, 0))
	l.catchUp -= extra
	return normal + extra
}

// Wait describes why an item is leaving after its due time.
type Wait struct {
	// Held is how long the item waited for a [Link] after it was due.
	Held time.Duration
	// Credit limits how much of Held the flow may make up, as an amount of work. It is the size of the
	// largest recent item on the link.
	Credit Size
	// Crowded says that the caller keeps waiting for a CPU, and loses more time than running 5% over
	// the rate can make up. So as not to fall ever further behind, the line then makes up each stall
	// of up to 100 ms at 1.8 times the rate, or in a burst once it is over 100 ms behind.
	Crowded bool
}

// Hold tells the line why the next item to be sent was delayed. Waiting for a [Link] does not count as
// lateness, so the following item's due time is still counted from this one's. Any wait beyond
// w.Credit was other flows' share of the link, and is not made up.
func (l *Line) Hold(w Wait) {
	l.crowded = w.Crowded
	if w.Held > 0 {
		l.linkWait = min(w.Held, l.rate.TimeFor(w.Credit))
		lost := w.Held - l.linkWait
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
