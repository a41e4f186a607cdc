package cbr

import (
	"errors"
	"fmt"
	"math"

	"evenflow/internal/mpegts"
	"evenflow/internal/ring"
	"evenflow/pacer"
)

const (
	// A constant rate holds to within a share of 1/steadyWithin in each PCR interval.
	steadyWithin = 200
	// After trustAfter steady intervals, a smaller shortfall is taken for loss if the source's PCRs have been more exact than that.
	trustAfter = 4
	// A live source is on trial for trialTime. After that, a variable rate is
	// reported, but is no reason to go off air.
	trialTime = 4 * second
	// quietStep is how long to wait, with nothing to send, before looking again.
	quietStep = 10 * millisecond
)

// verbatim sends a stream that is already constant, each packet at its source time. Nulls take the place of lost ones.
type verbatim struct {
	queue ring.Queue[keptPacket]
	sourceRate
	tried    bool
	begun    bool
	began    Ticks
	counters [mpegts.NullPID + 1]keptCounter
	clocks   []*clock // that have been sent
}

type keptPacket struct {
	packet         mpegts.Packet
	clock          *clock // if it has a PCR
	flagged        bool
	arrived        pacer.Time
	source, length Ticks
}

// keptCounter keeps a PID's continuity counter counting from one source to the next.
type keptCounter struct {
	last, shift uint8
	source      uint8 // which it was last seen in, modulo 255, from 1
}

// sourceRate measures the source's rate, as a ratio of sums over the PCR intervals that agree.
type sourceRate struct {
	packets           int64
	time              Ticks
	regular, variable uint64
	over              uint64  // of the variable ones, those with too many packets, which loss cannot explain
	deviation         float64 // the greatest of a regular one, in packets
	lossy             bool
}

// slot returns the ticks that a packet takes.
func (v *sourceRate) slot() float64 { return float64(v.time) / float64(max(v.packets, 1)) }

// measure takes in the span that has just been planned. If packets are missing from it, the rest close up toward its end.
func (v *sourceRate) measure(t *timeline, lossy bool) {
	s := &t.span
	step, count := s.step, s.count
	if v.lossy = lossy; s.guessed || step <= 0 {
		return
	}
	if v.packets == 0 {
		if s.regular {
			v.packets, v.time = count, step
		}
		return
	}
	missing := float64(step)/v.slot() - float64(count)
	steady := math.Abs(missing)*v.slot() <= float64(step/steadyWithin)
	lost := missing > 0.5 && v.regular > 0 && (!steady || v.regular >= trustAfter && missing > 0.5+3*v.deviation)
	if lost {
		s.perPacket = v.slot()
	}
	switch {
	case !s.regular, steady && lost:
	case steady:
		v.regular++
		v.packets, v.time, v.deviation = v.packets+count, v.time+step, max(v.deviation, math.Abs(missing))
	case v.regular == 0: // the first interval may be the odd one
		v.variable++
		v.packets, v.time = count, step
	default:
		if v.variable++; missing < 0 {
			v.over++
		}
	}
}

func (v *sourceRate) refuses() bool {
	allowed := v.regular / 20 // a file may be a recording of the network
	if v.lossy {
		allowed = v.regular
	}
	return v.over >= 2 || v.variable > max(allowed, 1)
}

func (s *Shaper) admitVerbatim(a *arrival, at Ticks, r *pcrRecord) {
	v, t := s.verbatim, &s.timeline
	if !v.begun {
		v.begun, v.began = true, at
	}
	k := v.queue.Push()
	*k = keptPacket{packet: a.packet, arrived: a.arrived, source: at, length: Ticks(t.span.perPacket + 0.5)}
	if r != nil {
		k.clock, k.flagged = r.clock, r.base != nil && r.base.flagged
	}
	p := &k.packet
	if p.PID() == mpegts.NullPID {
		return
	}
	c, source := &v.counters[p.PID()], uint8(1+t.sources%255)
	if c.source != source && c.source != 0 {
		if c.shift = c.last - p.Counter(); p.HasPayload() {
			c.shift++
		}
	}
	p.SetCounter(p.Counter() + c.shift)
	c.source, c.last = source, p.Counter()

	// The deadline is for the margin, and for the rate to advise if the source is refused.
	e := entry{source: at, release: always, target: at, deadline: at + scrambledGrace}
	if tr := s.tracks.find(p.PID()); tr != nil {
		if dts, ok := p.DTS(); ok && s.demux.baseOf(tr) != nil {
			tr.lead = s.demux.baseOf(tr).timeOf(dts, at)
		}
		if margin := tr.lead - at; margin > 0 && margin < sameClock && p.HasPayload() {
			e.deadline = tr.lead
			s.stats.noteMargins(false, margin, margin)
		}
	} else if !p.Scrambled() {
		e.deadline = at + untimedGrace
	}
	s.advice.add(&e, maxEarly, s.stats.Live, 1+int32(a.dropped))
}

