package mpegts

import (
	"time"

	"evenflow/pacer"
)

// Stats is the state of a transport stream. In packets,
// Received = Sent + Nulls + Overflow + Discarded + Queued.
type Stats struct {
	Received             uint64
	Sent                 uint64
	Nulls                uint64 // of the source, left out
	Overflow             uint64 // dropped: the queue was full
	Discarded            uint64 // dropped: after a stall, or read ahead when told to stop
	Queued               uint64
	Capacity, MostQueued uint64

	InsertedNulls, InsertedPCRs uint64

	// PacketSize is the size of the source's packets: 188, 192 or 204.
	PacketSize int
	// Garbage counts bytes that were in no packet.
	Garbage, SyncLosses uint64
	// Breaks counts PCRs flagged as a discontinuity.
	Breaks uint64
	// Stalls counts fresh starts after we fell too far behind. Slips counts
	// those after the source ran too far behind or ahead of its own clock.
	Stalls, Slips uint64

	// LateFrames missed both their DTS and their time in the source.
	LateFrames uint64
	// LeastMargin is the least time by which a frame beat its DTS, and
	// SourceMargin the same in the source. They hold if HasMargin.
	LeastMargin, SourceMargin time.Duration
	HasMargin                 bool
	// RateNeeded is about the lowest rate at which no frame would be late.
	RateNeeded pacer.Bitrate
	// SourceRate is the source's own rate, when that is what is sent. Irregular
	// counts the PCR intervals that disagreed with it, and Variable is set if
	// lost packets cannot explain them.
	SourceRate pacer.Bitrate
	Irregular  uint64
	Variable   bool

	// Sending is false before the output starts, and while it is stopped for want of input.
	Sending bool
	// Live is set if the source has a clock of its own to follow.
	Live bool
	// ClockOffset is how fast that clock runs against ours, in ppm, if HasClockOffset.
	ClockOffset    float64
	HasClockOffset bool
	// Steering is how far the output's rate is pulled to follow it, in ppm.
	Steering float64
	Locked   bool

	// Delay is how long the latest packet of a live source waited, or how far
	// that of a file was behind its time in the source.
	Delay, MaxDelay time.Duration
	// WrittenOff is the time lost to stalls that was too long to repay.
	WrittenOff time.Duration
}

// AddCounts adds the counts of an earlier shaper of the same stream.
func (s *Stats) AddCounts(earlier *Stats) {
	s.Received += earlier.Received
	s.Sent += earlier.Sent
	s.Nulls += earlier.Nulls
	s.Overflow += earlier.Overflow
	s.Discarded += earlier.Discarded
	s.Queued += earlier.Queued
	s.InsertedNulls += earlier.InsertedNulls
	s.InsertedPCRs += earlier.InsertedPCRs
	s.Garbage += earlier.Garbage
	s.SyncLosses += earlier.SyncLosses
	s.Breaks += earlier.Breaks
	s.Stalls += earlier.Stalls
	s.Slips += earlier.Slips
	s.LateFrames += earlier.LateFrames
	s.Irregular += earlier.Irregular
}

func (s *Stats) noteMargins(ours, source Ticks) {
	if !s.HasMargin {
		s.HasMargin, s.LeastMargin, s.SourceMargin = true, ours.Duration(), source.Duration()
	}
	s.LeastMargin, s.SourceMargin = min(s.LeastMargin, ours.Duration()), min(s.SourceMargin, source.Duration())
}
