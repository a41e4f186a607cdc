// Package cbr turns a transport stream into one of constant rate that fits a hardware decoder.
//
// A packet passes four stages, all inside a [Shaper]:
//
//   - intake.go queues it, and judges each PCR against those around it.
//   - timeline.go gives it the time that it had in the source, on one unbroken time scale.
//   - demux.go follows the tables and the decoder model to find when it may and must leave, and puts it in its PID's lane.
//   - mux.go fills each slot of the output from one lane, or with a PCR or a null.
//
// The mux knows only lanes and their clocks, so more sources than one could feed it.
package cbr

import (
	"errors"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// Ticks is a time on the 27 MHz clock.
type Ticks = mpegts.Ticks

const (
	millisecond = mpegts.Millisecond
	second      = mpegts.Second

	// never is later than every time, and always is earlier. Adding a time to either does not overflow.
	never  Ticks = 1 << 61
	always       = -never
)

// Input is how a source delivers its bytes.
type Input int

// The kinds of input.
const (
	Network Input = iota // live: it cannot be made to wait, and may lose datagrams
	Pipe                 // live, unless it keeps the read-ahead full
	File                 // always has more, until it ends
)

// Config describes a Shaper.
type Config struct {
	// Rate is the output's. If 0, a constant source keeps its own, and every packet its place.
	Rate    pacer.Bitrate
	Packets int // in a datagram
	// Headroom is how many bytes to leave before a datagram's packets, for a header.
	Headroom int

	Input Input
	// Latency is how far ahead a live source is seen. It grows as needed, up to MaxLatency.
	Latency, MaxLatency time.Duration
	// Buffer is how far a network source that outruns the rate may fall behind, in bytes.
	Buffer pacer.Size
	// Software lifts the upper limits of the decoder's buffers.
	Software bool
	// Fill keeps the output going while there is no input.
	Fill bool
	// Tolerance is the driver's: see pacer.Config.
	Tolerance time.Duration
}

const (
	// MinRate is the lowest rate with room for anything beside a PCR every 40 ms.
	MinRate = 100 * pacer.Kbps
	// SourceRateGuess sizes the queue when the rate is the source's.
	SourceRateGuess = 100 * pacer.Mbps

	// A file or pipe is read ahead by readAhead, within limits on the packets queued.
	readAhead      = 7 * time.Second
	leastReadAhead = 4096
	mostReadAhead  = 1 << 18
	// mostQueued limits the packets that a network source may have waiting. They take 2 GB.
	mostQueued = 1 << 23

	// SearchLimit is how many bytes of a file or pipe may pass without a packet.
	SearchLimit = 4 << 20
)

// ErrNotTS ends a file or pipe in which no packet is found.
var ErrNotTS = errors.New("it is not an MPEG transport stream: if ffmpeg writes it, add `-f mpegts`")

// sizingRate is the rate that the queue is sized for.
func (c *Config) sizingRate() pacer.Bitrate {
	if c.Rate == 0 {
		return SourceRateGuess
	}
	return c.Rate
}

// latencyLimit is MaxLatency, with room above the latency for a source's jitter.
func (c *Config) latencyLimit() time.Duration { return max(c.MaxLatency, c.Latency*3/2) }

// capacity returns how many packets may be queued.
func (c *Config) capacity() int {
	packetsIn := func(d time.Duration) int { return int(c.sizingRate().Rate().SizeIn(d) / mpegts.PacketSize) }
	buffer := int(c.Buffer/mpegts.PacketSize) + c.Packets
	if c.Input == Network { // audio and late frames may stay for a second beyond their time
		return min(packetsIn(c.latencyLimit()+time.Second)+buffer, mostQueued)
	}
	return min(max(packetsIn(c.Latency)+buffer, min(max(packetsIn(readAhead), leastReadAhead), mostReadAhead)), mostQueued)
}
