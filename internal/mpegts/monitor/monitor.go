// Package monitor measures a transport stream as it is.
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
	// PCRs are judged against a straight line through each monitorWindow of them.
	monitorWindow = 250
	// mostOpenFrames bounds the frames that wait for a PCR to time them.
	mostOpenFrames = 256
	// maxClocks is how many PCR PIDs are measured.
	maxClocks = 64

	// A forward PCR step over longestStep is a discontinuity, and one that is suddenStep longer than usual may be.
	longestStep = 10 * mpegts.Second
	suddenStep  = 100 * mpegts.Millisecond
	// A DTS further than sameClock from a PCR is not on that PCR's clock.
	sameClock = 10 * mpegts.Second
)

// Monitor measures a transport stream, and changes nothing.
type Monitor struct {
	// Packets counts all, and Nulls the stuffing among them.
	Packets, Nulls int64
	// ContinuityErrors counts gaps in a PID's counter, and Missing the packets that they imply.
	ContinuityErrors, Missing int64
	Clocks                    []*ClockReport
	// LeastMargin is the least of DTS less arrival, by the PCRs, if HasMargin.
	LeastMargin time.Duration
	HasMargin   bool
	// Interval, if set, is told the packets and the time between PCRs of the first clock.
	Interval func(packets int64, length time.Duration)

	*mpegts.Framer
	counters [mpegts.NullPID + 1]uint8
	frames   []openFrame
	arrived  pacer.Time
	take     func(*mpegts.Packet)
}

// Bits of a PID's state, above its counter.
const (
	counterSeen     = 0x10
	counterRepeated = 0x20
)

// ClockReport is what is known of one PCR PID. A figure that cannot be known is negative, or NaN.
type ClockReport struct {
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

	window    []reading
	last      reading
	step      mpegts.Ticks
	drift     meter.Fit
	driftFrom reading
	surest    float64 // the uncertainty in OffsetPPM
}

type reading struct {
	place   int64
	pcr     mpegts.Ticks // unwrapped
	arrived pacer.Time
}

// openFrame is a frame whose latest packet no PCR has followed yet, or that may have more to come.
type openFrame struct {
	pid           mpegts.PID
	dts           mpegts.Ticks
	place         int64
	timed, closed bool
}

// New returns a monitor that has seen nothing.
func New() *Monitor {
	m := &Monitor{Framer: mpegts.NewFramer()}
	m.take = m.observe
	return m
}

// Write takes up to MaxWrite bytes that arrived at the given time. If lossy they are a datagram.
func (m *Monitor) Write(arrived pacer.Time, data []byte, lossy bool) {
	m.arrived = arrived
	m.Framer.Write(data, lossy, m.take)
}

// Lose notes that packets are missing, so that places no longer say how far apart PCRs were.
func (m *Monitor) Lose() {
	for _, c := range m.Clocks {
		c.judge()
	}
}

// Finish completes the figures.
func (m *Monitor) Finish() {
	m.Flush(m.take)
	for _, c := range m.Clocks {
		c.judge()
		c.judgeDrift()
	}
}

func (m *Monitor) observe(p *mpegts.Packet) {
	if m.Packets++; p.PID() == mpegts.NullPID {
		m.Nulls++
		return
	}
	m.count(p)
	if pcr, ok := p.PCR(); ok {
		m.clock(p, pcr)
	}
	if !p.HasPayload() {
		return
	}
	if i := slices.IndexFunc(m.frames, func(f openFrame) bool { return f.pid == p.PID() && !f.closed }); i >= 0 {
		if f := &m.frames[i]; p.PayloadUnitStart() {
			f.closed = true
		} else {
			f.place, f.timed = m.Packets, false
		}
	}
	if dts, ok := p.DTS(); ok {
		if len(m.frames) == mostOpenFrames {
			m.frames = slices.Delete(m.frames, 0, mostOpenFrames/2)
		}
		m.frames = append(m.frames, openFrame{pid: p.PID(), dts: dts, place: m.Packets})
	}
}

// count checks the continuity counter. One repeat of a packet is legal.
func (m *Monitor) count(p *mpegts.Packet) {
	state, next := m.counters[p.PID()], p.Counter()|counterSeen
	step := (p.Counter() - state) & 0x0f
	switch {
	case state&counterSeen == 0 || p.Discontinuity():
	case !p.HasPayload() && step == 0:
		next = state
	case p.HasPayload() && step == 1:
	case p.HasPayload() && step == 0 && state&counterRepeated == 0:
		next |= counterRepeated
	default:
		m.ContinuityErrors++
		if m.Missing += int64(step); p.HasPayload() && step > 0 {
			m.Missing--
		}
		m.Lose()
	}
	m.counters[p.PID()] = next
}

