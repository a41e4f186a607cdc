package cbr

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/tstd"
	"evenflow/pacer"
)

// Stats is the state of a transport stream. In packets,
// Received = Sent + Nulls + Overflow + Discarded + Incomplete + Queued.
type Stats struct {
	Received             uint64
	Sent                 uint64
	Nulls                uint64 // of the source, left out
	Overflow             uint64 // dropped: the source outran the rate
	Discarded            uint64 // dropped: at the limit of the latency, or read ahead when told to stop
	ReadAhead            uint64 // those of the second kind, which are no loss
	Incomplete           uint64 // dropped: part of a frame or a section that a join had cut
	Queued               uint64
	Capacity, MostQueued uint64

	InsertedNulls, InsertedPCRs uint64
	// RepeatedTables counts the PATs and PMTs that were sent because the source's were too far apart.
	RepeatedTables uint64

	// PacketSize is the size of the source's packets: 188, 192 or 204.
	PacketSize int
	// Garbage counts bytes that were in no packet.
	Garbage, SyncLosses uint64
	// Breaks counts PCRs flagged as a discontinuity, and IgnoredPCRs those of the source that disagreed with all around them.
	Breaks, IgnoredPCRs uint64
	// Stalls counts how often the latency grew because we fell behind, and Slips how often because the input did.
	Stalls, Slips uint64
	// Discards counts how often all that was queued was given up, as the latency was at its limit.
	Discards uint64

	// LateFrames missed their DTS and, if that could not have been met, their time in the source too.
	LateFrames uint64
	// Overflows counts packets that were sent with no room for them in the decoder, so that a frame would not be late.
	Overflows uint64
	// Misfits are the first few streams that no rate can fit to the decoder. The rest of the array is zero.
	Misfits [4]Misfit
	// LeastMargin is the least time by which a frame beat its DTS, and SourceMargin the same in the source.
	// They hold if HasMargin. They are of the video if HasVideo, as audio has to be held close to its time.
	LeastMargin, SourceMargin time.Duration
	HasMargin, HasVideo       bool
	// RateNeeded is about the lowest rate at which no frame would be late and no buffer overflow.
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
	// Steering is how far the output's rate is pulled to follow it, in ppm. While Seeking, the delay is
	// at risk, and that changes faster than the standard allows. Otherwise it is Locked, after the first seconds.
	Steering        float64
	Seeking, Locked bool

	// Latency is how long the earliest packets of a live source wait, of late.
	Latency time.Duration
	// Delay is how long after it came the latest packet of a live source was on air. For a
	// file it is how far that packet was behind its time, for want of rate.
	Delay, MaxDelay time.Duration
	// WrittenOff is the time lost to stalls that was too long to repay.
	WrittenOff time.Duration
}

// Misfit is a stream that overflows a hardware decoder's buffer at any rate.
type Misfit struct {
	PID    mpegts.PID
	Kind   tstd.Kind
	Excess tstd.Excess
	// AtJump is set if it does so only where its programme's clock jumps.
	AtJump bool
}

// String names the cause and the encoder's setting.
func (m Misfit) String() string {
	cause, remedy := "comes faster than its transport buffer empties", "lower its bit rate"
	if m.Excess == tstd.TooLarge {
		cause = "has frames too large for its buffer"
	}
	switch {
	case m.AtJump:
		cause, remedy = "is too far ahead of its time where the clock jumps", "give the encoder's streams the same delay (ffmpeg -muxdelay)"
	case m.Kind.IsVideo():
		remedy = "have the encoder keep to a buffer and a peak rate within its level (ffmpeg -bufsize, -maxrate and -level)"
	case m.Kind == tstd.ATSCAudio:
		remedy = "encode it at 448k or less (ffmpeg -b:a), or signal it as DVB does (ffmpeg -mpegts_flags system_b)"
	case m.Kind.IsMedia():
		remedy = "encode it at a lower rate (ffmpeg -b:a)"
	case !m.Kind.HasFrames():
		remedy = "have the multiplexer repeat it less often (ffmpeg -pat_period and -sdt_period)"
	}
	return fmt.Sprintf("the %v on PID %d %s, so no rate fits it to a hardware decoder: %s", m.Kind, m.PID, cause, remedy)
}

