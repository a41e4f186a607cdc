package stream

import (
	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/settings"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
)

// Config describes one stream. Each field is also a flag of `evenflow relay` and a key of
// `[[stream]]`, and the manual describes them. Start from [Defaults]. Its Check method finds every fault.
type Config = settings.Config

// Defaults returns a config that lacks only its input, outputs and rate.
func Defaults() Config { return settings.Defaults() }

// ConfigError is a setting that cannot work. Its Key names the setting as a config key, such as "rate".
type ConfigError = endpoint.SettingError

// The types of a Config's fields. Each reads its text as the command line does.
type (
	// Rate is a stream's rate in bits a second, or [SourceRate].
	Rate = settings.Rate
	// Mode is how a stream's data is treated.
	Mode = stats.Mode
	// Precision is how much CPU a stream spends on even spacing.
	Precision = settings.Precision
	// Priority is a stream's standing on a link that is full.
	Priority = settings.Priority
	// Decoder is what a transport stream is scheduled for.
	Decoder = settings.Decoder
	// IdlePolicy is what a constant output does when its input stops.
	IdlePolicy = settings.IdlePolicy
	// Urgent chooses RTP packets that go ahead of the others in their stream.
	Urgent = shape.Urgent
	// WebRTC is the settings of whip:// inputs and whep:// outputs.
	WebRTC = settings.WebRTC
	// Codec is an encoding that browsers play: "H264", "VP8", "VP9", "AV1" or "opus".
	Codec = media.Codec
)

// SourceRate keeps the rate of a transport stream that is already constant.
const SourceRate = settings.SourceRate

// The modes.
const (
	Auto    = stats.Auto    // TS for a transport stream, Packets for all else
	TS      = stats.TS      // a transport stream, made constant to the byte
	Packets = stats.Packets // datagrams leave byte for byte and in order
)

// The precisions.
const (
	Eco    = settings.Eco    // sleep until each datagram is due
	Normal = settings.Normal // sleep, then spin for the last moments
	Max    = settings.Max    // spin
)

// The priorities.
const (
	LowPriority    = settings.LowPriority
	NormalPriority = settings.NormalPriority
	HighPriority   = settings.HighPriority
)

// The idle policies.
const (
	HardwareDecoder = settings.HardwareDecoder // the standard's, with its small buffers
	SoftwareDecoder = settings.SoftwareDecoder // one whose buffers never overflow

	StopOutput  = settings.StopOutput  // stop after a second, so that failover downstream works
	KeepCarrier = settings.KeepCarrier // go on sending filler
)

// The limits of a [Config].
const (
	MinRate       = settings.MinRate
	MaxRate       = settings.MaxRate
	MaxOutputs    = settings.MaxOutputs
	MinBuffer     = settings.MinBuffer
	MaxBuffer     = settings.MaxBuffer
	MaxBufferTime = settings.MaxBufferTime
	MinLatency    = settings.MinLatency
	MaxLatency    = settings.MaxLatency
	MostViewers   = settings.MostViewers
)
