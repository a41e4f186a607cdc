package stats

import (
	"errors"
	"fmt"
	"strings"

	"evenflow/pacer"
)

// RateError is a stream that does not fit its rate.
type RateError struct {
	Rate, Needed pacer.Bitrate
	// LateFrames missed both their DTS and their time in the source.
	LateFrames uint64
	// Overflows counts packets for which a hardware decoder had no room.
	Overflows uint64
	// Dropped counts packets that found the queue full, or were too far behind.
	Dropped uint64
	// Refused is set if this was found before anything was sent or kept.
	Refused bool
}

func (e *RateError) Error() string {
	var harms []string
	add := func(n uint64, would, did string) {
		if e.Refused {
			did = would
		}
		if n > 0 {
			harms = append(harms, fmt.Sprintf("%s (%d)", did, n))
		}
	}
	add(e.LateFrames, "frames would reach the decoder late", "frames reached the decoder late")
	add(e.Overflows, "packets would overflow a hardware decoder's buffer", "packets overflowed a hardware decoder's buffer")
	add(e.Dropped, "packets would be dropped", "packets were dropped")
	harm, otherwise := strings.Join(harms, " and "), ""
	switch {
	case e.LateFrames > 0:
	case e.Dropped == 0:
		otherwise = "; or, for a player with large buffers, set the decoder to software"
	case e.Refused:
		otherwise = ", or a larger buffer"
	}
	switch {
	case e.Refused && e.Needed == 0:
		return harm + " at any rate, as this file's packets come too close to their time: give the encoder more delay (ffmpeg -muxdelay) or, for a capture, raise the latency" + otherwise
	case e.Refused:
		return fmt.Sprintf("%v is too low for this file, as %s: it needs a rate of %v%s", e.Rate, harm, e.Needed, otherwise)
	case e.Needed <= e.Rate:
		return harm + ": the rate is enough, but the input came late or in one lump: send it in real time (ffmpeg -re), or raise the latency or the buffer"
	}
	return fmt.Sprintf("%s: %v is too low for this stream, which needs a rate of %v%s", harm, e.Rate, e.Needed, otherwise)
}

// TSOverload returns how a transport stream outran its rate between two snapshots, or nil if it did not.
func TSOverload(before, now *Stream) *RateError {
	return now.rateError(now.TS.LateFrames-before.TS.LateFrames, now.TS.Overflows-before.TS.Overflows, now.TS.Overflow-before.TS.Overflow)
}

// Overload returns how the stream has outrun its rate since its start, or nil if it has not.
func (s *Stream) Overload() *RateError {
	return s.rateError(s.TS.LateFrames, s.TS.Overflows, s.TS.Overflow+s.Dropped[Overflow])
}

func (s *Stream) rateError(late, overflows, dropped uint64) *RateError {
	if late+overflows+dropped == 0 {
		return nil
	}
	return &RateError{Rate: s.Rate, Needed: s.RateAdvised(), LateFrames: late, Overflows: overflows, Dropped: dropped}
}

// DiscardCause says why a transport stream's backlog was discarded, and what to do.
const DiscardCause = "as the input got further ahead than the maximum latency allows: raise max-latency to cover its stalls and bursts, or send it in real time (ffmpeg -re)"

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
		add(s.Dropped[NotTS]+s.Dropped[NotRTP], "every datagram that came (%d) was of another format than the settings ask for: leave out the mode and fill, and record to a .pcap file")
	}
	add(s.Withheld, "datagrams were held back (%d), as the link had no room to reserve the rate")
	add(s.TS.Discards, "the backlog was discarded (%d), "+DiscardCause)
	for _, in := range s.Inputs {
		add(in.Command.Failures, "input %[2]q was started again after failures (%[1]d), of which the last was: %[3]w", in.Address, in.Command.LastError)
	}
	for _, o := range s.Outputs {
		add(o.Full, "datagrams were dropped (%d) as output %q was congested", o.Address)
		add(o.Failed, "datagrams were lost (%d) at output %q: %w", o.Address, o.LastError)
	}
	return errors.Join(faults...)
}
