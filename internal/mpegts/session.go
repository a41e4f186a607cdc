package mpegts

import (
	"math"
	"time"

	"evenflow/pacer"
)

const (
	// idleAfter is how long without input counts as the source having stopped.
	idleAfter = time.Second
	// After a stall, what piled up outside is stale too. It is read within deafTime.
	deafTime = 200 * time.Millisecond
	// A pipe is like a file if the read-ahead was full within fileLikeFor, or it is that far ahead.
	fileLikeFor = 2 * Second
	// troubleMemory is how long after trouble the rate needed is kept.
	troubleMemory = 30 * Second
	// A source that overflows the queue is given up on after this many windows of running far ahead.
	mostWindowsAhead = 3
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
	attached   bool // there is a source, whose clock the timeline follows
	everBegun  bool
	ended, cut bool
	stopping   bool
	firstDate  Ticks // of the source being primed
	stopAt     Ticks
	skipped    Ticks // time lost to stalls, which RTP timestamps count and the position does not

	heard     pacer.Time
	deafUntil pacer.Time
	wasFull   bool
	fullAt    Ticks
	troubled  Ticks // when packets were last dropped or well behind their dates
	ahead     int   // windows in a row
}

// Begin says that the shaper may send from now on. If it is to keep the output up
// without input, that starts now. If it was kept waiting, it starts late but whole.
func (s *Shaper) Begin(now pacer.Time) {
	if s.state == priming && s.startTime() < now {
		s.clock.start(now, s.firstSend(), s.Tolerance)
	}
	if s.Fill && s.Input == Network && s.verbatim == nil && s.state == idle && !s.ended {
		s.clock.start(now, s.mux.position, s.Tolerance)
		s.state, s.everBegun = sending, true
	}
}

// hear notes that a packet came, and reports whether to keep it.
func (s *Shaper) hear(now pacer.Time) bool {
	if now < s.deafUntil {
		return false
	}
	if !s.attached {
		s.attach(now)
	}
	s.heard = max(s.heard, now)
	return true
}

// attach starts the timeline on a source whose first packet has just come.
func (s *Shaper) attach(now pacer.Time) {
	if !s.everBegun {
		s.clock.start(now, -s.clock.latency, s.Tolerance)
		s.mux.position, s.everBegun = s.clock.position, true
	}
	s.attached, s.stopping = true, false
	s.clock.forget()
	s.demand.Reset()
	date := s.clock.dateOnArrival(now)
	if s.queue.Len() > 0 {
		date = max(date, s.frontier)
	}
	s.beginAt(date)
	if s.state == idle {
		s.state, s.firstDate = priming, date
	}
	if s.verbatim != nil {
		*s.verbatim = verbatim{began: date, lossy: s.lossy}
	}
}

// Detach notes that what is Put from now on comes from another source.
func (s *Shaper) Detach() {
	s.framer.Flush(s.accept)
	s.detach()
}

func (s *Shaper) detach() {
	if s.attached {
		s.dateAll()
		s.changeSource()
		s.attached = false
	}
}

func (s *Shaper) dateAll() {
	s.dateUnder(&pressure{need: needAll, slot: s.mux.cost}, math.MaxInt)
}

// Seam notes that a file starts over. Its clocks break, and its counters go on.
func (s *Shaper) Seam() {
	s.framer.Flush(s.accept)
	s.breakClocks()
	if s.splicer != nil {
		s.splicer.seam()
	}
}

// End notes that no more will be Put. What is queued still leaves at its time.
func (s *Shaper) End() {
	s.framer.Flush(s.accept)
	s.ended = true
	if s.Input != Network && s.stats.Received == 0 && !s.cut {
		s.err = ErrNotTS
	}
	if s.Input == Network { // however far ahead its PCRs claim to be
		s.stopAt = s.mux.position + s.clock.heldLead + s.mux.slot*Ticks(s.stats.Capacity) + longestStep
	}
}

// Stop stops the output once what is queued has left, until there is input again.
func (s *Shaper) Stop() {
	s.Detach()
	s.stopping = true
}

// Cut is End, but gives up what was read ahead by more than a second beyond the latency.
func (s *Shaper) Cut() {
	s.cut, s.stopAt = true, s.mux.position+s.clock.latency+Second
	s.End()
}

// full reports whether a file or pipe has used up the read-ahead.
func (s *Shaper) full() bool { return s.Input != Network && s.Room() == 0 }