func (m *Monitor) clock(p *mpegts.Packet, pcr mpegts.Ticks) {
	i := slices.IndexFunc(m.Clocks, func(c *ClockReport) bool { return c.PID == p.PID() })
	if i < 0 {
		if i = len(m.Clocks); i == maxClocks {
			return
		}
		m.Clocks = append(m.Clocks, &ClockReport{
			PID: p.PID(), LongestInterval: -1, Accuracy: -1, ArrivalJitter: -1, OffsetPPM: math.NaN(), surest: math.Inf(1),
		})
	}
	c := m.Clocks[i]
	step := pcr.Since(c.last.pcr)
	now := reading{m.Packets, c.last.pcr + step, m.arrived}
	switch c.PCRs++; {
	case c.PCRs == 1:
		c.driftFrom = now
	case step == 0 && !p.Discontinuity():
		return
	case step < 0 || step > longestStep || p.Discontinuity():
		c.Breaks++
		c.judge()
		c.judgeDrift()
		c.driftFrom = now
		m.forgetFrames(c)
	default:
		c.LongestInterval = max(c.LongestInterval, step.Duration())
		if c.step > 0 && step > 3*c.step+suddenStep {
			m.forgetFrames(c) // it may be a break, across which nobody knows when they came
		}
		m.timeFrames(c.last, now)
		if c.step = step; i == 0 && m.Interval != nil {
			m.Interval(now.place-c.last.place, step.Duration())
		}
	}
	if c.last, c.window = now, append(c.window, now); len(c.window) == monitorWindow {
		c.judge()
	}
	elapsed := now.arrived.Sub(c.driftFrom.arrived).Seconds()
	c.drift.Add(elapsed, (now.pcr-c.driftFrom.pcr).Seconds()-elapsed)
}

func (m *Monitor) forgetFrames(c *ClockReport) {
	m.frames = slices.DeleteFunc(m.frames, func(f openFrame) bool { return f.dts.Since(c.last.pcr).Abs() < sameClock })
}

// timeFrames finds the margin of the frames on this clock whose latest packet lies between two PCRs.
func (m *Monitor) timeFrames(from, to reading) {
	for i := range m.frames {
		f := &m.frames[i]
		margin := f.dts.Since(from.pcr + (to.pcr-from.pcr)*mpegts.Ticks(f.place-from.place)/mpegts.Ticks(to.place-from.place))
		if f.timed || margin.Abs() >= sameClock {
			continue
		}
		if f.timed = true; f.place >= from.place && (!m.HasMargin || margin.Duration() < m.LeastMargin) {
			m.LeastMargin, m.HasMargin = margin.Duration(), true
		}
	}
	m.frames = slices.DeleteFunc(m.frames, func(f openFrame) bool { return f.timed && f.closed })
}

// judge measures the window's PCRs, and empties it.
func (c *ClockReport) judge() {
	const fewest = 3 // two points always lie on a line
	if len(c.window) >= fewest {
		first := c.window[0]
		clock := func(r reading) float64 { return (r.pcr - first.pcr).Seconds() }
		low, high := residuals(c.window, func(r reading) float64 { return float64(r.place - first.place) }, clock)
		c.Accuracy = max(c.Accuracy, -low, high)
		low, high = residuals(c.window, clock, func(r reading) float64 { return r.arrived.Sub(first.arrived).Seconds() })
		c.ArrivalJitter = max(c.ArrivalJitter, high-low)
	}
	c.window = c.window[:0]
}

// residuals returns how far y, in seconds, lies below and above its best line against x.
func residuals(readings []reading, x, y func(reading) float64) (low, high time.Duration) {
	var line meter.Fit
	for _, r := range readings {
		line.AddEvenly(x(r), y(r))
	}
	for _, r := range readings {
		off := time.Duration(math.Round((y(r) - line.At(x(r), line.Slope())) * 1e9))
		low, high = min(low, off), max(high, off)
	}
	return low, high
}

// judgeDrift keeps the clock offset of the time base that gives it most surely, if to 5 ppm.
func (c *ClockReport) judgeDrift() {
	if uncertainty := c.drift.SlopeError(); uncertainty < min(c.surest, 5e-6) {
		c.surest, c.OffsetPPM = uncertainty, c.drift.Slope()*1e6
	}
	c.drift = meter.Fit{}
}
