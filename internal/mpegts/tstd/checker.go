package tstd

import (
	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// Checker judges a stream as it is. Where a scheduler keeps to the strictest reading of the
// standards, this takes the most generous, so that what it finds is surely a fault. Call Reset before all else.
type Checker struct {
	stream Stream
	buffer TransportBuffer
}

// Demand is what the decoder asks of one packet's time.
type Demand struct {
	// Before earliest it would wait too long, before release it would find no room, and after Decode it is late.
	earliest, release mpegts.Ticks
	// Decode is the time of its frame, or Always if that is not known.
	Decode mpegts.Ticks
	leak   mpegts.Ticks
}

// Faults is a set of the ways in which a packet can miss its Demand.
type Faults uint8

// The faults.
const (
	TransportOverflow Faults = 1 << iota
	MainOverflow
	Late
	LongWait
)

// Kind returns what the stream carries.
func (c *Checker) Kind() Kind { return c.stream.kind }

// Reset empties the buffers, as at a discontinuity, and says what the stream carries from now on.
func (c *Checker) Reset(k Kind) {
	c.stream.generous, c.buffer = true, TransportBuffer{emptyAt: Always}
	if c.stream.Empty(); k != c.stream.kind {
		c.stream.SetKind(k)
	}
}

// Lose says that packets are missing.
func (c *Checker) Lose() { c.stream.Lose() }

// Put takes the stream's next packet, as Stream.Put does. Its time need not be known yet.
func (c *Checker) Put(p *mpegts.Packet, stamp mpegts.Ticks, stamped bool) Demand {
	s := &c.stream
	w := s.Put(p, stamp, stamped)
	if !w.Timed {
		return Demand{Always, Always, Always, s.pace.Leak}
	}
	return Demand{s.decode - max(s.declared.MaxWait, usualWait), w.Release, w.Decode, s.pace.Leak}
}

// Judge takes each packet's demand in turn, with the times at which the packet began and ended.
func (c *Checker) Judge(d *Demand, from, to mpegts.Ticks) (f Faults) {
	const (
		transportSize = 512
		tolerance     = mpegts.Millisecond / 100 // for PCR jitter, and the rounding of frames' lengths
	)
	c.buffer.Add(&Pace{Leak: d.leak}, from)
	entered := max(c.buffer.emptyAt, to) // the main buffer
	if d.leak > 0 && entered-to > d.leak*transportSize/mpegts.PacketSize+tolerance {
		f |= TransportOverflow
		// A decoder would lose the packet. Counting it would make all that follow seem late.
		c.buffer.emptyAt, entered = c.buffer.emptyAt-d.leak, to
	}
	if entered < d.release-tolerance {
		f |= MainOverflow
	}
	if d.Decode != Always && to > d.Decode+tolerance {
		f |= Late
	}
	if from < d.earliest-tolerance {
		f |= LongWait
	}
	return f
}

// generous returns the limits that a Checker applies. Before its main buffer, video has a multiplex buffer that
// holds all that its level allows beyond that, and 1/250 + 1/750 of a second more (13818-1, 2.4.2.4 and 2.14.3.1).
func (a *allowance) generous() Limits {
	l := Limits{Leak: a.compliant.Leak, Size: a.compliant.Size}
	if a.usualSize > 0 {
		l.Size = max(l.Size, a.usualSize) + pacer.Size(l.Leak/8*4/750)
	}
	return l
}
