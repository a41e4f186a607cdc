package mpegts

import (
	"errors"
	"fmt"

	"evenflow/pacer"
)

const (
	// A constant rate holds to within a share of 1/steadyWithin in each PCR interval.
	steadyWithin = 200
	// A live source is on trial for trialTime. After that, a variable rate is
	// reported, but is no reason to go off air.
	trialTime = 4 * Second
	// quietStep is how long to wait, with nothing to send, before looking again.
	quietStep = 10 * Millisecond
)

// verbatim sends a stream that is already constant, byte for byte, each
// datagram at its date. It takes the place of the mux.
type verbatim struct {
	packets           int64 // in the regular intervals
	time              Ticks
	regular, variable uint64
	over              uint64 // of the variable ones, those with too many packets, which loss cannot explain
	lossy             bool
	began             Ticks
}

// measure takes in one PCR interval.
func (v *verbatim) measure(packets int64, step Ticks) {
	if v.packets > 0 && (Ticks(float64(packets)*v.slot())-step).abs() > step/steadyWithin {
		if v.variable++; v.regular > 0 {
			if Ticks(float64(packets)*v.slot()) > step {
				v.over++
			}
			return
		}
		v.packets, v.time = 0, 0 // the first interval may be the odd one
	} else if v.packets > 0 {
		v.regular++
	}
	v.packets += packets
	v.time += step
}

// slot returns the ticks that a packet takes: a ratio of sums.
func (v *verbatim) slot() float64 { return float64(v.time) / float64(max(v.packets, 1)) }

func (v *verbatim) refuses() bool {
	allowed := v.regular / 20 // a file may be a recording of the network
	if v.lossy {
		allowed = v.regular
	}
	return v.over >= 2 || v.variable > max(allowed, 1)
}

// nextVerbatim copies the packets that are due, and moves the position on.
func (s *Shaper) nextVerbatim(now pacer.Time) (count int) {
	v := s.verbatim
	head := s.head()
	if head == nil || head.date > s.mux.position+Millisecond {
		step := quietStep
		if head != nil {
			step = min(step, head.date-s.mux.position)
		}
		s.mux.position += step
		return 0
	}
	first, last := head.date, head
	for ; count < s.Packets && s.head() != nil; count++ {
		last = s.head()
		*s.outputPacket(count) = last.packet
		if last.is(broken) && s.Loops {
			s.outputPacket(count)[5] |= discontinuityFlag
			s.stats.Breaks++
		}
		s.noteSent(now, last)
		s.mux.judge(s.tracks.find(last.packet.PID()), last)
		s.pop()
	}
	end := last.date + Ticks(v.slot())
	if next := s.head(); next != nil {
		end = min(end, next.date)
	}
	// Packets that came late catch up as any debt is repaid: a little over the rate.
	s.mux.position = max(end, s.mux.position+(end-first)*20/21+1)
	if !s.tried && v.refuses() && s.Input != File {
		s.stats.Sent -= uint64(count)
		s.stats.Discarded += uint64(count)
		return 0 // it is only being measured, for the advice in the refusal
	}
	return count
}

// verdict returns why the source's rate cannot be used, once its trial is over.
func (s *Shaper) verdict(over bool) error {
	v := s.verbatim
	if !over && (s.Input == File || s.frontier-v.began < trialTime) {
		return nil
	}
	s.tried = true
	needed := s.rateNeeded()
	needed = (needed + needed/10).RoundUp()
	switch {
	case v.packets == 0:
		return errors.New("the source's rate cannot be told, as it has fewer than two PCRs: give a rate in bits a second")
	case v.refuses():
		return &VariableError{needed}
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
