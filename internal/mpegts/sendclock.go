package mpegts

import (
	"math"
	"time"

	"evenflow/pacer"
)

const (
	// The network only ever adds delay, so the earliest arrival in each
	// leadWindow is the best reading of the source's clock.
	leadWindow = time.Second
	// An encoder often starts with a burst. The lead to hold is the one after it.
	settlingWindows = 3
	// A reading further than outlier from the line is set aside; so many in a row start a new line.
	outlier      = 0.05
	mostOutliers = 3

	// How fast the frequency may change, per second: while finding the source's,
	// and once locked, the 10 ppm an hour of ISO/IEC 13818-1.
	seekingDrift = 5e-6
	lockedDrift  = 10e-6 / 3600

	lockAfter  = 60   // readings
	lockWithin = 1e-6 // of frequency, in both doubt and error
	unlockAt   = 15e-6
)

// sendClock ties the timeline to the machine's clock, and steers it to follow a
// live source. Its line is paced in ticks.
type sendClock struct {
	line     pacer.Line
	position Ticks // the timeline at line.Scheduled()
	latency  Ticks

	// lead is how far a packet's date is ahead of the output when it arrives.
	heldLead  Ticks
	windows   int
	windowEnd pacer.Time
	bestLead  Ticks
	lastLead  Ticks // the best of the last whole window

	source   fit // of lead plus phase, against local time
	outliers int
	steering float64 // frequency offset in use
	phase    float64 // seconds gained by steering
	steered  pacer.Time
	locked   bool
}

func tickRate(steering float64) pacer.Rate {
	const seconds = 10 // for a resolution of a tenth of a part per billion
	return pacer.Per(seconds*pacer.Size(Second), time.Duration(math.Round(seconds*1e9/(1+steering))))
}

// start puts the given date at the given time.
func (c *sendClock) start(now pacer.Time, date Ticks, tolerance time.Duration) {
	c.line = pacer.NewLine(pacer.Config{Rate: tickRate(c.steering), Tolerance: tolerance})
	c.line.Resume(now)
	c.position = date
}

// at returns the date that the output reaches at a time.
func (c *sendClock) at(t pacer.Time) Ticks { return c.position + ticksIn(t.Sub(c.line.Scheduled())) }

// when is the inverse of at.
func (c *sendClock) when(date Ticks) pacer.Time {
	return c.line.Scheduled().Add((date - c.position).Duration())
}

// dateOnArrival returns the date that a packet would have if it came on time.
func (c *sendClock) dateOnArrival(arrived pacer.Time) Ticks { return c.at(arrived) + c.heldLead }

// advance records that the output up to a date left at now.
func (c *sendClock) advance(now pacer.Time, date Ticks) {
	c.line.Send(now, pacer.Size(date-c.position))
	c.position = date
}

// forget starts learning a source anew. The frequency stays, as the best guess.
func (c *sendClock) forget() {
	c.heldLead, c.windows, c.windowEnd = c.latency, 0, 0
	c.source, c.outliers, c.locked = fit{}, 0, false
}

// release stops following a source that has no clock of its own.
func (c *sendClock) release() {
	c.forget()
	c.setSteering(0)
}

func (c *sendClock) setSteering(steering float64) {
	c.steering = steering
	c.line.SetRate(tickRate(steering))
}

// observe notes when a mark arrived, and reports whether that closed a window.
func (c *sendClock) observe(arrived pacer.Time, date Ticks) (closed bool) {
	lead := date - c.at(arrived)
	if c.windowEnd != 0 && arrived < c.windowEnd {
		c.bestLead = max(c.bestLead, lead)
		return false
	}
	if closed = c.windowEnd != 0; closed {
		c.lastLead = c.bestLead
		c.steer(c.windowEnd)
	}
	c.windowEnd, c.bestLead = arrived.Add(leadWindow), lead
	return closed
}

func (c *sendClock) steer(now pacer.Time) {
	elapsed := now.Sub(c.steered).Seconds()
	c.steered = now
	if c.windows++; c.windows <= settlingWindows {
		c.heldLead, c.phase = max(c.latency, c.lastLead), 0
		return
	}
	c.phase += c.steering * elapsed
	x, y := now.Sub(0).Seconds(), c.lastLead.seconds()+c.phase
	if c.source.weight > 0 && math.Abs(y-c.source.at(x)) > outlier {
		if c.outliers++; c.outliers < mostOutliers {
			return
		}
		c.source, c.locked = fit{}, false
	}
	c.outliers = 0
	c.source.add(x, y)

	phaseError := c.source.at(x) - c.phase - c.heldLead.seconds()
	slope, drift := c.source.slope(), seekingDrift
	if c.locked {
		drift = lockedDrift
	}
	change := aim(slope, phaseError, drift) - c.steering
	c.setSteering(c.steering + clamp(change, drift*min(elapsed, 10)))

	if c.locked {
		c.locked = math.Abs(slope-c.steering) < unlockAt && math.Abs(phaseError) < c.latency.seconds()/4
	} else {
		c.locked = c.source.weight > lockAfter && c.source.doubt() < lockWithin &&
			math.Abs(slope-c.steering) < lockWithin && math.Abs(change) < lockWithin
	}
}

// offset returns how far the source's clock is from ours, in ppm, once that is known to 20 ppm.
func (c *sendClock) offset() (ppm float64, known bool) {
	if c.source.weight < 15 || c.source.doubt() > 20e-6 {
		return 0, false
	}
	return c.source.xy / c.source.xx * 1e6, true
}
