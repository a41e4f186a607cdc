package stream

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/mpegts"
	"evenflow/internal/timer"
	"evenflow/pacer"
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
	input    endpoint
	outputs  []endpoint
	mode     Mode          // Auto only if the input may be either
	bitrate  pacer.Bitrate // to size things by, even for SourceRate
	capacity pacer.Size
	burst    pacer.Size
	packets  int // of a transport stream, in a datagram

	filter    capture.Filter
	recording recording

	notices []string
	faults  []error
}

// Check returns every fault in c, each a [*ConfigError], joined. It opens no socket or file.
func (c Config) Check() error {
	_, err := c.setUp()
	return err
}

func (c Config) setUp() (*setup, error) {
	s := &setup{Config: c}
	s.checkAddresses()
	s.checkRate()
	s.fault("mode", s.Mode.UnmarshalText([]byte(c.Mode)))
	s.fault("precision", s.Precision.UnmarshalText([]byte(c.Precision)))
	s.fault("on_idle", s.OnIdle.UnmarshalText([]byte(c.OnIdle)))
	s.checkMode()
	return s, errors.Join(s.faults...)
}

func (s *setup) tolerance() time.Duration {
	return timer.Precision(s.Precision).Tolerance(s.bitrate)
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

func (s *setup) checkAddresses() {
	var inputOK bool
	s.input, inputOK = s.parse("input", s.Input)
	s.checkInputOptions()
	if len(s.Outputs) == 0 || len(s.Outputs) > MaxOutputs {
		s.faultf("outputs", "there are %d: give from 1 to %d", len(s.Outputs), MaxOutputs)
		return
	}
	for _, text := range s.Outputs {
		output, ok := s.parse("outputs", text)
		switch to := output.address; {
		case !ok:
			continue
		case slices.ContainsFunc(s.outputs, output.sameAs):
			s.faultf("outputs", "%q is given twice, or shares a port with another (rtp:// also uses the port above): leave one out", text)
		case output.kind != network:
		case !to.Host.IsValid() || to.Host.IsUnspecified():
			s.faultf("outputs", "%q names no host to send to: write one, such as 127.0.0.1:%d", text, to.Port)
		case len(to.Sources) > 0:
			s.faultf("outputs", "%q has a source filter, which is for inputs: leave it out", text)
		case inputOK && s.input.kind == network && to.Feeds(s.input.address):
			s.faultf("outputs", "%q loops back to the input %q: choose another port (rtp:// also uses the port above)", text, s.Input)
		}
		s.outputs = append(s.outputs, output)
	}
}

func (s *setup) checkInputOptions() {
	a := s.input.address
	for _, name := range a.Options {
		unicast := a.Host.IsValid() && !a.Host.IsUnspecified() && !a.Host.IsMulticast()
		if name == "pkt_size" || name == "ttl" || name == "dscp" || name == "localaddr" && unicast {
			s.notef("%q: ignoring %s, which means nothing on this input", s.Input, name)
		}
	}
	var err error
	if s.filter, err = capture.ParseFilter(s.Flow); err == nil && s.Flow != "" && s.input.kind == network {
		err = errors.New("it chooses among the flows of a capture file: leave it out")
	}
	s.fault("flow", err)
	s.recording.inRTP = a.RTP
}

func (s *setup) parse(key, text string) (endpoint, bool) {
	e, err := parseEndpoint(text)
	if err != nil {
		s.faultf(key, "%q: %w", text, err)
	} else if len(e.address.Needless) > 0 {
		s.notef("%q: ignoring %s, which evenflow does not need", text, strings.Join(e.address.Needless, ", "))
	}
	return e, err == nil
}

// checkMode settles the mode where only one makes sense, and checks the settings that depend on it.
func (s *setup) checkMode() {
	writesFile := slices.ContainsFunc(s.outputs, func(e endpoint) bool { return e.kind != network && !e.isCapture() })
	if s.mode = s.Mode; s.mode == Auto && (s.Rate == SourceRate || writesFile) {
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
	if s.Loop && s.input.kind == network {
		s.faultf("loop", "only a file can be repeated, and the input is %q: leave it out", s.Input)
	}
	if s.mode == TS && s.burst > 0 {
		s.notef("ignoring burst, as a transport stream is sent at a constant rate")
	}
	if s.mode == Packets && s.OnIdle == KeepCarrier {
		s.notef("ignoring on-idle, as packets mode has no filler to send")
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
