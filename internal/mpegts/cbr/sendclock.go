package cbr

import (
	"cmp"
	"math"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

const (
	// The network only ever adds delay, so the earliest arrival in each
	// leadWindow is the best reading of the source's clock.
	leadWindow = time.Second
	// An encoder often starts with a burst. The lead to hold is the one after it.
	settlingWindows = 3
	// A reading further than outlier seconds from the line is set aside; so many in a row start a new line.
	outlier      = 0.05
	mostOutliers = 3
	// mostJitter is the most, in seconds, by which readings may wander without that being the source's clock.
	mostJitter = 0.075

	// ISO/IEC 13818-1 limits a clock to 30 ppm, changing by 10 ppm an hour. We stay a little inside both.
	standardOffset = 29.99e-6
	standardDrift  = 9.5e-6 / 3600
	// seekingDrift is how fast the frequency may change, per second, while the delay is at risk.
	seekingDrift = 5e-6
	// Seeking ends after lockAfter readings, once the frequency is known and reached to within lockWithin.
	lockAfter  = 60
	lockWithin = 1e-6
	// A source outside the standard's offset is followed with pullRoom to spare.
	pullRoom = 10e-6

	// burstMemory is how many seconds it takes for the latency that a stall or a burst needed to count as spare.
	burstMemory = 3600
)

// sendClock ties the output's time to the machine's clock, and steers it to follow a live source.
// A packet's lead is how far its source time is ahead of the output when it arrives.
type sendClock struct {
	line    pacer.Line // paced in ticks
	time    Ticks      // the output's at line.Scheduled()
	latency Ticks

	// Leads are kept here as they would be had the output never been delayed.
	windows             int
	windowEnd           pacer.Time
	bestLead, worstLead Ticks
	lastLead            Ticks   // the best of the last whole window
	spread              float64 // seconds between the best and the worst, of late

	source     meter.Fit // of lead plus phase, against local time
	outliers   int
	fromX      float64 // the first reading of the line, or the one at which seeking ended
	fromY      float64
	held       float64 // the lead to hold, in seconds
	usual      float64 // what that was at first, up to twice the latency
	steering   float64 // frequency offset in use
	mostOffset float64 // that it may have without seeking
	phase      float64 // seconds gained by steering
	steered    pacer.Time
	seeking    bool
	// everSettled is set once a source has been followed for longer than its first burst.
	everSettled bool
}

func tickRate(steering float64) pacer.Rate {
	const seconds = 10 // for a resolution of a tenth of a part per billion
	return pacer.Per(seconds*pacer.Size(second), time.Duration(math.Round(seconds*1e9/(1+steering))))
}

// start puts the given time of the output at now.
func (c *sendClock) start(now pacer.Time, t Ticks, tolerance time.Duration) {
	c.line = pacer.NewLine(pacer.Config{Rate: tickRate(c.steering), Tolerance: tolerance})
	c.line.Resume(now)
	c.time = t
}

// at returns the time that the output reaches at a time of the machine.
func (c *sendClock) at(t pacer.Time) Ticks { return c.time + mpegts.TicksIn(t.Sub(c.line.Scheduled())) }

// when is the inverse of at.
func (c *sendClock) when(t Ticks) pacer.Time { return c.line.Scheduled().Add((t - c.time).Duration()) }

// advance records that the output up to a time left at now.
func (c *sendClock) advance(now pacer.Time, t Ticks) {
	c.line.Send(now, pacer.Size(t-c.time))
	c.time = t
}

// forget starts learning a source anew. The frequency stays, as the best guess.
func (c *sendClock) forget() {
	c.resettle()
	c.source, c.outliers, c.spread, c.usual, c.seeking = meter.Fit{}, 0, 0, 0, false
	c.mostOffset = max(standardOffset, math.Abs(c.steering))
}

// resettle has the lead to hold measured again, after the output has been delayed.
func (c *sendClock) resettle() { c.windows = 0 }

// release stops following a source that has no clock of its own.
func (c *sendClock) release() {
	c.setSteering(0)
	c.forget()
	c.windowEnd = 0
}

func (c *sendClock) setSteering(steering float64) {
	c.steering = steering
	c.line.SetRate(tickRate(steering))
}

// observe notes a PCR's source time and arrival, and reports whether that closed a window. shift is the mux's.
func (c *sendClock) observe(r reading, shift Ticks) (closed bool) {
	lead := r.time - c.at(r.arrived)
	if r.arrived < c.windowEnd {
		c.bestLead, c.worstLead = max(c.bestLead, lead), min(c.worstLead, lead)
		return false
	}
	if closed = c.windowEnd != 0; closed {
		c.lastLead = c.bestLead
		c.steer(c.windowEnd, shift.Seconds())
	}
	c.windowEnd, c.bestLead, c.worstLead = r.arrived.Add(leadWindow), lead, lead
	return closed
}

// steer changes the frequency a little at the end of a window.
func (c *sendClock) steer(now pacer.Time, shift float64) {
	elapsed, latency := now.Sub(c.steered).Seconds(), c.latency.Seconds()
	c.steered, c.phase = now, c.phase+c.steering*elapsed
	c.spread = max(c.spread/(1+elapsed/burstMemory), (c.bestLead - c.worstLead).Seconds())
	if c.windows++; c.windows <= settlingWindows {
		c.held = max(latency, c.lastLead.Seconds()+shift)
		return
	}
	c.everSettled, c.usual = true, min(cmp.Or(c.usual, c.held), 2*latency)
	x, y := now.Sub(0).Seconds(), c.lastLead.Seconds()+c.phase
	if !c.addReading(x, y) {
		if c.source.Weight() == 0 {
			c.resettle()
		}
		return
	}
	frequency := frequencyOf(&c.source, c.steering)
	lead := c.source.At(x, frequency) - c.phase + shift
	tooFarOff := math.Abs(y-c.fromY) > c.mostOffset*(x-c.fromX)+mostJitter
	c.seeking = c.seeking || tooFarOff || lead < latency/4 || lead > c.held+max(latency, mostJitter)

	if !c.seeking {
		// Latency that has grown and is no longer needed is given back, as slowly as the standard asks.
		target := min(c.held, max(c.usual, latency+c.spread))
		c.held = min(c.held, max(lead, target))
		wanted := clamp(aim(frequency, lead-target, standardDrift), c.mostOffset)
		c.setSteering(c.steering + clamp(wanted-c.steering, standardDrift*min(elapsed, leadWindow.Seconds())))
		return
	}
	change := aim(frequency, lead-c.held, seekingDrift) - c.steering
	c.setSteering(c.steering + clamp(change, seekingDrift*min(elapsed, 10)))
	if c.source.Weight() > lockAfter && max(c.source.SlopeError(), math.Abs(frequency-c.steering), math.Abs(change)) < lockWithin {
		c.seeking, c.fromX, c.fromY, c.mostOffset = false, x, y, standardOffset
		if math.Abs(frequency) > standardOffset+lockWithin {
			c.mostOffset = math.Abs(frequency) + pullRoom
		}
	}
}

// addReading reports false if it has set a reading aside, or given up the line.
func (c *sendClock) addReading(x, y float64) bool {
	if c.source.Weight() == 0 {
		c.fromX, c.fromY = x, y
	} else if math.Abs(y-c.source.At(x, frequencyOf(&c.source, c.steering))) > outlier {
		if c.outliers++; c.outliers == mostOutliers {
			c.source, c.outliers = meter.Fit{}, 0
		}
		return false
	}
	c.outliers = 0
	c.source.Add(x, y)
	return true
}

// offset returns how far the source's clock is from ours, in ppm, once that is known to 20 ppm.
func (c *sendClock) offset() (ppm float64, known bool) {
	if c.source.Weight() < 15 || c.source.SlopeError() > 20e-6 {
		return 0, false
	}
	return c.source.Slope() * 1e6, true
}
