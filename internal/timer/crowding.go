package timer

import (
	"time"

	"evenflow/pacer"
)

const (
	// Other work on the CPU runs for a millisecond or more at a time, so a shorter absence is not counted
	// as a stall. Where the timer is coarse, it alone can be later than that.
	shortestStall = max(time.Millisecond, 2*sleepTolerance)
	// One long stop does not make a CPU crowded, so no stall counts for more than longestStall.
	longestStall = 10 * time.Millisecond
	// The CPU is crowded once stalls have taken crowdedPercent of the time, and crowdedBy more.
	crowdedBy      = 2 * longestStall
	crowdedPercent = 3
	// It then counts as crowded for holdTimes the length of the last stall. A thread that
	// stops spinning is stalled far less, so only spinning again shows whether the other work has gone.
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
	if absent >= shortestStall && !c.stalls.Allow(now, pacer.Size(min(absent, longestStall))) {
		c.until = max(c.until, now.Add(holdTimes*min(absent, pacer.MaxDebt)))
	}
}

// Crowded reports whether the CPU is crowded at now.
func (c *Crowding) Crowded(now pacer.Time) bool { return now < c.until }