// MisfitWarning describes the misfits, or is empty if there are none.
func (s *Stats) MisfitWarning() string {
	var all []string
	for _, m := range s.Misfits {
		if m.Excess != tstd.None {
			all = append(all, m.String())
		}
	}
	return strings.Join(all, "; ")
}

func (s *Stats) noteMisfit(tr *track, excess tstd.Excess, atJump bool) {
	i := slices.IndexFunc(s.Misfits[:], func(known Misfit) bool { return known.Excess == tstd.None || tr != nil && known.PID == tr.pid })
	if tr != nil && i >= 0 && s.Misfits[i].Excess == tstd.None {
		s.Misfits[i] = Misfit{tr.pid, tr.stream.Kind(), excess, atJump}
	}
}

func (s *Stats) noteMargins(video bool, ours, source Ticks) {
	switch {
	case !s.HasMargin, video && !s.HasVideo:
		s.HasMargin, s.HasVideo, s.LeastMargin, s.SourceMargin = true, video, ours.Duration(), source.Duration()
	case video == s.HasVideo:
		s.LeastMargin, s.SourceMargin = min(s.LeastMargin, ours.Duration()), min(s.SourceMargin, source.Duration())
	}
}

// AddCounts adds the counts of an earlier shaper of the same stream.
func (s *Stats) AddCounts(earlier *Stats) {
	s.Received += earlier.Received
	s.Sent += earlier.Sent
	s.Nulls += earlier.Nulls
	s.Overflow += earlier.Overflow
	s.Discarded += earlier.Discarded
	s.ReadAhead += earlier.ReadAhead
	s.Incomplete += earlier.Incomplete
	s.Queued += earlier.Queued
	s.InsertedNulls += earlier.InsertedNulls
	s.InsertedPCRs += earlier.InsertedPCRs
	s.RepeatedTables += earlier.RepeatedTables
	s.Garbage += earlier.Garbage
	s.SyncLosses += earlier.SyncLosses
	s.Breaks += earlier.Breaks
	s.IgnoredPCRs += earlier.IgnoredPCRs
	s.Stalls += earlier.Stalls
	s.Slips += earlier.Slips
	s.Discards += earlier.Discards
	s.LateFrames += earlier.LateFrames
	s.Overflows += earlier.Overflows
	s.Irregular += earlier.Irregular
}

// Stats returns the stream's state.
func (s *Shaper) Stats() Stats {
	stats := s.stats
	stats.Queued, stats.Sending, stats.IgnoredPCRs = uint64(s.queued()), s.state == sending, s.timeline.ignored
	stats.PacketSize, stats.Garbage, stats.SyncLosses = s.framer.Stride, s.framer.Garbage, s.framer.SyncLosses
	stats.ClockOffset, stats.HasClockOffset = s.clock.offset()
	stats.Steering, stats.Seeking, stats.Locked = s.clock.steering*1e6, s.clock.seeking, !s.clock.seeking && s.clock.source.Weight() > 0
	stats.RateNeeded = s.rateNeeded()
	if stats.Queued == 0 {
		stats.Delay = 0
	}
	if stats.Live && stats.Sending {
		stats.Latency = max(s.lead, s.lastLead).Duration()
	}
	if v := s.verbatim; v != nil && v.time > 0 {
		stats.SourceRate, stats.Irregular = s.Bitrate(), v.variable
		stats.Variable = v.tried && v.refuses()
	}
	return stats
}

// rateNeeded adds to the needs of the source those of inserted PCRs, and 4% for inserted tables and for what the estimate misses.
func (s *Shaper) rateNeeded() pacer.Bitrate {
	content := s.advice.demand.Rate()
	if s.Input != File && !s.ended {
		content = s.advice.demand.Sustained()
	}
	pcrs := pacer.Bitrate(max(len(s.mux.clocks), 1)) * bitrateOf(1, maxPCRInterval*9/10)
	return max(content+content/25+pcrs, MinRate)
}
