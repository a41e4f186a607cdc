// Package settings checks a stream's config, and works out what follows from it.
package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"evenflow/internal/endpoint"
	"evenflow/internal/mpegts"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
	"evenflow/internal/transport"
	"evenflow/pacer"
)

// The limits of a [Config].
const (
	MinRate    = 8 * pacer.Kbps
	MaxRate    = stats.MaxRate
	MaxOutputs = 256

	MinBuffer     pacer.Size = mpegts.PacketSize
	MaxBuffer                = shape.MaxBuffer
	MaxBufferTime            = time.Hour

	MinLatency = 10 * time.Millisecond
	MaxLatency = 10 * time.Second
	// LongestMaxLatency is the limit of Config.MaxLatency.
	LongestMaxLatency = time.Minute

	MostViewers = 10_000
)

// Settings is a Config that has been checked, with its addresses parsed. It never changes:
// when more is known of the endpoints, [Settings.With] gives another.
type Settings struct {
	Config Config
	// Source is nil, and Destinations lacks one, if that address could not be parsed.
	Source       transport.Source
	Destinations []transport.Destination
	// Input and Outputs describe those, as far as is known.
	Input   endpoint.Endpoint
	Outputs []endpoint.Endpoint
	// Notes are what the user should know, such as settings that are ignored.
	Notes []string

	mode        stats.Mode    // Auto only if the input may be either
	bitrate     pacer.Bitrate // to size things by, even for SourceRate
	perDatagram int           // packets of a transport stream
}

// checker fills in a Settings, and gathers every fault on the way.
type checker struct {
	*Settings
	faults []error
}

// New checks a config. It reads the small files that c names, but looks up no name and opens no input or
// output. The error joins every fault, each an *endpoint.SettingError. Even then the result describes what it can.
func New(c Config) (*Settings, error) {
	k := checker{Settings: &Settings{Config: c}}
	k.fault("mode", k.Config.Mode.UnmarshalText([]byte(c.Mode)))
	k.fault("decoder", k.Config.Decoder.UnmarshalText([]byte(cmp.Or(c.Decoder, HardwareDecoder))))
	k.fault("precision", k.Config.Precision.UnmarshalText([]byte(c.Precision)))
	k.fault("on_idle", k.Config.OnIdle.UnmarshalText([]byte(c.OnIdle)))
	k.fault("priority", k.Config.Priority.UnmarshalText([]byte(c.Priority)))
	k.fault("codec", k.Config.Codec.UnmarshalText([]byte(c.Codec)))
	k.parseEndpoints()
	return k.check()
}

// With returns the settings again, checked against what has been learned by probing or opening the input and the outputs.
func (s *Settings) With(input endpoint.Endpoint, outputs []endpoint.Endpoint) (*Settings, error) {
	k := checker{Settings: &Settings{Config: s.Config, Source: s.Source, Destinations: s.Destinations, Input: input, Outputs: outputs}}
	return k.check()
}

// AtRate returns the settings as they would be at another rate.
func (s *Settings) AtRate(rate pacer.Bitrate) (*Settings, error) {
	other := *s
	other.Config.Rate = Rate(rate)
	return other.With(s.Input, s.Outputs)
}

// Probe is With for what this machine can tell now without opening anything: it looks up names, and looks for files.
func (s *Settings) Probe(ctx context.Context) (*Settings, error) {
	var k checker
	probe := func(key string, a transport.Address) endpoint.Endpoint {
		e, err := a.Probe(ctx)
		if err != nil {
			e = a.Describe()
			k.faultf(key, "%q: %w", e.Name, &endpoint.UnavailableError{Err: err})
		}
		return e
	}
	input, outputs := probe("input", s.Source), []endpoint.Endpoint{}
	for _, d := range s.Destinations {
		outputs = append(outputs, probe("outputs", d))
	}
	probed, err := s.With(input, outputs)
	return probed, errors.Join(append(k.faults, err)...)
}

// Check returns every fault in c, each a ConfigError, joined; or else notes on what it ignores, and on what is missing
// from this machine now. It looks up host names and reads the small files that c names, but opens no input or output.
func (c Config) Check() (notes []string, err error) {
	s, err := New(c)
	if err == nil {
		s, err = s.Probe(context.Background())
	}
	if err != nil {
		return nil, err
	}
	return s.Notes, nil
}

func (k *checker) check() (*Settings, error) {
	for _, e := range k.Endpoints() {
		for _, note := range e.Notes {
			k.notef("%q: %s", e.Name, note)
		}
	}
	k.checkOutputs()
	k.checkRate()
	k.checkInputOptions()
	k.checkWebRTC()
	k.settleMode()
	k.checkMode()
	k.checkPacketSize()
	k.checkSDPOut()
	return k.Settings, errors.Join(k.faults...)
}

func (k *checker) fault(key string, err error) {
	if err != nil {
		k.faults = append(k.faults, &endpoint.SettingError{Key: key, Err: err})
	}
}

func (k *checker) faultf(key, format string, args ...any) { k.fault(key, fmt.Errorf(format, args...)) }

func (k *checker) notef(format string, args ...any) {
	k.Notes = append(k.Notes, fmt.Sprintf(format, args...))
}

func (s *Settings) anyOutput(is func(endpoint.Endpoint) bool) bool {
	return slices.ContainsFunc(s.Outputs, is)
}

func (s *Settings) hasViewers() bool {
	return s.anyOutput(func(e endpoint.Endpoint) bool { return e.PacesItself })
}

func (s *Settings) onlyViewers() bool {
	return !s.anyOutput(func(e endpoint.Endpoint) bool { return !e.PacesItself })
}
