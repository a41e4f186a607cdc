package stream

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"evenflow/internal/udp"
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
	input    udp.Address
	outputs  []udp.Address
	capacity pacer.Size
	burst    pacer.Size

	notices []string
	faults  []error
}

// Check returns every fault in c, each a [*ConfigError], joined. It opens no socket.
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
	return s, errors.Join(s.faults...)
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
	if s.Rate < MinRate || s.Rate > MaxRate {
		s.faultf("rate", "%v is out of range: choose from %v to %v bits a second", s.Rate, MinRate, MaxRate)
		return
	}
	rate := s.Rate.Rate()
	s.capacity, s.burst = s.Buffer.At(rate), s.Burst.At(rate)
	if s.capacity < MinBuffer {
		s.faultf("buffer", "%v holds %d bytes at %v, too little for a packet: give it at least %dB, or leave it at 1s",
			s.Buffer, s.capacity, s.Rate, MinBuffer)
	}
	s.checkDepth("buffer", s.Buffer)
	s.checkDepth("burst", s.Burst)
}

func (s *setup) checkDepth(key string, d pacer.Depth) {
	rate := s.Rate.Rate()
	if size := d.At(rate); size < 0 || size > MaxBuffer || rate.TimeFor(size) > MaxBufferTime {
		s.faultf(key, "%v is too large at %v: the most is 2GB, and an hour at the rate", d, s.Rate)
	}
}

func (s *setup) checkAddresses() {
	var inputOK bool
	s.input, inputOK = s.parseAddress("input", s.Input)
	if len(s.Outputs) == 0 || len(s.Outputs) > MaxOutputs {
		s.faultf("outputs", "there are %d: give from 1 to %d", len(s.Outputs), MaxOutputs)
		return
	}
	for _, text := range s.Outputs {
		output, ok := s.parseAddress("outputs", text)
		switch {
		case !ok:
		case !output.Host.IsValid() || output.Host.IsUnspecified():
			s.faultf("outputs", "%q names no host to send to: write one, such as 127.0.0.1:%d", text, output.Port)
		case len(output.Sources) > 0:
			s.faultf("outputs", "%q has a source filter, which is for inputs: leave it out", text)
		case inputOK && output.Feeds(s.input):
			s.faultf("outputs", "%q loops back to the input %q: choose another port (rtp:// also uses the port above)", text, s.Input)
		case slices.ContainsFunc(s.outputs, output.SameDestination):
			s.faultf("outputs", "%q is given twice, so every packet would arrive twice: leave one out", text)
		}
		s.outputs = append(s.outputs, output)
	}
}

func (s *setup) parseAddress(key, text string) (udp.Address, bool) {
	a, err := udp.Parse(text)
	if err != nil {
		s.faultf(key, "%q: %w", text, err)
		return a, false
	}
	if len(a.Needless) > 0 {
		s.notef("%q: ignoring %s, which evenflow does not need", text, strings.Join(a.Needless, ", "))
	}
	if a.PacketSize > 0 {
		s.notef("%q: ignoring pkt_size, as datagrams keep their size", text)
	}
	return a, true
}
