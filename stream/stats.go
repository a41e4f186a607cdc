package stream

import (
	"net/netip"
	"time"

	"evenflow/internal/meter"
	"evenflow/pacer"
)

// Stats is a stream's state at one instant. Counts run from its start, and
// Received = Sent - Filler + Withheld + Queued + Dropped.Total() in datagrams. For
// a transport stream Unpacked takes the place of the first three, and TS accounts for the rest.
type Stats struct {
	Uptime time.Duration
	// Virtual is set if the stream runs at full speed, and its times are on a virtual clock.
	Virtual bool
	// Draining is set once the stream has been told to drain.
	Draining bool
	// Mode is what the stream is treated as: Auto only until there is input.
	Mode Mode
	// Rate is 0 while the source's own rate is still unknown.
	Rate pacer.Bitrate

	Received, Sent, Queued Count
	Dropped                Drops
	// Fill is how full the bucket is, from 0 to 1.
	Fill float64
	// MostQueued is the most that has waited at once.
	MostQueued pacer.Size

	// Delay is how long the latest datagram waited, or 0 when none is waiting.
	Delay, MaxDelay time.Duration
	// GapError covers the whole run, and RecentGapError the last second or so.
	GapError, RecentGapError Percentiles
	// WrittenOff is the time lost to stalls that was too long to repay.
	WrittenOff time.Duration
	// RateNeeded is the lowest rate that would have carried the input of late.
	RateNeeded pacer.Bitrate
	// BufferNeeded is the buffer that would have done so at the present rate,
	// or 0 if the input's mean is over that rate.
	BufferNeeded pacer.Size

	// Sender is where the latest datagram came from, and Silence is how long ago.
	Sender  netip.AddrPort
	Silence time.Duration

	TS       TSStats
	Unpacked uint64 // datagrams, or reads of a file, that went into TS
	InRTP    bool
	Lost     uint64         // RTP packets that never came
	Intruder netip.AddrPort // the latest sender to be ignored

	// Filler counts the padding packets among those sent. Constant is set while it is being sent.
	Filler   uint64
	Constant bool

	// Reserved is what the stream holds of the link. HeldBack is set if it is
	// constant and the link has no room for it; Withheld counts what it then did not send.
	Linked   bool // there is a link
	Reserved pacer.Bitrate
	HeldBack bool
	Withheld uint64

	// Fault is something wrong that does not stop the stream, such as an SDP file that cannot be written.
	Fault error

	History History
	RTCP    RTCPStats
	Outputs []OutputStats
}

// RateAdvised returns a rate that is safe to paste. Measured from arrivals, RateNeeded wobbles.
func (s *Stats) RateAdvised() pacer.Bitrate {
	return min((s.RateNeeded + s.RateNeeded/100).RoundUp(), MaxRate)
}

// Percentiles summarises a set of durations.
type Percentiles = meter.Percentiles

// Count is an amount of traffic.
type Count struct {
	Datagrams uint64
	Bytes     pacer.Size
}

func (c *Count) add(size int) {
	c.Datagrams++
	c.Bytes += pacer.Size(size)
}

// Cause is why data was dropped.
type Cause int

// The causes of a drop.
const (
	Overflow    Cause = iota // the bucket was full
	Kernel                   // the socket's buffer was full before we read it
	Filtered                 // the sender is not in the input's sources
	OtherSender              // a transport stream already has a sender
	NotTS                    // it should be a transport stream, and is not
	Duplicate                // an RTP packet of a transport stream came twice
	TooLate                  // or came after its turn had passed
	NotRTP                   // it is to be filled, and is not RTP
	causes
)

func (c Cause) String() string {
	return [causes]string{"overflow", "kernel", "filtered", "other_sender", "not_ts", "duplicate", "too_late", "not_rtp"}[c]
}

// Drops counts what was dropped, indexed by [Cause].
type Drops [causes]uint64

// Total returns the sum over all causes.
func (d Drops) Total() (total uint64) {
	for _, n := range d {
		total += n
	}
	return total
}

// RTCPStats counts RTCP datagrams, which are in no other count.
type RTCPStats struct {
	Forwarded uint64 // from the sender to the receivers
	Returned  uint64 // from a receiver to the sender
	Limited   uint64 // dropped: over RTCP's share of the rate
	Stray     uint64 // dropped: not RTCP, from a stranger, or with nowhere to go
}

func (s *RTCPStats) add(other RTCPStats) {
	s.Forwarded += other.Forwarded
	s.Returned += other.Returned
	s.Limited += other.Limited
	s.Stray += other.Stray
}

// OutputStats is what became of the datagrams given to one output.
type OutputStats struct {
	Address string
	Sent    uint64
	Full    uint64 // dropped: the way out was congested
	Failed  uint64 // dropped: for LastError
	// LastError is the latest error other than congestion.
	LastError error
	// Unheard is set while the destination answers that nothing listens there.
	Unheard bool

	// WebRTC holds for a whep:// output, which HasViewers marks.
	WebRTC     ViewerStats
	HasViewers bool
}

// gapHistory takes the gap errors that the pacing thread gathers, by swapping
// histograms with it, and sums them where that costs the thread nothing.
type gapHistory struct {
	spare, second, whole meter.Durations
	secondBegan          time.Duration
	recent, total        Percentiles
}

func newGapHistory() gapHistory {
	return gapHistory{
		spare: meter.NewDurations(meter.Coarse), second: meter.NewDurations(meter.Coarse), whole: meter.NewDurations(meter.Coarse),
	}
}

// absorb empties the spare histogram, just swapped out, into the totals.
func (h *gapHistory) absorb(stats *Stats) {
	if !h.spare.Empty() {
		h.whole.Merge(h.spare)
		h.second.Merge(h.spare)
		h.spare.Reset()
		h.total = h.whole.Percentiles()
	}
	if stats.Uptime-h.secondBegan > 900*time.Millisecond {
		h.recent, h.secondBegan = h.second.Percentiles(), stats.Uptime
		h.second.Reset()
	}
	stats.GapError, stats.RecentGapError = h.total, h.recent
}
