package monitor

import (
	"math"
	"slices"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

const (
	// maxClocks is how many PCR PIDs are measured.
	maxClocks = 64
	// PCRs are judged against a straight line through each windowSize of them.
	windowSize = 250
	// VariableBeyond is how far PCRs may be from that line before the rate is taken to be variable, and not the PCRs wrong.
	VariableBeyond = 100 * time.Microsecond

	// A forward step is a discontinuity if it is over longestStep, or if nothing explains why it is suddenStep longer than usual.
	longestStep = 600 * mpegts.Second
	suddenStep  = 100 * mpegts.Millisecond
)

// Clock is what is known of one PCR PID. A figure that cannot be known is negative, or NaN.
type Clock struct {
	PID          mpegts.PID
	PCRs, Breaks int64
	// LongestInterval is between two PCRs of one time base.
	LongestInterval time.Duration
	// Accuracy is the furthest that a PCR is from its byte position at a constant rate.
	Accuracy time.Duration
	// ArrivalJitter is the spread, peak to peak, of arrival times about the PCRs.
	ArrivalJitter time.Duration
	// OffsetPPM is how fast the clock runs against that of the arrivals.
	OffsetPPM float64
	// Rate is the stream's by this clock when it was last seen to be constant, or 0.
	Rate pacer.Bitrate

	track       *track
	running     bool // it has had a PCR from the present source
	flagged     bool // the discontinuity_indicator has been set since the last
	last        reading
	step        mpegts.Ticks
	sinceAnchor mpegts.Ticks // how long it has run since the timeline's anchor
	decoderClock

	window    []reading
	drift     meter.Fit
	driftFrom reading
	surest    float64 // the uncertainty in OffsetPPM
}

type reading struct {
	place int64
	pcr   mpegts.Ticks // unwrapped
	at    time.Duration
}

func (m *Monitor) putPCR(tr *track, pcr mpegts.Ticks, flagged bool) {
	m.saw(&tr.pcrs)
	if tr.own == nil {
		if len(m.Clocks) == maxClocks {
			return
		}
		tr.own = &Clock{PID: tr.pid, track: tr, LongestInterval: -1, Accuracy: -1, ArrivalJitter: -1, OffsetPPM: math.NaN(), surest: math.Inf(1)}
		m.Clocks = append(m.Clocks, tr.own)
	}
	c := tr.own
	step := pcr.Since(c.last.pcr)
	now := reading{m.Packets, c.last.pcr + step, m.now}
	c.PCRs++
	flagged, c.flagged = flagged || c.flagged, false
	unannounced := c.running && !flagged
	if unannounced && step == 0 {
		return
	}
	if unannounced && (step < 0 || step > mpegts.TicksIn(PCRLimit)) {
		m.fail(pcrJumps, tr)
	}
	passed := step
	if unannounced && m.continues(c, now) {
		c.LongestInterval = max(c.LongestInterval, step.Duration())
	} else {
		if passed = 0; c.running {
			c.Breaks++
		}
		m.endTimeBase(c)
		c.driftFrom = now
	}
	m.timeWaiting(c, passed)
	m.follow(c, c.last.place, passed)
	if unannounced && step > 0 && step <= longestStep {
		c.step = step
	}
	if m.timing == ByPCR {
		now.at = m.time()
	}
	if c.running, c.last, c.window = true, now, append(c.window, now); len(c.window) == windowSize {
		m.judgeAccuracy(c)
	}
	elapsed := (now.at - c.driftFrom.at).Seconds()
	c.drift.Add(elapsed, (now.pcr-c.driftFrom.pcr).Seconds()-elapsed)
}

// continues reports whether the step to a PCR is time that has passed.
func (m *Monitor) continues(c *Clock, r reading) bool {
	step := r.pcr - c.last.pcr
	byPackets, byArrival := mpegts.Ticks(c.pace*float64(r.place-c.last.place)), mpegts.TicksIn(r.at-c.last.at)
	return step > 0 && step <= longestStep &&
		(c.step == 0 || step <= 3*c.step+suddenStep || step <= 2*byPackets || m.timing == ByArrival && (byArrival-step).Abs() < step/4)
}

// endTimeBase completes the figures that hold within one time base.
func (m *Monitor) endTimeBase(c *Clock) {
	m.judgeWaiting(c, c.timed)
	m.judgeAccuracy(c)
	// The clock's offset is that of the time base that gives it most surely, if to 5 ppm.
	if uncertainty := c.drift.SlopeError(); uncertainty < min(c.surest, 5e-6) {
		c.surest, c.OffsetPPM = uncertainty, c.drift.Slope()*1e6
	}
	c.drift = meter.Fit{}
}

// judgeAccuracy measures the window's PCRs, and empties it.
func (m *Monitor) judgeAccuracy(c *Clock) {
	const fewest = 3 // two points always lie on a line
	window := c.window
	if c.window = window[:0]; len(window) < fewest {
		return
	}
	var byPlace, byArrival [windowSize]time.Duration
	first := window[0]
	clock := func(r reading) float64 { return (r.pcr - first.pcr).Seconds() }
	errors := residuals(byPlace[:0], window, func(r reading) float64 { return float64(r.place - first.place) }, clock)
	delays := residuals(byArrival[:0], window, clock, func(r reading) float64 { return (r.at - first.at).Seconds() })
	worst := max(-slices.Min(errors), slices.Max(errors))
	c.Accuracy, c.ArrivalJitter = max(c.Accuracy, worst), max(c.ArrivalJitter, slices.Max(delays)-slices.Min(delays))

	if last := window[len(window)-1]; worst <= VariableBeyond {
		c.Rate = pacer.BitrateOf(pacer.Size(last.place-first.place)*mpegts.PacketSize, (last.pcr - first.pcr).Duration())
	}
	// A few PCRs that are far off bend the line, so the rest are then judged by their steps.
	if worst <= pcrTolerance || (m.Nulls > 0 || worst <= VariableBeyond) && m.judgeSteps(c, window) || worst > VariableBeyond {
		return
	}
	for i, e := range errors {
		if e.Abs() > pcrTolerance {
			m.failBetween(pcrInaccurate, c.track, 1, window[i].at, window[i].at)
		}
	}
}

// judgeSteps reports whether nearly all of a window's steps keep one exact pace, but not all. If so it fails the PCRs that do not.
func (m *Monitor) judgeSteps(c *Clock, window []reading) bool {
	const fewest, mostOffShare = 10, 5
	var paces [windowSize]float64
	steps := len(window) - 1
	for i := range steps {
		paces[i] = float64(window[i+1].pcr-window[i].pcr) / float64(window[i+1].place-window[i].place)
	}
	slices.Sort(paces[:steps])
	isOff := func(from, to reading) bool {
		return (to.pcr - from.pcr - mpegts.Ticks(paces[steps/2]*float64(to.place-from.place))).Abs().Duration() > pcrTolerance
	}
	off := 0
	for i := range steps {
		if isOff(window[i], window[i+1]) {
			off++
		}
	}
	if steps < fewest || off == 0 || off > steps/mostOffShare {
		return false
	}
	for i := 1; i <= steps; i++ {
		// A PCR that is right makes a wrong step with one that is not.
		if isOff(window[i-1], window[i]) && (i == 1 || isOff(window[i-2], window[i])) {
			m.failBetween(pcrInaccurate, c.track, 1, window[i].at, window[i].at)
		}
	}
	return true
}

// residuals appends how far each reading's y, in seconds, is from the best line against x.
func residuals(to []time.Duration, readings []reading, x, y func(reading) float64) []time.Duration {
	var line meter.Fit
	for _, r := range readings {
		line.AddEvenly(x(r), y(r))
	}
	slope := line.Slope()
	for _, r := range readings {
		to = append(to, time.Duration(math.Round((y(r)-line.At(x(r), slope))*1e9)))
	}
	return to
}
