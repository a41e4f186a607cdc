// Package shape decides what leaves a stream, and when: plain packets, padded RTP or a
// constant transport stream.
//
// A shaper is a state machine with no goroutine, lock, socket or clock, and it allocates
// only when its queue is longer than ever before. Put a datagram in, ask when the shaper is next due, and take
// the datagram that is due then.
package shape

import (
	"math"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

// Options describe a shaper.
type Options struct {
	// Mode is Auto if the input may turn out to be either kind, and may change.
	Mode stats.Mode
	// Rate is the output's. With KeepsSourceRate it only sizes the queue.
	Rate            pacer.Bitrate
	KeepsSourceRate bool
	Buffer          pacer.Depth
	// Tolerance is the driver's: see pacer.Config.
	Tolerance time.Duration
	// KeepsCarrier keeps a constant output going without input.
	KeepsCarrier bool

	PacketOptions
	TSOptions
}

// CanAdopt reports whether a shaper made from o can take on next in place.
func (o *Options) CanAdopt(next *Options) bool {
	if o.Mode == stats.Packets || next.Mode == stats.Packets {
		return o.Mode == next.Mode && o.Pads == next.Pads
	}
	return o.KeepsSourceRate == next.KeepsSourceRate
}

// queue is what the three kinds of shaper have in common.
type queue interface {
	put(now pacer.Time, d *datagram.Datagram)
	due() pacer.Time
	// next fills d with the datagram that is due, or reports false if there was only housekeeping to do.
	next(at pacer.Time, d *datagram.Datagram) bool
	sent(now pacer.Time, wait pacer.Wait) time.Duration
	// constant returns the rate to which the output is padded, or 0 if it is not.
	constant() pacer.Bitrate
}

// Shaper is a stream's shaper. It gives each datagram to the part for its format.
type Shaper struct {
	packets *packets
	padded  *padded // around packets, if the stream pads
	plain   queue   // the outer of those two
	ts      *ts     // nil in Packets mode

	detects bool       // the mode is Auto
	mode    stats.Mode // of the latest datagram
	sending queue      // whose datagram Next returned
}

// New returns a shaper that has seen no input.
func New(o Options) *Shaper {
	s := &Shaper{packets: newPackets(&o), mode: o.Mode, detects: o.Mode == stats.Auto}
	if s.plain = s.packets; o.Pads {
		s.padded = newPadded(&o, s.packets)
		s.plain = s.padded
	}
	if o.Mode != stats.Packets {
		s.ts = newTS(&o)
	}
	return s
}

// Reconfigure changes the shaper's settings, if [Options.CanAdopt] allows. What is queued
// stays where it is, so this is quick however much that is.
func (s *Shaper) Reconfigure(o Options) {
	s.packets.configure(&o)
	if s.padded != nil {
		s.padded.padding.Persists = o.KeepsCarrier
	}
	if s.ts != nil {
		s.ts.reconfigure(&o)
	}
	switch s.detects = o.Mode == stats.Auto; {
	case !s.detects:
		s.mode = o.Mode
	case s.mode == stats.TS && s.ts.unpacked == 0: // that was only the old config's word
		s.mode = stats.Auto
		s.ts.cbr.Stop()
	}
}

// Replace says that the input is changed for another, even after End. What was read ahead of the old one is given up.
func (s *Shaper) Replace() {
	if s.padded != nil {
		s.padded.ended = false
	}
	if s.ts != nil {
		s.ts.replace()
	}
}

// Start says that the shaper may send from now on. Time that it waited before is not made up.
func (s *Shaper) Start(now pacer.Time) {
	s.packets.bucket.Line().Resume(now)
	if s.mode == stats.TS {
		s.ts.cbr.Begin(now)
	}
}

// Put offers a datagram. The shaper copies what it keeps.
func (s *Shaper) Put(now pacer.Time, d *datagram.Datagram) {
	if d.Format == datagram.TSBytes {
		s.mode = stats.TS
		s.ts.put(now, d)
		return
	}
	if s.mode != stats.Packets {
		s.ts.cbr.Stop()
	}
	s.mode = stats.Packets
	s.plain.put(now, d)
}

// Room returns how many bytes an input that can wait may Put now.
func (s *Shaper) Room() int {
	if s.ts == nil {
		return math.MaxInt
	}
	return s.ts.cbr.Room()
}

// End says that nothing more will be put. What is queued still leaves at its time.
func (s *Shaper) End() {
	if s.padded != nil {
		s.padded.ended = true
	}
	if s.ts != nil {
		s.ts.cbr.End()
	}
}

// Cut is End, but gives up what was read ahead from an input that can wait.
func (s *Shaper) Cut() {
	if s.ts != nil && s.ts.cbr.Input != cbr.Network {
		s.ts.cbr.Cut()
	}
	s.End()
}

// Due returns when Next should be called, or pacer.Never until more is put.
func (s *Shaper) Due() pacer.Time {
	if s.ts == nil {
		return s.plain.due()
	}
	return min(s.plain.due(), s.ts.due())
}

// Next fills d with the datagram that is due at the given time, or reports false if there
// is none. Its data is valid until Sent, which must follow.
func (s *Shaper) Next(at pacer.Time, d *datagram.Datagram) bool {
	switch {
	case s.plain.due() <= at: // it may hold what came before a transport stream was recognised
		s.sending = s.plain
	case s.ts != nil:
		s.sending = s.ts
	default:
		return false
	}
	return s.sending.next(at, d)
}

// Constant returns the rate to which the datagram from Next is part of a constant output, or 0 if it is not.
func (s *Shaper) Constant() pacer.Bitrate { return s.sending.constant() }

// Sent records that the datagram from Next left at now, after a wait for the link.
// It returns the time that the datagram takes at the rate.
func (s *Shaper) Sent(now pacer.Time, wait pacer.Wait) time.Duration {
	return s.sending.sent(now, wait)
}

// Waiting returns how many plain datagrams are queued.
func (s *Shaper) Waiting() int { return s.packets.bucket.Len() }

// CorrectRTCP makes RTCP agree with a stream that padding has renumbered.
func (s *Shaper) CorrectRTCP(compound []byte) {
	if s.padded != nil {
		s.padded.filler.CorrectRTCP(compound)
	}
}

// Err returns why the stream cannot go on, if it cannot.
func (s *Shaper) Err() error {
	switch {
	case s.padded != nil:
		return s.padded.refusal
	case s.ts != nil:
		return s.ts.cbr.Err()
	}
	return nil
}

// Report adds the shaper's counts to st, and sets the present figures from the part in use.
func (s *Shaper) Report(st *stats.Stream) {
	st.Mode, st.Detected = s.mode, s.detects
	s.packets.report(st, s.mode != stats.TS)
	if s.padded != nil {
		s.padded.report(st)
	}
	if s.ts != nil {
		s.ts.report(st, s.mode == stats.TS)
	}
}
