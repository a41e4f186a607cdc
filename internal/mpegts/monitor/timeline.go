package monitor

import (
	"time"

	"evenflow/internal/mpegts"
)

const (
	// sweepInterval is how often a stream that is timed by arrival is searched for what has not come.
	sweepInterval = 50 * time.Millisecond
	// Another clock times the stream once it has run for takeoverAfter more than the reference's PCRs are apart.
	takeoverAfter = 250 * mpegts.Millisecond
)

// timeline is the time since the stream began. Timed by PCR, it runs on across discontinuities, and a
// packet's time is known only once the next PCR has come.
type timeline struct {
	timing Timing
	now    time.Duration // of the latest arrival, or of the reference's latest PCR
	began  int64         // the packets before this source's

	arrived    time.Duration
	hasArrived bool
	nextSweep  time.Duration

	reference *Clock
	anchor    int64   // the place of its latest PCR
	pace      float64 // ticks for each packet before that
	overdueAt int64   // the place at which its PCRs are taken to have stopped
}

// repetition is something that must recur within a limit.
type repetition struct {
	// It is watched from when the tables ask for it. Until it is seen, a failure has the cause never.
	watched, begun, seen bool
	overdue              bool
	last                 time.Duration
	// The places of its first and latest occurrences that have no time yet, or 0.
	first, latest int64

	limit       time.Duration // or 0 for none
	late, never cause
	track       *track
	while       *repetition // if set, it is due only for as long as that goes on
}

// Arrive says when the next packets arrived, on any clock. If that is before the last did, they came with those.
func (m *Monitor) Arrive(at time.Duration) {
	if m.timing != ByArrival || m.hasArrived && at <= m.arrived {
		return
	}
	if m.hasArrived {
		m.now += at - m.arrived
	}
	if m.arrived, m.hasArrived = at, true; m.now >= m.nextSweep {
		m.sweep()
	}
}

// Pause says that the time until the next arrival does not count, as nobody was listening.
func (m *Monitor) Pause() { m.hasArrived = false }

// time returns about when the latest packet came.
func (m *Monitor) time() time.Duration {
	if m.timing == ByArrival || m.reference == nil {
		return m.now
	}
	return m.now + m.bridge(m.Packets-m.anchor).Duration()
}

// bridge guesses the time of packets that no two PCRs enclose. Only stuffing says that the pace holds for long.
func (m *Monitor) bridge(packets int64) mpegts.Ticks {
	t := mpegts.Ticks(m.pace * float64(packets))
	if m.Nulls == 0 {
		return min(t, m.reference.step, mpegts.TicksIn(PCRLimit))
	}
	return t
}

// follow takes a clock's PCR, which came step after the one at a place. step is 0 if it begins a time base.
func (m *Monitor) follow(c *Clock, after int64, step mpegts.Ticks) {
	switch {
	case m.reference == nil:
		m.reference, m.anchor = c, m.Packets
		return
	case step == 0 || after < m.anchor:
		c.sinceAnchor = m.bridge(m.Packets - m.anchor)
	case after == m.anchor:
		c.sinceAnchor = step
	default:
		c.sinceAnchor += step
	}
	if c != m.reference && (step == 0 || after < m.anchor || c.sinceAnchor < takeoverAfter+2*m.reference.step) {
		return
	}
	if step > 0 {
		m.pace = float64(step) / float64(m.Packets-after)
	}
	if m.timing == ByPCR {
		m.pass(c.sinceAnchor.Duration())
	}
	m.reference = c
	m.setAnchor()
}

// setAnchor starts a stretch at the latest packet. PCRs have stopped once that is a second long, and far longer than any between two.
func (m *Monitor) setAnchor() {
	if m.anchor = m.Packets; m.pace > 0 {
		m.overdueAt = m.anchor + max(int64(float64(mpegts.Second)/m.pace), 4*m.reference.longest)
	}
}

// runOn lets the time pass at the last pace, as the PCRs have stopped.
func (m *Monitor) runOn() {
	m.pass(mpegts.Ticks(m.pace * float64(m.Packets-m.anchor)).Duration())
	m.setAnchor()
}

// pass gives their times to the packets since the anchor, which took so long.
func (m *Monitor) pass(length time.Duration) {
	packets := m.Packets - m.anchor
	timeOf := func(place int64) time.Duration {
		return m.now + time.Duration(float64(length)*float64(max(place-m.anchor, 0))/float64(packets))
	}
	for _, r := range m.watched {
		if !r.begun {
			r.begun, r.last = true, timeOf(r.first)
		} else if r.first > 0 && r.isDue() {
			m.expire(r, timeOf(r.first))
		}
		if r.latest > 0 {
			r.last, r.seen, r.overdue = timeOf(r.latest), true, false
		}
		r.first, r.latest = 0, 0
	}
	m.now += length
	m.sweep()
	if m.Passed != nil {
		m.Passed(packets, length)
	}
}

// watch starts to expect something, unless that is expected already.
func (m *Monitor) watch(r *repetition, was bool) {
	if r.watched {
		return
	}
	if r.watched, m.watched = true, append(m.watched, r); !was {
		r.begun, r.seen, r.overdue, r.last, r.first, r.latest = m.timing == ByArrival, false, false, m.now, max(m.Packets, 1), 0
	}
}

// saw notes that something has come with the latest packet.
func (m *Monitor) saw(r *repetition) {
	switch {
	case !r.watched:
	case m.timing == ByArrival:
		if r.isDue() {
			m.expire(r, m.now)
		}
		r.last, r.seen, r.overdue = m.now, true, false
	case r.first == 0:
		r.first, r.latest = m.Packets, m.Packets
	default:
		r.latest = m.Packets
	}
}

// isDue is false for the first occurrence of something that only goes with another, which may have come with it.
func (r *repetition) isDue() bool { return r.seen || r.while == nil }

// expire fails if something has not come for too long by a time.
func (m *Monitor) expire(r *repetition, now time.Duration) {
	if now-r.last > r.limit && r.limit > 0 {
		m.failOverdue(r, now)
	}
}

func (m *Monitor) failOverdue(r *repetition, now time.Duration) {
	c, count := r.never, uint64(1)
	if r.seen {
		c = r.late
	}
	if r.overdue {
		count = 0
	}
	r.overdue = true
	m.failBetween(c, r.track, count, r.last+r.limit, now)
}

func (m *Monitor) sweep() {
	m.nextSweep = m.now + sweepInterval
	for _, r := range m.watched {
		switch {
		case m.Packets == m.began, r.while != nil && !r.while.seen: // the wait has not begun
			r.last = m.now
		case r.while == nil:
			m.expire(r, m.now)
		case m.now-r.while.last < r.limit:
			m.expire(r, r.while.last)
		}
	}
}