// live reports whether the source runs on a clock of its own.
func (s *Shaper) live() bool {
	if s.Input != Pipe {
		return s.Input == Network
	}
	recentlyFull := s.wasFull && s.mux.position-s.fullAt < fileLikeFor
	return !s.ended && !recentlyFull && s.frontier-s.mux.position < s.clock.latency+fileLikeFor
}

// pressure says when packets can no longer wait for the next PCR to date them.
func (s *Shaper) pressure(now pacer.Time) pressure {
	p := pressure{need: noNeed, slot: s.mux.cost}
	s.stats.Live = s.live() || s.ended && s.stats.Live && s.state == sending
	switch {
	case s.ended:
		p.need = needAll
	case s.stats.Live:
		p.live, p.need = &s.clock, s.clock.at(now)+s.clock.latency/3
	case s.Room() == 0 && s.dated < s.queue.Len()/2:
		p.need = s.mux.position + s.clock.latency + maxEarly + Second/2
	}
	return p
}

// startTime returns when priming ends.
func (s *Shaper) startTime() pacer.Time {
	switch {
	case s.Input == Network:
		return max(s.clock.when(s.firstSend()), s.heard)
	case s.ended || s.full():
		return s.heard // it has all that it can get
	case s.Input == File:
		return pacer.Never
	}
	return s.clock.when(s.firstDate)
}

// firstSend returns the date by which output must start, to be ahead of its first peak.
func (s *Shaper) firstSend() Ticks {
	if head := s.head(); head != nil && s.verbatim == nil {
		return min(s.firstDate, s.mux.sendBy(head))
	}
	return s.firstDate
}

// start ends priming.
func (s *Shaper) start(now pacer.Time) {
	s.date(now, math.MaxInt)
	date := s.clock.at(now)
	if s.Input != Network {
		date = s.firstSend() // it can wait, so it starts as early as it needs
		s.fullAt = date
	}
	s.clock.start(now, date, s.Tolerance)
	s.mux.position, s.state = date, sending
}

// stops ends the output if the input has ended or stopped, and reports whether it did.
func (s *Shaper) stops(now pacer.Time) bool {
	if head := s.head(); head != nil && head.date > s.stopAt {
		s.discardQueue()
	}
	if s.queue.Len() > 0 || !s.ended && !s.stopping && (s.Input == File || now.Sub(s.heard) < idleAfter) {
		return false
	}
	s.detach()
	if s.Fill && !s.ended && !s.stopping && s.verbatim == nil {
		return false
	}
	s.mux.finish()
	s.state = idle
	if s.verbatim != nil && s.ended && !s.tried && !s.cut {
		s.err = s.verdict(true)
	}
	return true
}

func (s *Shaper) discardQueue() {
	s.stats.Discarded += uint64(s.discard())
	s.mux.forgetPlan()
}

// checkStall starts a live stream afresh if we fell too far behind to catch up.
// Playing on would keep the lost time as delay for good.
func (s *Shaper) checkStall(now pacer.Time) {
	behind := now.Sub(s.clock.line.Scheduled())
	if s.state != sending || behind <= pacer.MaxDebt || s.ended || !s.live() {
		return
	}
	s.stats.Stalls++
	s.stats.WrittenOff += behind
	s.deafUntil, s.heard = now.Add(deafTime), now
	s.discardQueue()
	s.detach()
	s.skipped += s.clock.at(now) - s.mux.position
	s.clock.start(now, s.mux.position, s.Tolerance)
}

// follow takes a mark as a reading of the source's clock.
func (s *Shaper) follow(mark *entry, live bool) {
	if !live {
		if !s.ended && (s.clock.windows > 0 || s.clock.steering != 0) {
			s.clock.release()
		}
		return
	}
	if !s.clock.observe(mark.arrived, s.markDate) {
		return
	}
	if s.mux.position-s.troubled > troubleMemory {
		s.demand.Reset()
	}
	if s.ahead++; s.mux.position-s.troubled > 2*Second || s.clock.lastLead < s.clock.latency+2*Second {
		s.ahead = 0
	}
	switch {
	case s.clock.lastLead < s.clock.latency/4:
		// The source has lost time for good, and every packet would come too late.
		s.stats.Slips++
		s.breakClocks()
		s.clock.forget()
	case s.Input == Network && (s.ahead > mostWindowsAhead || s.clock.lastLead > s.clock.latency+3*longestStep):
		// It has gained time for good, and the queue would stay full.
		s.stats.Slips++
		s.discardQueue()
		s.changeSource()
		s.attached, s.ahead = false, 0
	}
}
