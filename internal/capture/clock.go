package capture

import (
	"time"

	"evenflow/pacer"
)

// maxMisorder is how far a timestamp may step back without counting as a change of clock: a network
// card with several queues delivers frames slightly out of order.
const maxMisorder = 10 * time.Millisecond

// LongestReplayedSilence is what a longer silence is cut down to when a capture is replayed.
const LongestReplayedSilence = 10 * time.Second

// Clock turns a flow's timestamps into a time that starts at zero and never steps back.
type Clock struct {
	// Longest, if set, is the length that any longer gap is shortened to.
	Longest time.Duration
	// Steps counts the timestamps that were before the last.
	Steps int64

	started bool
	last    pacer.Time
	now     pacer.Time
}

// Read advances the clock to a packet's timestamp and returns the resulting time. If the timestamp
// stepped back, the time stays as it was and stepped is true.
func (c *Clock) Read(at pacer.Time) (now pacer.Time, stepped bool) {
	const latest = 1 << 61 // prevents overflow if timestamps keep jumping back and forth
	switch gap := at.Sub(c.last); {
	case !c.started:
		c.started, c.last = true, at
	case gap < 0:
		c.Steps++
		if gap < -maxMisorder {
			c.last = at
		}
		return c.now, true
	default:
		if c.Longest > 0 {
			gap = min(gap, c.Longest)
		}
		c.last, c.now = at, min(c.now.Add(gap), latest)
	}
	return c.now, false
}
