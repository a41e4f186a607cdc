package stream

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/media"
	"evenflow/internal/mpegts"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/pacer"
	"evenflow/rtp"
)

// The limits of a [Config].
const (
	MinRate    = 8 * pacer.Kbps
	MaxRate    = 10 * pacer.Gbps
	MaxOutputs = 256

	MinBuffer     pacer.Size = 188 // one transport packet
	MaxBuffer     pacer.Size = 2e9 // above the default at MaxRate
	MaxBufferTime            = time.Hour

	MinLatency = 10 * time.Millisecond
	MaxLatency = 10 * time.Second
)

// ConfigError is a setting that cannot work.
type ConfigError struct {
	Key string // the setting's name as a config key, such as "rate" or "outputs"
	Err error
}

func (e *ConfigError) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// setup is a Config that has been checked, with its addresses and sizes worked out.
type setup struct {
	Config
	input                   endpoint
	outputs                 []endpoint
	mode                    Mode          // Auto only if the input may be either
	bitrate                 pacer.Bitrate // to size things by, even for SourceRate
	capacity                pacer.Size
	burst                   pacer.Size
	storage                 pacer.Size // the capacity, or a larger one that may still be in use
	hadUrgent               bool
	priority                pacer.Priority
	listens                 []socket.Address // for each track
	formats                 []media.Format   // if the input is described
	publishToken, viewToken string
	packets                 int // of a transport stream, in a datagram

	filter    capture.Filter
	recording recording

	notices []string
	faults  []error
}

// Check returns every fault in c, each a [*ConfigError], joined; or else
// notes on what it ignores, and on what is missing from this machine now. It reads
// the small files that c names, but opens no socket, input or output.
func (c Config) Check() (notes []string, err error) {
	s, err := c.setUp()
	if err != nil {
		return nil, err
	}
	for _, e := range append([]endpoint{s.input}, s.outputs...) {
		if _, err := e.address.InterfaceIndex(); err != nil {
			s.notef("%q: %v", e.text, err)
		}
		if _, err := os.Stat(filepath.Dir(e.text)); err != nil && e.kind == file {
			s.notef("%q: its folder is missing", e.text)
		}
	}
	if _, err := os.Stat(s.Input); err != nil && s.input.kind == file {
		s.notef("%q: %v", s.Input, errors.Unwrap(err))
	}
	return s.notices, nil
}

func (c Config) setUp() (*setup, error) {
	s := &setup{Config: c}
	s.checkAddresses()
	s.checkRate()
	s.fault("mode", s.Mode.UnmarshalText([]byte(c.Mode)))
	s.fault("precision", s.Precision.UnmarshalText([]byte(c.Precision)))
	s.fault("on_idle", s.OnIdle.UnmarshalText([]byte(c.OnIdle)))
	s.fault("priority", s.Priority.UnmarshalText([]byte(c.Priority)))
	s.priority, s.storage = s.Priority.level(), s.capacity
	s.checkWebRTC()
	s.checkMode()
	s.checkSDPOut()
	return s, errors.Join(s.faults...)
}

// tracks returns how many RTP flows the stream has.
func (s *setup) tracks() int {
	if s.input.kind == whip {
		return media.Tracks
	}
	return max(len(s.listens), 1)
}

func (s *setup) onlyViewers() bool {
	return !slices.ContainsFunc(s.outputs, func(e endpoint) bool { return e.kind != whep })
}

// precision is that of the stream's own bucket, which has nothing to space if there are only viewers.
func (s *setup) precision() timer.Precision {
	if s.onlyViewers() {
		return timer.Eco
	}
	return timer.Precision(s.Precision)
}

func (s *setup) tolerance() time.Duration {
	return s.precision().Tolerance(s.bitrate)
}

func (s *setup) fault(key string, err error) {
	if err != nil {
		s.faults = append(s.faults, &ConfigError{key, err})
	}
}

func (s *setup) faultf(key, format string, args ...any) { s.fault(key, fmt.Errorf(format, args...)) }

func (s *setup) notef(format string, args ...any) {
	s.notices = append(s.notices, fmt.Sprintf(format, args...))
}

