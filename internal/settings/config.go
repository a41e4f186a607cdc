package settings

import (
	"strings"
	"time"

	"evenflow/internal/choice"
	"evenflow/internal/media"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Config describes one stream. Each field is also a flag of `evenflow relay`
// and a key of `[[stream]]`. Start from [Defaults].
type Config struct {
	Input   string   `toml:"input" arg:"" help:"udp://:5000, rtp://@239.1.1.1:5004, whip://HOST:PORT/PATH, an SDP file, a transport stream file, a capture, 'exec:COMMAND', or - for stdin."`
	Outputs []string `toml:"outputs" arg:"" name:"output" help:"udp://HOST:PORT, rtp://HOST:PORT, whep://HOST:PORT/PATH, a file, a .pcap to record, or - for stdout. A name with %Y %m %d %H %M %S starts a new file when it changes."`

	Rate      Rate           `toml:"rate" required:"" placeholder:"RATE" help:"Bits a second, such as 8M or 640k; or 'source', to smooth a constant transport stream at its own rate."`
	Mode      stats.Mode     `toml:"mode" default:"auto" help:"ts: make a transport stream constant. packets: relay datagrams byte for byte. auto: whichever fits the input."`
	Buffer    pacer.Depth    `toml:"buffer" default:"1s" help:"How much may wait: a time at the rate (500ms) or a size (2MB)."`
	Burst     pacer.Depth    `toml:"burst" default:"0" help:"How far packets may run ahead of the rate after idle time: a time or a size."`
	Precision Precision      `toml:"precision" default:"normal" help:"CPU to spend on even spacing: eco (sleep), normal (sleep, then spin) or max (spin)."`
	Urgent    []shape.Urgent `toml:"urgent" placeholder:"TYPE" help:"RTP payload types or SSRCs that go ahead of the rest, such as 111 for audio."`
	Fill      bool           `toml:"fill" help:"Keep RTP at exactly the rate with padding packets. This renumbers the stream, so it breaks SRTP and upstream FEC."`
	Priority  Priority       `toml:"priority" default:"normal" hidden:""` // it matters only on a link

	Latency    time.Duration `toml:"latency" default:"300ms" help:"How far to look ahead in a live transport stream. It also absorbs network jitter."`
	MaxLatency time.Duration `toml:"max_latency" default:"10s" help:"How far the latency may grow to cover a stall or a burst. Beyond that, the backlog is discarded."`
	Decoder    Decoder       `toml:"decoder" default:"hardware" help:"hardware: keep a transport stream within the standard decoder's small buffers. software: the receiver has large ones."`
	OnIdle     IdlePolicy    `toml:"on_idle" default:"stop" help:"When the input stops: stop a constant output after a second, or fill to keep the carrier up."`
	Flow       string        `toml:"flow" placeholder:"FLOW" help:"Which flow of a capture to replay: an SSRC, a port or an address, as analyze prints."`
	Loop       bool          `toml:"loop" help:"Repeat the input file, or restart its command."`
	Force      bool          `toml:"force" help:"Overwrite output files that exist."`
	SDPOut     string        `toml:"sdp_out" path:"" name:"sdp-out" placeholder:"FILE" help:"With an SDP or whip:// input, write an SDP file for the first rtp:// output."`

	WebRTC `group:"WebRTC"`

	// Unattended is for a stream that nobody is there to start again, as in the daemon. It goes on
	// air once any output has opened, keeps trying the others, and outlives the failure of all.
	// It adds to an existing recording, whatever Force says, unless it converts a file. It restarts its command.
	Unattended bool `kong:"-"`
	// Folder is where an exec: input runs. If it is empty, that is the current folder.
	Folder string `kong:"-"`
}

// WebRTC is the settings of whip:// inputs and whep:// outputs.
type WebRTC struct {
	Codec            media.Codec `toml:"codec" placeholder:"NAME" help:"What an rtp:// input carries, for viewers: h264, vp8, vp9, av1 or opus."`
	MaxViewers       int         `toml:"max_viewers" default:"100" help:"How many may watch each whep:// output."`
	PublishTokenFile string      `toml:"publish_token_file" path:"" placeholder:"FILE" help:"A file with the token that publishers need; or set EVENFLOW_PUBLISH_TOKEN."`
	ViewTokenFile    string      `toml:"view_token_file" path:"" placeholder:"FILE" help:"A file with the token that viewers need; or set EVENFLOW_VIEW_TOKEN."`
	TLSCert          string      `toml:"tls_cert" path:"" name:"tls-cert" placeholder:"FILE" help:"Serve HTTPS with this PEM certificate."`
	TLSKey           string      `toml:"tls_key" path:"" name:"tls-key" placeholder:"FILE" help:"Its private key."`
	PublicAddress    string      `toml:"public_address" placeholder:"HOST" help:"The name or IP address by which others reach this machine, if it is behind NAT."`
}

const usualMaxLatency = 10 * time.Second

// Defaults returns a config that lacks only its input, outputs and rate.
func Defaults() Config {
	return Config{
		Mode: stats.Auto, Buffer: pacer.Depth{Time: time.Second}, Precision: Normal, Priority: NormalPriority,
		Latency: 300 * time.Millisecond, MaxLatency: usualMaxLatency, Decoder: HardwareDecoder, OnIdle: StopOutput, WebRTC: WebRTC{MaxViewers: 100},
	}
}

// Rate is a stream's rate in bits a second, or [SourceRate]. It counts UDP
// payload bytes or, for a transport stream, TS bytes.
type Rate pacer.Bitrate

// SourceRate keeps the rate, and the place of every packet, of a transport stream that is already constant.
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

// Decoder is what a transport stream is scheduled for.
type Decoder string

// The decoders.
const (
	HardwareDecoder Decoder = "hardware" // the standard's, with its small buffers
	SoftwareDecoder Decoder = "software" // one whose buffers never overflow
)

// UnmarshalText reads a decoder in any letter case.
func (d *Decoder) UnmarshalText(text []byte) error {
	return choice.Read(d, text, HardwareDecoder, SoftwareDecoder)
}

// IdlePolicy is what a constant output does when its input stops.
type IdlePolicy string

// The idle policies.
const (
	StopOutput  IdlePolicy = "stop" // stop after a second, so that failover downstream works
	KeepCarrier IdlePolicy = "fill" // go on sending filler
)

// UnmarshalText reads a policy in any letter case.
func (p *IdlePolicy) UnmarshalText(text []byte) error {
	return choice.Read(p, text, StopOutput, KeepCarrier)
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
func (p *Precision) UnmarshalText(text []byte) error { return choice.Read(p, text, Eco, Normal, Max) }

// Priority is a stream's standing on a link that is full.
type Priority string

// The priorities.
const (
	LowPriority    Priority = "low"
	NormalPriority Priority = "normal"
	HighPriority   Priority = "high"
)

// UnmarshalText reads a priority in any letter case.
func (p *Priority) UnmarshalText(text []byte) error {
	return choice.Read(p, text, HighPriority, NormalPriority, LowPriority)
}

func (p Priority) level() pacer.Priority {
	return map[Priority]pacer.Priority{LowPriority: pacer.Low, HighPriority: pacer.High}[p]
}
