package settings

import (
	"cmp"
	"fmt"

	"evenflow/internal/endpoint"
	"evenflow/internal/ingress"
	"evenflow/internal/media"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/pipeline"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
	"evenflow/internal/timer"
	"evenflow/internal/transport"
	"evenflow/pacer"
)

// Virtual reports whether the stream runs at full speed, as nobody waits on its input or its outputs.
func (s *Settings) Virtual() bool {
	return s.Input.Stored && !s.anyOutput(func(e endpoint.Endpoint) bool { return !e.FullSpeed })
}

// Whole reports whether the stream converts a file, so that its outputs are wanted only if all goes well.
func (s *Settings) Whole() bool { return s.Virtual() && s.Input.Rereadable }

// Formats returns what the input carries, if that is known before it sends.
func (s *Settings) Formats() []media.Format {
	if s.Config.Codec != "" {
		return []media.Format{media.FormatOf(s.Config.Codec)}
	}
	return s.Input.Formats
}

// Load guesses how many datagrams a second the stream sends.
func (s *Settings) Load() int64 { return pipeline.LoadOf(s.bitrate, len(s.Outputs)) }

// Pipeline returns the options of the stream's pipeline: on the virtual clock, or in real time.
func (s *Settings) Pipeline(virtual bool) *pipeline.Options {
	c, in := &s.Config, &s.Input
	precision := timer.Precision(c.Precision)
	if s.onlyViewers() {
		precision = timer.Eco // its own bucket has nothing to space
	}
	o := &pipeline.Options{
		Precision: precision, Priority: c.Priority.level(), InputCanWait: in.ByteStream, OutlivesOutputs: c.Unattended && !s.Whole(),
		Ingress: ingress.Options{Mode: s.mode, Rate: s.bitrate, Latency: c.Latency, KeepsCarrier: c.OnIdle == KeepCarrier},
		Shape: shape.Options{
			Mode: s.mode, Rate: s.bitrate, KeepsSourceRate: c.Rate == SourceRate, Buffer: c.Buffer,
			Tolerance: precision.Tolerance(s.bitrate), KeepsCarrier: c.OnIdle == KeepCarrier,
			PacketOptions: shape.PacketOptions{
				Burst: c.Burst.At(s.bitrate.Rate()), Urgent: c.Urgent, UrgentAudio: in.Tracks > 1,
				Pads: c.Fill && s.mode == stats.Packets && !s.onlyViewers(),
			},
			TSOptions: shape.TSOptions{
				Source: cbr.Network, Latency: c.Latency, MaxLatency: cmp.Or(c.MaxLatency, usualMaxLatency),
				Software: c.Decoder == SoftwareDecoder, PerDatagram: s.perDatagram, Monitored: !virtual,
			},
		},
	}
	if in.ByteStream {
		o.Ingress.Mode, o.Shape.Source = stats.Packets, cbr.Pipe
		if in.Rereadable || virtual {
			o.Shape.Source = cbr.File
		}
	}
	o.AlwaysConstant = (s.mode == stats.TS || o.Shape.Pads || in.ByteStream) && c.Rate != SourceRate
	return o
}

// Tuning returns the settings that the stream's input and outputs take on in place.
func (s *Settings) Tuning() transport.Tuning {
	c := &s.Config
	return transport.Tuning{
		Rate: s.bitrate, Buffer: c.Buffer.At(s.bitrate.Rate()), Precision: timer.Precision(c.Precision), Priority: c.Priority.level(),
		Fill: c.Fill, MaxViewers: c.MaxViewers, NeedsKeyFrames: !s.onlyViewers(), Opaque: s.mode == stats.Packets,
		Origin: s.Input.Origin, InRTP: s.Input.RTP,
	}
}

// Env returns the part of what a protocol needs that follows from the settings.
func (s *Settings) Env() transport.Env {
	return transport.Env{Tuning: s.Tuning(), Force: s.Config.Force, Unattended: s.Config.Unattended, Virtual: s.Virtual(), Whole: s.Whole(), Input: s.Input}
}

// Reserves returns the rate, with IP and UDP headers, that the stream takes of a link while it is constant. That is
// certain if it always is, and otherwise so only if its input turns out to be a transport stream. At [SourceRate] it is a guess.
func (s *Settings) Reserves() (rate pacer.Bitrate, certain bool) {
	if s.bitrate == 0 {
		return 0, false // the rate is at fault
	}
	o := s.Pipeline(false)
	if o.Shape.Mode == stats.Packets && !o.Shape.Pads {
		return 0, false
	}
	for i := range s.Outputs {
		rate += pipeline.Reservation(&o.Shape, s.bitrate, &s.Outputs[i])
	}
	return rate, o.AlwaysConstant
}

// CheckLink returns an error unless rate is 0, for no link, or within the limits of a link's.
func CheckLink(rate pacer.Bitrate) error {
	if rate != 0 && (rate < MinRate || rate > 10*MaxRate) {
		return fmt.Errorf("%v is out of range: choose from %v to %v bits a second", rate, MinRate, 10*MaxRate)
	}
	return nil
}
