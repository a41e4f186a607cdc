package timer

import (
	"time"

	"evenflow/pacer"
)

const (
	// Work that shares a CPU gets it for a millisecond or more at a time. A
	// coarse timer can be later than that with no other work.
	shortestTurn = max(time.Millisecond, 2*sleepTolerance)
	// One long stop is not a crowd, so no stall counts for more than longestTurn.
	longestTurn = 10 * time.Millisecond
	// The CPU is crowded once stalls are crowdedBy ahead of crowdedPercent of the time.
	crowdedBy      = 2 * longestTurn
	crowdedPercent = 3
	// That holds for holdTimes the length of the last stall. A thread that stops
	// spinning is kept waiting far less, and finds out only by trying again.
	holdTimes = 100
)

// Crowding notices that a thread keeps being made to wait for its CPU.
type Crowding struct {
	stalls *pacer.Meter
	until  pacer.Time
}

// NewCrowding returns one that has seen no stall.
func NewCrowding() Crowding {
	return Crowding{stalls: pacer.NewMeter(pacer.Per(crowdedPercent, 100), pacer.Size(crowdedBy))}
}

// Observe notes how long it is since the thread last saw the clock, or was to wake.
func (c *Crowding) Observe(now pacer.Time, absent time.Duration) {
	if absent >= shortestTurn && !c.stalls.Allow(now, pacer.Size(min(absent, longestTurn))) {
		c.until = max(c.until, now.Add(holdTimes*min(absent, pacer.MaxDebt)))
	}
}

// Crowded reports whether the CPU is crowded at now.
func (c *Crowding) Crowded(now pacer.Time) bool { return now < c.until }
