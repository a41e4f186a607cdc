package stream

import (
	"evenflow/internal/meter"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/stats"
)

// Stats is a stream's state at one instant. Counts run from its start, and
// Received = Sent - Filler + Withheld + Queued + Dropped.Total() in datagrams. For
// a transport stream Unpacked takes the place of the first three, and TS accounts for the rest.
type Stats = stats.Stream

// The types of the fields of Stats.
type (
	// Count is an amount of traffic, in Datagrams and Bytes.
	Count = stats.Count
	// Drops counts what was dropped, indexed by [Cause].
	Drops = stats.Drops
	// Cause is why data was dropped.
	Cause = stats.Cause
	// InputStats is what came by one input.
	InputStats = stats.Input
	// CommandStats is what the program of an exec: input has done and said.
	CommandStats = stats.Command
	// OutputStats is what became of the datagrams given to one output.
	OutputStats = stats.Output
	// TSStats is the state of a transport stream, counted in 188-byte packets.
	TSStats = cbr.Stats
	// MonitorStats is what the checks of ETSI TR 101 290 have found in a transport stream's input and output.
	MonitorStats = stats.Monitor
	// RTCPStats counts RTCP datagrams, which are in no other count.
	RTCPStats = stats.RTCP
	// ViewerStats counts over all the viewers of a whep:// output.
	ViewerStats = stats.Viewers
	// Percentiles summarises a set of durations.
	Percentiles = meter.Percentiles
)

// The causes of a drop.
const (
	Overflow    = stats.Overflow    // the bucket was full
	Kernel      = stats.Kernel      // the socket's buffer was full before we read it
	Filtered    = stats.Filtered    // the sender is not in the input's sources
	OtherSender = stats.OtherSender // a transport stream already has a sender
	NotTS       = stats.NotTS       // it should be a transport stream, and is not
	Duplicate   = stats.Duplicate   // an RTP packet of a transport stream came twice
	TooLate     = stats.TooLate     // or came after its turn had passed
	NotRTP      = stats.NotRTP      // it is to be padded, and is not RTP
)

// RateError is a stream that does not fit its rate. Its Needed field is a rate that does.
type RateError = stats.RateError

// ErrVariable is a stream at [SourceRate] that did not stay constant.
var ErrVariable = stats.ErrVariable
