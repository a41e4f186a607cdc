package stream

import (
	"fmt"
	"strings"
	"time"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Config describes one stream. Each field is also a flag of `evenflow relay`.
// Start from [Defaults].
type Config struct {
	Input   string   `arg:"" help:"Where to listen: udp://:5000, rtp://@239.1.1.1:5004."`
	Outputs []string `arg:"" name:"output" help:"Where to send: udp://HOST:PORT or rtp://HOST:PORT."`

	Rate      pacer.Bitrate `required:"" placeholder:"RATE" help:"Bits a second of UDP payload, such as 8M or 640k."`
	Mode      Mode          `default:"packets" help:"packets: relay datagrams byte for byte."`
	Buffer    pacer.Depth   `default:"1s" help:"How much may wait: a time at the rate (500ms) or a size (2MB)."`
	Burst     pacer.Depth   `default:"0" help:"How far output may run ahead of the rate after idle time: a time or a size."`
	Precision Precision     `default:"normal" help:"CPU to spend on even spacing: eco (sleep), normal (sleep, then spin) or max (spin)."`
}

// Defaults returns a config that lacks only its input, outputs and rate.
func Defaults() Config {
	return Config{Mode: Packets, Buffer: pacer.Depth{Time: time.Second}, Precision: Normal}
}

// Mode is how a stream's data is treated.
type Mode string

// The modes.
const (
	Packets Mode = "packets" // datagrams leave byte for byte and in order
)

// UnmarshalText reads a mode in any letter case.
func (m *Mode) UnmarshalText(text []byte) error {
	switch *m = Mode(strings.ToLower(strings.TrimSpace(string(text)))); *m {
	case Packets:
		return nil
	}
	return fmt.Errorf("%q is not a mode: choose packets", text)
}

// Precision is how much CPU a stream spends on even spacing.
type Precision = timer.Precision

// The precisions.
const (
	Eco    = timer.Eco    // sleep until each datagram is due
	Normal = timer.Normal // sleep, then spin for the last moments
	Max    = timer.Max    // spin
)
