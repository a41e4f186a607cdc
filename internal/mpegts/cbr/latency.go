package cbr

import (
	"time"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

const (
	// Input that is over hopeless behind the output is not given the chance to catch up.
	hopeless = second
	// unseenFrame is about the longest that a key frame takes to send.
	unseenFrame = 250 * millisecond
	// For recoveryTime after a discard, the rest of the same burst is discarded too, beyond recoveryRoom over the latency.
	recoveryTime = time.Second
	recoveryRoom = second
	// troubleMemory is how long after harm the rate needed is kept.
	troubleMemory = 30 * second
)

// latencyControl lets the latency grow to cover input that comes late. That puts the output's clock back, which
// is a discontinuity. So it is done only if a frame would be late, or if the source has lost time for good.
type latencyControl struct {
	// shortfall is how much less than the latency the lead of late packets was, until the output has caught up with them.
	shortfall Ticks
	lateUntil Ticks // the source time of the last of them
	// stopped is set from when the output stops until a packet of the same source has a time.
	stopped         bool
	recoveringUntil pacer.Time
	peaksForgotten  Ticks
	lead, lastLead  Ticks // the greatest in this window of the send clock, and in the one before
}

// leadOf returns how far a PCR's source time was ahead of the output when it came.
func (s *Shaper) leadOf(r reading) Ticks { return r.time - s.sourceTimeAt(r.arrived) }

// leastLead returns the lead of the span that has just been planned. If it came in one lump, that is the lead of a frame at its start.
func (s *Shaper) leastLead() Ticks {
	const start = 16 // packets, of which some may be tables
	t := &s.timeline
	lead := s.leadOf(t.span.end)
	for i := range min(t.span.left, start) {
		a := t.pending.At(i)
		if _, startsFrame := a.packet.DTS(); startsFrame {
			return min(lead, s.leadOf(reading{time: t.span.timeOf(a), arrived: a.arrived}))
		}
	}
	return lead
}

// follow takes the end of a span that has just been planned as a reading of the source's clock.
// It reports false if it has discarded all that was queued.
func (s *Shaper) follow(now pacer.Time, r reading, live bool) bool {
	latency := s.clock.latency
	s.resumeAfterStop()
	switch lead := s.leastLead(); {
	case s.Input == Network && s.leadOf(r) > s.leadLimit(now):
		s.discardBacklog(now)
		return false
	case s.state != sending || s.recentlyFull():
	case lead < -hopeless:
		s.restoreLatency(latency - lead)
	case lead < latency/2:
		s.shortfall, s.lateUntil = max(s.shortfall, latency-lead), r.time
	}
	if !live {
		if !s.ended && s.clock.windowEnd != 0 {
			s.clock.release()
		}
		return true
	}
	if s.clock.observe(r, s.shift()) {
		s.lead, s.lastLead = 0, s.lead
		if best := s.clock.lastLead + s.shift(); max(best, s.leadOf(r)) < latency/8 {
			s.restoreLatency(latency - best)
		}
		s.forgetOldPeaks()
	}
	s.lead = max(s.lead, s.leadOf(r))
	return true
}

// forgetOldPeaks keeps one peak from setting the rate needed for good. It does so only while there are slots to spare.
func (s *Shaper) forgetOldPeaks() {
	if m := &s.mux; m.now-max(m.overload.troubled, s.peaksForgotten) > troubleMemory && m.now-m.lastNull < choreInterval {
		s.advice.demand.Reset()
		s.peaksForgotten = m.now
	}
}

// resumeAfterStop gives the first packets after the output has stopped just the latency, be that more or less than there was.
func (s *Shaper) resumeAfterStop() {
	if !s.stopped {
		return
	}
	shortfall := s.clock.latency - s.leastLead()
	if shortfall > s.clock.latency/2 {
		s.stats.Slips++
	}
	s.stopped = false
	s.delay(shortfall, false)
}

func (s *Shaper) leadLimit(now pacer.Time) Ticks {
	limit := mpegts.TicksIn(s.latencyLimit())
	if now < s.recoveringUntil {
		return min(limit, s.clock.latency+recoveryRoom)
	}
	return limit
}

// coverLateInput raises the latency if input that came late would make a frame late.
func (s *Shaper) coverLateInput() {
	if s.shortfall == 0 {
		return
	}
	if s.wouldBeLate() {
		s.restoreLatency(s.shortfall)
	} else if s.mux.lastNull-s.mux.shift > s.lateUntil || s.verbatim != nil && s.mux.position() > s.lateUntil {
		s.shortfall = 0
	}
}

func (s *Shaper) wouldBeLate() bool {
	m := &s.mux
	if s.verbatim != nil {
		return s.verbatim.behind(m.position())
	}
	if m.pauses > 0 {
		return false
	}
	// A datagram is filled all at once, so the time up to the next look counts too.
	soon := m.position() + Ticks(s.Packets)*m.slot + binTime
	if s.shortfall > s.clock.latency { // there is no look-ahead left, so the next frame may be only partly in view
		soon += unseenFrame
	}
	for _, l := range m.lanes {
		if l.urgent <= soon {
			return true
		}
	}
	return m.byDeadline.at(soon).latest <= soon
}

func (s *Shaper) restoreLatency(by Ticks) {
	s.stats.Slips++
	s.delay(by, true)
}

// delay puts the source time on air back, with a discontinuity. If the output is running, it first finishes its frames.
func (s *Shaper) delay(by Ticks, running bool) {
	if running {
		s.mux.delayBetweenFrames(by)
	} else {
		s.mux.delay(by)
	}
	s.shortfall = 0
	s.clock.resettle()
	if s.verbatim != nil {
		s.verbatim.flagClocks()
	}
}

// discardBacklog starts afresh with whatever comes next, as the latency is at its limit.
func (s *Shaper) discardBacklog(now pacer.Time) {
	if now >= s.recoveringUntil {
		s.stats.Discards++
	}
	s.recoveringUntil = now.Add(recoveryTime)
	s.cutAt(always)
	s.lead, s.lastLead = 0, 0
}

// coverOwnStall goes on from where the output stopped, if we have fallen too far behind a live source to catch up.
func (s *Shaper) coverOwnStall(now pacer.Time) {
	behind := now.Sub(s.clock.line.Scheduled())
	if s.state != sending || behind <= pacer.MaxDebt || !s.live() {
		return
	}
	s.stats.Stalls++
	s.stats.WrittenOff += behind
	s.heard = now // what came meanwhile has yet to be read
	lost := s.clock.at(now) - s.mux.now
	s.mux.now += lost // RTP timestamps count it
	s.clock.start(now, s.mux.now, s.Tolerance)
	s.delay(lost, false)
}
