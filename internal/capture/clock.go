package capture

import (
	"time"

	"evenflow/pacer"
)

// disorder is how far back a timestamp may be and still be the same clock: a
// card with several queues hands frames over a little out of turn.
const disorder = 10 * time.Millisecond

// LongestReplayedSilence is what a longer silence is cut down to when a capture is replayed.
const LongestReplayedSilence = 10 * time.Second

// Clock turns a flow's timestamps into a time that starts at zero and never steps back.
type Clock struct {
	// Longest, if set, shortens any longer silence.
	Longest time.Duration
	// Steps counts the timestamps that were before the last.
	Steps int64

	started bool
	last    pacer.Time
	now     pacer.Time
}

// Read returns the time of a timestamp, and whether it stepped back.
func (c *Clock) Read(at pacer.Time) (now pacer.Time, stepped bool) {
	const latest = 1 << 61 // time can be made to go back and forth without end
	switch gap := at.Sub(c.last); {
	case !c.started:
		c.started, c.last = true, at
	case gap < 0:
		if c.Steps++; gap < -disorder {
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
