// Package trial runs a file through a stream's pipeline on the virtual clock, to see what
// would come of it. That is how a file is refused before any of it is sent, and how plan works.
package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/mpegts"
	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/stats"
	"evenflow/internal/transport"
	"evenflow/pacer"
)

// Observer is given each datagram that would leave, with its time from the start of the input.
type Observer func(at pacer.Time, payload []byte)

// Open opens a stream's input, and returns the settings as they are for what it turned out to be.
func Open(ctx context.Context, s *settings.Settings, env transport.Env) (*transport.Input, *settings.Settings, error) {
	in, err := s.Source.Open(ctx, env)
	if _, hasKey := errors.AsType[*endpoint.SettingError](err); hasKey {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, s.Input.InputError(err)
	}
	found, err := s.With(in.Endpoint, s.Outputs)
	if err != nil {
		in.Close()
		return nil, nil, err
	}
	return in, found, nil
}

// Check returns the settings with all that can be learned without disturbing a running stream. It looks up
// names, and vets an input file. What keeps the stream from starting now is an *endpoint.UnavailableError.
func Check(ctx context.Context, s *settings.Settings) (*settings.Settings, error) {
	probed, err := s.Probe(ctx)
	if err != nil || !probed.Input.Rereadable {
		return probed, err
	}
	in, found, err := Open(ctx, probed, probed.Env())
	if err == nil {
		defer in.Close()
		probed, err = found, Vet(ctx, found, in)
	}
	if _, hasKey := errors.AsType[*endpoint.SettingError](err); err != nil && !hasKey {
		err = &endpoint.SettingError{Key: "input", Err: &endpoint.UnavailableError{Err: err}}
	}
	return probed, err
}

// Run reads an input through once. each may be nil.
func Run(ctx context.Context, s *settings.Settings, in *transport.Input, each Observer) (stats.Stream, error) {
	reader, err := in.NewReader(true)
	if err != nil {
		return stats.Stream{}, in.InputError(err)
	}
	options := s.Pipeline(true)
	options.Shape.Loops = false
	driver := pipeline.NewVirtualDriver()
	_ = driver.Apply(pipeline.Change{ // it has not ended
		Options: options, Inlets: []*pipeline.Inlet{pipeline.NewReaderInlet(in.Endpoint, reader)},
		Outlets: []*pipeline.Outlet{pipeline.NewOutlet(endpoint.Endpoint{}, observer{each: each}, &stats.Output{})},
	})
	err = driver.Wait(ctx)
	return driver.Stats(), cmp.Or(err, ctx.Err())
}

// Vet returns why an input would not play cleanly, if it can be read in advance and would not.
func Vet(ctx context.Context, s *settings.Settings, in *transport.Input) error {
	if !in.Rereadable {
		return nil
	}
	result, err := Run(ctx, s, in, nil)
	return Verdict(ctx, s, in, &result, err)
}

// Verdict returns what went wrong in a run through a whole file, which ended with failure
// or nil. A rate that it names has been tried.
func Verdict(ctx context.Context, s *settings.Settings, in *transport.Input, result *stats.Stream, failure error) (err error) {
	if variable, ok := errors.AsType[*mpegts.VariableError](failure); ok {
		variable.Needed, err = rateThatFits(ctx, s, in, max(variable.Needed, mpegts.MinRate))
		return cmp.Or(err, in.InputError(variable))
	}
	overload := result.Overload()
	if failure != nil || overload == nil {
		return failure
	}
	overload.Refused = true
	estimate := overload.Needed // with room for a replay in real time, whose arrivals wobble
	if in.ByteStream {
		estimate = result.RateNeeded
	}
	overload.Needed, err = rateThatFits(ctx, s, in, max(estimate, overload.Rate+overload.Rate/100))
	return cmp.Or(err, error(overload))
}

// rateThatFits tries an estimate on a file. That is seldom short; where it is, steps of growing size find the rate.
func rateThatFits(ctx context.Context, s *settings.Settings, in *transport.Input, rate pacer.Bitrate) (pacer.Bitrate, error) {
	for step := pacer.Bitrate(1); ; step *= 2 {
		rate = min(rate.RoundUp(), settings.MaxRate)
		at, err := s.AtRate(rate)
		if err != nil {
			return 0, fmt.Errorf("%v is too low for this file, and so is every rate that the other settings allow", s.Config.Rate)
		}
		if tried, err := Run(ctx, at, in, nil); err != nil || tried.Overload() == nil || rate == settings.MaxRate {
			return rate, err
		}
		rate += rate * step / 100
	}
}

// observer is the output of a trial.
type observer struct {
	pipeline.NoPeer
	each Observer
}

func (o observer) Write(now pacer.Time, d *datagram.Datagram) {
	if o.each != nil {
		o.each(now, d.Payload())
	}
}

func (observer) Stage(*datagram.Datagram)          {}
func (observer) State() pipeline.State             { return pipeline.Ready }
func (observer) Collect(pacer.Time, *stats.Output) {}
