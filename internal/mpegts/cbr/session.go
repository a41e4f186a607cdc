package cbr

import (
	"time"

	"evenflow/pacer"
)

const (
	// idleAfter is how long without input counts as the source having stopped.
	idleAfter = time.Second
	// A pipe is like a file if the read-ahead was full within fileLikeFor.
	fileLikeFor = 2 * second
	// fileLatency is the time that a file is given to be read ahead, if it follows another source.
	fileLatency = 300 * millisecond
)

type state int

const (
	idle    state = iota // nothing is sent
	priming              // input is being gathered
	sending
)

// session is when a Shaper's output starts, stops and starts afresh.
type session struct {
	state      state
	everBegun  bool
	ended, cut bool
	stopping   bool
	// cutOff is set if the last source to end was stopped at no special place.
	cutOff   bool
	attached bool // the present source has sent a packet

	heard  pacer.Time
	fullAt Ticks // the output's time when a file or pipe last had to wait
}

// Begin says that the shaper may send from now on. If it is to keep the output up
// without input, that starts now. If it was kept waiting, it starts late but whole.
func (s *Shaper) Begin(now pacer.Time) {
	if s.state == priming && s.startTime() < now {
		s.mux.shift = s.clock.at(now) - min(s.firstSend(), s.timeline.frontier)
	}
	if s.Fill && s.Input == Network && s.verbatim == nil && s.state == idle && !s.ended {
		s.startClock(now)
		s.startSending(now, s.sourceTimeAt(now))
	}
}

func (s *Shaper) startClock(now pacer.Time) {
	if !s.everBegun {
		s.clock.start(now, 0, s.Tolerance)
		s.mux.shift, s.everBegun = s.clock.latency, true // a packet that comes now has a source time of 0
	}
}

// sourceTimeAt returns the source time that is on air at a time of the machine.
func (s *Shaper) sourceTimeAt(t pacer.Time) Ticks { return s.clock.at(t) - s.shift() }

// shift returns the mux's, with any delay that it has yet to make.
func (s *Shaper) shift() Ticks { return s.mux.shift + s.mux.owedDelay }

// hear notes that a packet came.
func (s *Shaper) hear(now pacer.Time) {
	s.heard, s.attached, s.stopping = max(s.heard, now), true, false
	if s.state != idle {
		return
	}
	s.stopped = s.everBegun && s.timeline.reference != nil
	s.startClock(now)
	s.mux.now, s.state = s.clock.at(now), priming
	if s.timeline.reference == nil {
		s.timeline.frontier = min(s.timeline.frontier, s.mux.position())
	}
}

// Detach notes that what is Put from now on comes from another source.
func (s *Shaper) Detach() {
	s.changeSource(s.Input != File)
	s.demux.forgetMisfits()
}

// Seam notes that a file starts over.
func (s *Shaper) Seam() { s.changeSource(false) }

func (s *Shaper) changeSource(cutOff bool) {
	garbage := s.framer.Garbage
	s.framer.Flush(s.accept)
	if s.attached {
		s.attached, s.cutOff = false, cutOff || s.framer.Garbage > garbage
		s.timeline.changeSource()
	}
}

// Replace notes that the input is changed for another. What was read ahead of the old one is given up.
func (s *Shaper) Replace() {
	s.changeSource(!s.ended || s.cut)
	s.demux.forgetMisfits()
	if until := s.mux.position() + maxEarly; s.Input != Network && s.state != idle && !s.ended && (!s.live() || s.timeline.frontier > until) {
		s.cutAt(until)
	}
	s.ended, s.cut, s.fullAt = false, false, always
}

// End notes that no more will be Put. What is queued still leaves at its time.
func (s *Shaper) End() {
	s.framer.Flush(s.accept)
	if s.ended, s.mux.peaksUntil = true, always; s.state == idle {
		s.demux.flush(false)
	}
	if s.Input != Network && s.stats.Received == 0 && !s.cut {
		s.err = ErrNotTS
	}
}

// Stop stops the output once what is queued has left, until there is input again.
func (s *Shaper) Stop() {
	s.Detach()
	s.stopping = true
}

// Cut is End, but gives up what was read ahead by more than a second beyond the latency.
func (s *Shaper) Cut() {
	s.cut = true
	s.End()
	if until := s.mux.position() + s.clock.latency + second; s.state != idle && s.timeline.frontier > until {
		s.cutAt(until)
	}
}

// cutAt gives up all from a source time on. What comes next is taken to be another source.
func (s *Shaper) cutAt(from Ticks) {
	end, before := from, s.stats.Discarded
	if s.verbatim != nil {
		s.stats.Discarded += uint64(s.verbatim.cut(from))
	} else {
		end = s.demux.cut(from)
	}
	s.stats.Discarded += uint64(s.timeline.discard(max(end, s.mux.position())))
	if s.attached, s.cutOff = false, true; from != always {
		s.stats.ReadAhead += s.stats.Discarded - before
	}
}