func (s *setup) checkRate() {
	if s.bitrate = pacer.Bitrate(s.Rate); s.Rate == SourceRate {
		s.bitrate = mpegts.SourceRateGuess
	}
	if s.bitrate < MinRate || s.bitrate > MaxRate {
		s.faultf("rate", "%v is out of range: choose from %v to %v bits a second", s.Rate, MinRate, MaxRate)
		return
	}
	rate := s.bitrate.Rate()
	s.capacity, s.burst = s.Buffer.At(rate), s.Burst.At(rate)
	if s.capacity < MinBuffer {
		s.faultf("buffer", "%v holds %d bytes at %v, too little for a packet: give it at least %dB, or leave it at 1s",
			s.Buffer, s.capacity, s.Rate, MinBuffer)
	}
	s.checkDepth("buffer", s.Buffer)
	s.checkDepth("burst", s.Burst)
}

func (s *setup) checkDepth(key string, d pacer.Depth) {
	rate := s.bitrate.Rate()
	if size := d.At(rate); size < 0 || size > MaxBuffer || rate.TimeFor(size) > MaxBufferTime {
		s.faultf(key, "%v is too large at %v: the most is 2GB, and an hour at the rate", d, s.Rate)
	}
}

// checkMode settles the mode where only one makes sense, and checks the settings that depend on it.
func (s *setup) checkMode() {
	writesFile := slices.ContainsFunc(s.outputs, func(e endpoint) bool { return e.kind == standard || e.kind == file && !e.isCapture() })
	// These carry RTP that is no transport stream.
	described := s.input.kind == whip || len(s.formats) > 0 && s.formats[0].PayloadType != rtp.PayloadTypeTS && s.formats[0].Codec != "MP2T"
	switch s.mode = s.Mode; {
	case described && (s.mode == TS || s.Rate == SourceRate || writesFile):
		s.faultf("input", "%q is RTP and no transport stream: send it to rtp://, whep:// or a .pcap file, at a rate in bits a second", s.Input)
	case s.Fill && (s.mode == TS || s.Rate == SourceRate) && !s.hasViewers():
		s.faultf("fill", "%q: %w", s.Input, errFillOnTS)
	case s.mode != Auto:
	case described || s.Fill && !s.hasViewers():
		s.mode = Packets
	case s.Rate == SourceRate || writesFile:
		s.mode = TS
	}
	if s.Rate == SourceRate && s.mode == Packets {
		s.faultf("rate", "'source' reads the rate from a transport stream's PCRs, which packets mode does not look at: leave out the mode, or give a rate")
	}
	if s.Rate == SourceRate && s.OnIdle == KeepCarrier {
		s.faultf("on_idle", "'fill' adds packets, and rate 'source' changes nothing: leave out one of them")
	}
	if s.mode == TS && s.bitrate >= MinRate && s.bitrate < mpegts.MinRate {
		s.faultRateForTS()
	}
	if s.Latency < MinLatency || s.Latency > MaxLatency {
		s.faultf("latency", "%v is out of range: choose from %v to %v", s.Latency, MinLatency, MaxLatency)
	} else if s.bitrate > 0 && s.mode != Packets && s.bitrate.Rate().SizeIn(s.Latency) > MaxBuffer/2 {
		s.faultf("latency", "%v is over 1GB at %v: choose less", s.Latency, s.Rate)
	}
	if s.Loop && s.input.kind != file && s.input.kind != standard {
		s.faultf("loop", "only a file can be repeated, and the input is %q: leave it out", s.Input)
	}
	if s.mode == TS && s.burst > 0 {
		s.notef("ignoring burst, as a transport stream is sent at a constant rate")
	}
	if s.mode == Packets && s.OnIdle == KeepCarrier && !s.Fill {
		s.notef("ignoring on-idle, as there is no filler to send without fill")
	}
	s.checkPacketSize()
}

func (s *setup) faultRateForTS() {
	s.faultf("rate", "%v leaves no room beside a transport stream's PCRs: choose at least %v", s.Rate, mpegts.MinRate)
}

func (s *setup) checkPacketSize() {
	for _, o := range s.outputs {
		switch size := o.address.PacketSize; {
		case size == 0:
		case s.mode == Packets:
			s.notef("%q: ignoring pkt_size, as datagrams keep their size in packets mode", o.text)
		case size < mpegts.PacketSize:
			s.faultf("outputs", "%q: pkt_size is under one transport packet: choose a multiple of 188, such as 1316", o.text)
		case s.packets != 0 && s.packets != size/mpegts.PacketSize:
			s.faultf("outputs", "%q: a stream's outputs all get the same datagrams: give them one pkt_size", o.text)
		default:
			s.packets = size / mpegts.PacketSize
		}
	}
	if s.packets == 0 {
		s.packets = 7 // the most that fit in an Ethernet frame
	}
}
