// Package stats defines what is known of a running stream. Each part of the stream
// reports into it, and package status shows it.
package stats

import (
	"net/netip"
	"time"

	"evenflow/internal/choice"
	"evenflow/internal/meter"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/mpegts/monitor"
	"evenflow/pacer"
)

// Stream is a stream's state at one instant. Counts run from its start, and
// Received = Sent - Filler + Withheld + Queued + Dropped.Total() in datagrams. For
// a transport stream Unpacked takes the place of the first three, and TS accounts for the rest.
type Stream struct {
	Uptime time.Duration
	// Virtual is set if the stream runs at full speed, and its times are on a virtual clock.
	Virtual bool
	// Draining is set once the stream has been told to drain.
	Draining bool
	// Played is set once the stream has ended, if starting it again would only repeat its input.
	Played bool
	// Mode is what the stream is treated as. Detected is set if that follows from the input, and not from the config.
	Mode     Mode
	Detected bool
	// Rate is 0 while the source's own rate is still unknown.
	Rate pacer.Bitrate

	Received, Sent, Queued Count
	Dropped                Drops
	// Level is how full the bucket is, from 0 to 1.
	Level float64
	// MostQueued is the most that has waited at once.
	MostQueued pacer.Size

	// Delay is how long the latest datagram waited, or 0 when none is waiting.
	Delay, MaxDelay time.Duration
	// GapError covers the whole run, and RecentGapError the last second or so.
	GapError, RecentGapError meter.Percentiles
	// WrittenOff is the time lost to stalls that was too long to repay.
	WrittenOff time.Duration
	// RateNeeded is the lowest rate that would have carried the input of late.
	RateNeeded pacer.Bitrate
	// BufferNeeded is the buffer that would have done so at the present rate,
	// or 0 if the input's mean is over that rate.
	BufferNeeded pacer.Size

	TS         cbr.Stats
	Monitor    Monitor
	Unpacked   uint64         // datagrams, or reads of a file, that went into TS
	InRTP      bool           // the transport stream comes in RTP
	Lost       uint64         // its RTP packets that never came
	Unnumbered uint64         // those that repeated the last sequence number with new content
	Intruder   netip.AddrPort // the latest sender to be ignored

	// Filler counts the padding packets among those sent.
	Filler uint64

	// Linked is set if there is a link, and Reserved is what the stream holds of it. HeldBack is set
	// if the stream is constant and the link has no room for it. Withheld counts what it then did not send.
	Linked   bool
	Reserved pacer.Bitrate
	HeldBack bool
	Withheld uint64

	// Fault is something wrong that does not stop the stream, such as an SDP file that cannot be written.
	Fault error

	History History
	RTCP    RTCP
	Inputs  []Input
	Outputs []Output
}

// AddCounts adds the counts that a stage or a shaper reported, once it has been replaced.
func (s *Stream) AddCounts(earlier *Stream) {
	for cause, n := range earlier.Dropped {
		s.Dropped[cause] += n
	}
	s.Queued.Datagrams += earlier.Queued.Datagrams
	s.Queued.Bytes += earlier.Queued.Bytes
	s.Unpacked += earlier.Unpacked
	s.Lost += earlier.Lost
	s.Unnumbered += earlier.Unnumbered
	s.Filler += earlier.Filler
	s.WrittenOff += earlier.WrittenOff
	s.MaxDelay, s.MostQueued = max(s.MaxDelay, earlier.MaxDelay), max(s.MostQueued, earlier.MostQueued)
	s.TS.AddCounts(&earlier.TS)
	s.Monitor.Input.Add(&earlier.Monitor.Input)
	s.Monitor.Output.Add(&earlier.Monitor.Output)
}

// Monitor is what the checks of ETSI TR 101 290 have found in a transport stream that runs in real time.
type Monitor struct {
	// Input and Output are indexed by check.
	Input, Output monitor.Tallies
	// Programmes are those on air. The list is shared, and must not be changed.
	Programmes []monitor.Programme
}

// RateAdvised returns a rate that is safe to paste. Measured from arrivals, RateNeeded wobbles.
func (s *Stream) RateAdvised() pacer.Bitrate {
	return min((s.RateNeeded + s.RateNeeded/100).RoundUp(), MaxRate)
}

// MaxRate is the highest rate that a stream can have.
const MaxRate = 10 * pacer.Gbps

// Mode is how a stream's data is treated.
type Mode string

// The modes.
const (
	Auto    Mode = "auto"    // TS for a transport stream, Packets for all else
	TS      Mode = "ts"      // a transport stream, made constant to the byte
	Packets Mode = "packets" // datagrams leave byte for byte and in order
)

// UnmarshalText reads a mode in any letter case.
func (m *Mode) UnmarshalText(text []byte) error { return choice.Read(m, text, Auto, TS, Packets) }

// Count is an amount of traffic.
type Count struct {
	Datagrams uint64
	Bytes     pacer.Size
}

// Add counts one datagram.
func (c *Count) Add(size int) {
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
	NotRTP                   // it is to be padded, and is not RTP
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

// RTCP counts RTCP datagrams, which are in no other count.
type RTCP struct {
	Forwarded uint64 // from the sender to the receivers
	Returned  uint64 // from a receiver to the sender
	Limited   uint64 // dropped: over RTCP's share of the rate
	Stray     uint64 // dropped: not RTCP, from a stranger, or with nowhere to go
}

// Input is what came by one input.
type Input struct {
	Address string
	// ByteStream is set for a file or a pipe, whose Received counts reads.
	ByteStream bool
	// Ended is set once no more will be taken from it.
	Ended bool
	// Received includes the datagrams that the input itself dropped.
	Received         Count
	Kernel, Filtered uint64
	// Sender is where the latest datagram came from, if that is known, and Silence is how long ago.
	Sender  netip.AddrPort
	Silence time.Duration

	// Command holds for an exec: input, which HasCommand marks.
	Command    Command
	HasCommand bool
}

// Command is what the program of an exec: input has done and said.
type Command struct {
	// Opened tells this input from one that it has replaced.
	Opened time.Time
	// Failures counts the runs that failed and were followed by another, and LastError explains the latest.
	// Down is set from then until a run writes a transport stream.
	Starts, Failures uint64
	LastError        error
	Down             bool
	// Lines counts what it has written to stderr, and LastLines are the latest few, without secrets.
	Lines     uint64
	LastLines []string
}

// Output is what became of the datagrams given to one output.
type Output struct {
	Address string
	Sent    uint64
	Full    uint64 // dropped: the way out was congested
	Failed  uint64 // dropped: for LastError
	// Offered is all that it was given to send. The bytes are as on the wire, with headers, and 0 for a file.
	Offered Count
	// LastError is the latest error other than congestion. Down is set while that keeps
	// the output from taking anything.
	LastError error
	Down      bool
	// Unheard is set while the destination answers that nothing listens there.
	Unheard bool

	// WebRTC holds for a whep:// output, which HasViewers marks.
	WebRTC     Viewers
	HasViewers bool
}

// Viewers counts over all the viewers of a whep:// output.
type Viewers struct {
	Viewers int64
	// Packets and Bytes are all that was sent, retransmissions and padding included.
	Packets, Bytes, Retransmitted uint64
	// FramesDropped did not fit a viewer's bucket, or followed one that did not.
	FramesDropped uint64
	// FramesDamaged lost a packet on the way here, or followed one that did.
	FramesDamaged uint64
	// Fault says why a browser cannot play all of the content, and what to do.
	Fault string
}
