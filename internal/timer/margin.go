package timer

import "time"

const (
	firstMargin = 100 * time.Microsecond
	leastMargin = 10 * time.Microsecond
	maxMargin   = 5 * time.Millisecond

	// The margin settles where one wake-up in missEvery is later than it.
	missEvery = 400
	// A miss widens the margin by 1/missStep.
	missStep = 8
	// A wake-up this late found the CPU taken by other work. No margin covers that, so the margin is
	// narrowed instead. Beside an encoder, that halves the CPU that spinning takes.
	stall = 3 * widestMargin
)

// Margin learns how long before an instant a sleep must end, which differs
// tenfold between hosts. The zero value is ready to use.
type Margin struct {
	change time.Duration // from firstMargin
	seen   int64
}

// For returns the margin to leave at a precision. On a crowded CPU it is the
// least: a thread that spins gets only its share, while one that sleeps is run as soon as it wakes.
func (m *Margin) For(p Precision, crowded bool) time.Duration {
	switch {
	case p == Eco:
		return 0
	case crowded:
		return leastMargin
	case p == Max:
		return maxMargin
	default:
		return firstMargin + m.change
	}
}

// Observe learns from a sleep that ended late by the given time.
func (m *Margin) Observe(late time.Duration) {
	margin := m.For(Normal, false)
	m.seen++
	switch {
	case late >= stall:
		margin -= margin / missStep
	case late > margin:
		margin += margin / missStep
	default:
		margin -= margin / time.Duration(missStep*min(m.seen, missEvery)) // quickly at first
	}
	m.change = min(max(margin, leastMargin), widestMargin) - firstMargin
}
