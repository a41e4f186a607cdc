package stats

import (
	"errors"
	"fmt"

	"evenflow/pacer"
)

// RateError is a stream that does not fit its rate.
type RateError struct {
	Rate, Needed pacer.Bitrate
	// LateFrames missed both their DTS and their time in the source.
	LateFrames uint64
	// Dropped counts packets that found the queue full.
	Dropped uint64
	// Refused is set if this was found before anything was sent or kept.
	Refused bool
}

func (e *RateError) Error() string {
	switch {
	case e.Refused && e.LateFrames > 0:
		return fmt.Sprintf("%v is too low for this file, as frames would reach the decoder late (%d of them): it needs a rate of %v", e.Rate, e.LateFrames, e.Needed)
	case e.Refused:
		return fmt.Sprintf("%v is too low for this file, as packets would be dropped (%d of them): it needs a rate of %v, or a larger buffer", e.Rate, e.Dropped, e.Needed)
	}
	harm := fmt.Sprintf("frames reached the decoder late (%d)", e.LateFrames)
	if e.LateFrames == 0 {
		harm = fmt.Sprintf("packets were dropped (%d)", e.Dropped)
	} else if e.Dropped > 0 {
		harm += fmt.Sprintf(" and packets were dropped (%d)", e.Dropped)
	}
	if e.Needed <= e.Rate {
		return harm + ": the rate is enough, but the input came late or in one lump: send it in real time (ffmpeg -re), or raise the latency or the buffer"
	}
	return fmt.Sprintf("%s: %v is too low for this stream, which needs a rate of %v", harm, e.Rate, e.Needed)
}

// TSOverload returns how a transport stream outran its rate between two snapshots, or nil if it did not.
func TSOverload(before, now *Stream) *RateError {
	return now.rateError(now.TS.LateFrames-before.TS.LateFrames, now.TS.Overflow-before.TS.Overflow)
}

// Overload returns how the stream has outrun its rate since its start, or nil if it has not.
func (s *Stream) Overload() *RateError {
	return s.rateError(s.TS.LateFrames, s.TS.Overflow+s.Dropped[Overflow])
}

func (s *Stream) rateError(late, dropped uint64) *RateError {
	if late+dropped == 0 {
		return nil
	}
	return &RateError{Rate: s.Rate, Needed: s.RateAdvised(), LateFrames: late, Dropped: dropped}
}

// ErrVariable is a stream at its source's rate that did not stay constant.
var ErrVariable = errors.New("the source's rate has not stayed constant, so neither has the output's: give a rate in bits a second to have it made constant")

// Damage returns all that the stream has lost or harmed since its start, or nil. It leaves
// out what was lost before it reached this machine, and traffic that was not the stream's.
func (s *Stream) Damage() error {
	var faults []error
	add := func(n uint64, format string, args ...any) {
		if n > 0 {
			faults = append(faults, fmt.Errorf(format, append([]any{n}, args...)...))
		}
	}
	if overload := s.Overload(); s.TS.Variable {
		faults = append(faults, ErrVariable)
	} else if overload != nil {
		faults = append(faults, overload)
	}
	add(s.Dropped[Kernel], "the kernel dropped datagrams before they were read (%d): raise net.core.rmem_max and the input's buffer_size, or free some CPU")
	if s.Sent.Datagrams == s.Filler || s.Mode == TS && s.TS.Sent == 0 { // otherwise they were strays
		add(s.Dropped[NotTS]+s.Dropped[NotRTP], "all that came (%d datagrams) was of another format than the settings ask for: leave out the mode and fill, and record to a .pcap file")
	}
	add(s.Withheld, "datagrams were held back (%d), as the link had no room to reserve the rate")
	add(s.TS.Stalls, "sending stalled, and what had piled up was discarded (%d times): check that the machine is not overloaded or paused")
	for _, o := range s.Outputs {
		add(o.Full, "datagrams were dropped (%d) as output %q was congested", o.Address)
		add(o.Failed, "datagrams were lost (%d) at output %q: %w", o.Address, o.LastError)
	}
	return errors.Join(faults...)
}
