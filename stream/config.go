package stream

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Config describes one stream. Each field is also a flag of `evenflow relay`.
// Start from [Defaults].
type Config struct {
	Input   string   `arg:"" help:"udp://:5000, rtp://@239.1.1.1:5004, a transport stream file, a capture, or - for stdin."`
	Outputs []string `arg:"" name:"output" help:"udp://HOST:PORT, rtp://HOST:PORT, a file, a .pcap to record, or - for stdout."`

	Rate      Rate        `required:"" placeholder:"RATE" help:"Bits a second, such as 8M or 640k; or 'source', to smooth a constant transport stream at its own rate."`
	Mode      Mode        `default:"auto" help:"ts: make a transport stream constant. packets: relay datagrams byte for byte. auto: whichever fits the input."`
	Buffer    pacer.Depth `default:"1s" help:"How much may wait: a time at the rate (500ms) or a size (2MB)."`
	Burst     pacer.Depth `default:"0" help:"How far packets may run ahead of the rate after idle time: a time or a size."`
	Precision Precision   `default:"normal" help:"CPU to spend on even spacing: eco (sleep), normal (sleep, then spin) or max (spin)."`

	Latency time.Duration `default:"300ms" help:"How far to look ahead in a live transport stream. It also absorbs network jitter."`
	OnIdle  IdlePolicy    `default:"stop" help:"When the input stops: stop the output after a second, or fill to keep the carrier up."`
	Flow    string        `placeholder:"FLOW" help:"Which flow of a capture to replay: an SSRC, a port or an address, as analyze prints."`
	Loop    bool          `help:"Repeat the input file."`
	Force   bool          `help:"Overwrite output files."`
}

// Defaults returns a config that lacks only its input, outputs and rate.
func Defaults() Config {
	return Config{
		Mode: Auto, Buffer: pacer.Depth{Time: time.Second}, Precision: Normal,
		Latency: 300 * time.Millisecond, OnIdle: StopOutput,
	}
}

// Rate is a stream's rate in bits a second, or [SourceRate]. It counts UDP
// payload bytes or, for a transport stream, TS bytes.
type Rate pacer.Bitrate

// SourceRate keeps the rate, and every byte, of a transport stream that is already constant.
const SourceRate Rate = -1

// UnmarshalText reads "source", or what [pacer.ParseBitrate] reads.
func (r *Rate) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "source") {
		*r = SourceRate
		return nil
	}
	return (*pacer.Bitrate)(r).UnmarshalText(text)
}

func (r Rate) String() string {
	if r == SourceRate {
		return "source"
	}
	return pacer.Bitrate(r).String()
}

// Mode is how a stream's data is treated.
type Mode string

// The modes.
const (
	Auto    Mode = "auto"    // TS for a transport stream, Packets for all else
	TS      Mode = "ts"      // a transport stream, made constant to the byte
	Packets Mode = "packets" // datagrams leave byte for byte and in order
)

// UnmarshalText reads a mode in any letter case.
func (m *Mode) UnmarshalText(text []byte) error { return choose(m, text, Auto, TS, Packets) }

// IdlePolicy is what a constant output does when its input stops.
type IdlePolicy string

// The idle policies.
const (
	StopOutput  IdlePolicy = "stop" // stop after a second, so that failover downstream works
	KeepCarrier IdlePolicy = "fill" // go on sending filler
)

// UnmarshalText reads a policy in any letter case.
func (p *IdlePolicy) UnmarshalText(text []byte) error {
	return choose(p, text, StopOutput, KeepCarrier)
}

// Precision is how much CPU a stream spends on even spacing.
type Precision timer.Precision

// The precisions.
const (
	Eco    = Precision(timer.Eco)    // sleep until each datagram is due
	Normal = Precision(timer.Normal) // sleep, then spin for the last moments
	Max    = Precision(timer.Max)    // spin
)

// UnmarshalText reads a precision in any letter case.
func (p *Precision) UnmarshalText(text []byte) error { return choose(p, text, Eco, Normal, Max) }

func choose[T ~string](into *T, text []byte, choices ...T) error {
	if *into = T(strings.ToLower(strings.TrimSpace(string(text)))); slices.Contains(choices, *into) {
		return nil
	}
	list := string(choices[0])
	for _, choice := range choices[1 : len(choices)-1] {
		list += ", " + string(choice)
	}
	return fmt.Errorf("%q is not known: choose %s or %s", text, list, choices[len(choices)-1])
}