// full reports whether a file or pipe has used up the read-ahead.
func (s *Shaper) full() bool { return s.Input != Network && s.Room() == 0 }

func (s *Shaper) recentlyFull() bool { return s.mux.now-s.fullAt < fileLikeFor }

// live reports whether the source runs on a clock of its own.
func (s *Shaper) live() bool {
	if s.Input != Pipe {
		return s.Input == Network
	}
	if s.ended {
		return s.stats.Live && s.state == sending
	}
	return !s.recentlyFull()
}

// patience is how long a live packet waits for the next PCR before it is timed without one.
func (s *Shaper) patience() time.Duration { return s.Latency * 2 / 3 }

// urgency says whether the oldest pending packet can wait for the next PCR, and how to time it if not.
func (s *Shaper) urgency(now pacer.Time) urgency {
	t, latency := &s.timeline, s.clock.latency
	u := urgency{live: s.stats.Live, arrived: now, now: s.sourceTimeAt(now) + latency, slot: s.mux.exactSlot(), exact: s.verbatim != nil}
	if u.exact && s.verbatim.packets > 0 {
		u.slot = s.verbatim.slot()
	}
	switch {
	case s.ended || s.stopping:
		u.forced, u.final = true, true
	case u.live:
		u.forced = now.Sub(t.pending.At(0).arrived) >= s.patience() && (s.state == priming || t.frontier < s.sourceTimeAt(now)+latency/3)
	default:
		u.forced = s.Room() == 0 && (t.pending.Len() > s.queued()/2 || s.Packets*2 > s.queued()-t.pending.Len()) &&
			(s.state == priming || t.frontier < s.mux.position()+latency+maxEarly+second/2)
	}
	if s.Input == File && s.state == sending {
		u.now -= max(latency-fileLatency, 0)
	}
	return u
}

// startTime returns when priming ends.
func (s *Shaper) startTime() pacer.Time {
	first := s.firstSend()
	switch {
	case s.Input != Network && (s.ended || s.full()):
		return s.heard // it has all that it can get
	case s.Input == File:
		return pacer.Never
	case first == never && (s.ended || s.stopping || s.timeline.pending.Len() == 0):
		return s.heard
	case first == never:
		return s.timeline.pending.At(0).arrived.Add(s.patience())
	case s.Input == Pipe: // it may turn out to be like a file
		return max(s.clock.when(s.mux.now).Add(s.Latency), s.heard)
	}
	return max(s.clock.when(first+s.mux.shift), s.heard)
}

// firstSend returns the source time at which the output must start, to be ahead of its first peak, or never.
func (s *Shaper) firstSend() Ticks {
	if s.verbatim != nil {
		return s.verbatim.firstTime()
	}
	first, _ := s.mux.startBy()
	return first
}

// start ends priming, unless there is nothing to send yet.
func (s *Shaper) start(now pacer.Time) {
	first := s.firstSend()
	switch {
	case !s.hasWork():
		if s.state = idle; s.ended {
			s.demux.flush(false)
		}
	case first == never, s.startTime() > now:
	case s.Input == Network && s.verbatim == nil:
		s.startSending(now, s.sourceTimeAt(now))
	default: // it starts as early as it needs
		s.startSending(now, first)
	}
}

func (s *Shaper) startSending(now pacer.Time, position Ticks) {
	m := &s.mux
	m.now = s.clock.at(now)
	m.shift, m.lastNull, m.wake = m.now-position, m.now, always
	s.clock.start(now, m.now, s.Tolerance)
	s.state, s.timeline.onAir = sending, true

	if m.flagClocks(); s.verbatim != nil {
		s.verbatim.flagClocks()
	}
	if s.full() {
		s.fullAt = m.now
	}
}

// hasWork reports whether anything is queued, other than frames and sections that wait for their ends.
func (s *Shaper) hasWork() bool { return s.queued() > s.mux.queued || len(s.mux.lanes) > 0 }

// stops ends the output if the input has ended or stopped, and reports whether it did.
func (s *Shaper) stops(now pacer.Time) bool {
	over := s.ended || s.stopping
	if s.timeline.pending.Len() > 0 || !over && (s.Input == File || now.Sub(s.heard) < idleAfter) {
		return false
	}
	if s.Fill && !over {
		return false
	}
	if over && s.mux.queued > 0 {
		s.demux.flush(true)
	}
	if s.hasWork() {
		return false
	}
	s.state, s.timeline.onAir = idle, false
	if s.verbatim != nil && s.ended && !s.cut {
		s.err = s.verdict(true)
	}
	return true
}