func (v *verbatim) firstTime() Ticks {
	if v.queue.Len() == 0 {
		return never
	}
	return v.queue.At(0).source
}

// behind reports whether a null has gone in the place of the next packet.
func (v *verbatim) behind(position Ticks) bool { return v.firstTime() < position-Ticks(v.slot()) }

func (v *verbatim) flagClocks() {
	for _, c := range v.clocks {
		c.mustFlag = true
	}
}

// cut gives up the packets from a source time on, and returns how many they were.
func (v *verbatim) cut(from Ticks) int {
	all, kept := v.queue.Len(), 0
	for kept < all && v.queue.At(kept).source < from {
		kept++
	}
	v.queue.Truncate(kept)
	return all - kept
}

// fillVerbatim fills a datagram, moves the output's time on, and returns how many packets are to be sent.
func (s *Shaper) fillVerbatim() (count int) {
	v, m := s.verbatim, &s.mux
	if s.err = s.verdict(false); s.err != nil {
		return 0
	}
	sent, slot := s.stats.Sent, Ticks(v.slot())
	for ; count < s.Packets; count++ {
		p := s.outputPacket(count)
		switch ahead := v.firstTime() - m.position(); {
		case ahead <= max(slot/2, 1) || v.regular == 0 && ahead < millisecond:
			s.sendVerbatim(p, ahead < -slot/2)
		case v.regular > 0 && (v.queue.Len() > 0 || s.stats.Live && !s.ended && !s.stopping):
			*p = mpegts.NullPacket
			m.now += slot
			s.stats.InsertedNulls++
		case count > 0:
			return s.onTrial(count, sent)
		default:
			m.now += min(ahead, quietStep)
			return 0
		}
	}
	return s.onTrial(count, sent)
}

// onTrial returns count, or 0 if a live source is only being measured for the advice in its refusal.
func (s *Shaper) onTrial(count int, sentBefore uint64) int {
	if v := s.verbatim; v.tried || !v.refuses() || s.Input == File {
		return count
	}
	s.stats.Discarded += s.stats.Sent - sentBefore
	s.stats.Sent = sentBefore
	return 0
}

func (s *Shaper) sendVerbatim(p *mpegts.Packet, late bool) {
	v, m := s.verbatim, &s.mux
	k := v.queue.At(0)
	*p = k.packet
	if c := k.clock; c != nil {
		if !c.named {
			c.named, v.clocks = true, append(v.clocks[max(len(v.clocks)-maxTracks, 0):], c)
		}
		if k.flagged || c.mustFlag {
			p.SetDiscontinuity(true)
			c.mustFlag = false
			s.stats.Breaks++
		}
	}
	s.stats.Sent++
	s.stats.Delay = max(m.position()-k.source, 0).Duration()
	if m.trueDelay {
		s.stats.Delay = m.sentAt.Sub(k.arrived)
	}
	s.stats.MaxDelay = max(s.stats.MaxDelay, s.stats.Delay)
	if late { // it catches up as any debt is repaid: a little over the rate
		m.now += k.length*20/21 + 1
	} else {
		m.now = max(k.source+k.length+m.shift, m.now+1)
	}
	v.queue.PopFront()
}

// verdict returns why the source's rate cannot be used, once its trial is over.
func (s *Shaper) verdict(over bool) error {
	v := s.verbatim
	if v.tried || !over && (s.Input == File || s.timeline.frontier-v.began < trialTime) {
		return nil
	}
	v.tried = true
	s.advice.settle(never)
	needed := s.rateNeeded()
	switch {
	case v.packets == 0:
		return errors.New("the source's rate cannot be told, as it has fewer than two PCRs: give a rate in bits a second")
	case v.refuses():
		return &VariableError{(needed + needed/10).RoundUp()}
	}
	return nil
}

// VariableError refuses to keep the rate of a source that has none.
type VariableError struct {
	Needed pacer.Bitrate // an estimate
}

func (e *VariableError) Error() string {
	return fmt.Sprintf("the source's rate is not constant, so it cannot be kept: give a rate, such as %v, to have it made constant", e.Needed)
}
