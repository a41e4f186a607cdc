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
	"evenflow/internal/mpegts/cbr"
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

	driver := pipeline.NewVirtualDriver()
	_ = driver.Apply(pipeline.Change{ // it has not ended
		Options: s.Pipeline(true), Inlets: []*pipeline.Inlet{pipeline.NewReaderInlet(in.Endpoint, reader)},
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
	if variable, ok := errors.AsType[*cbr.VariableError](failure); ok {
		variable.Needed, err = rateThatFits(ctx, s, in, cbr.MinRate-1, variable.Needed)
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
	overload.Needed, err = rateThatFits(ctx, s, in, overload.Rate, estimate)
	return cmp.Or(err, error(overload))
}

// rateThatFits returns a rate that has been tried on a file and works, and is within a few percent of the lowest that does. It
// starts from an estimate, which is seldom far off, and takes steps of growing size from there. low is known not to work.
func rateThatFits(ctx context.Context, s *settings.Settings, in *transport.Input, low, estimate pacer.Bitrate) (pacer.Bitrate, error) {
	const closePercent = 4
	// A transport stream's trial takes time in proportion to its rate, so the search stops well short of the highest.
	highest := min(100*max(low, estimate), settings.MaxRate)
	high, rate := pacer.Bitrate(0), max(estimate, low+low/100)
	for step := pacer.Bitrate(closePercent); ; step *= 2 {
		rate = min(rate.RoundUp(), highest)
		at, err := s.AtRate(rate)
		if err != nil {
			return 0, fmt.Errorf("%v is too low for this file, and so is every rate that the other settings allow", s.Config.Rate)
		}
		tried, err := Run(ctx, at, in, nil)
		switch {
		case err != nil:
			return 0, err
		case tried.Overload() == nil:
			high = rate
		case rate == highest:
			return 0, nil
		default:
			low = rate
		}
		if high == 0 {
			rate += rate * min(step, 100) / 100
			continue
		}
		rate = max(high*100/(100+min(step, 100)), (low+high)/2)
		if high*100 <= low*(100+closePercent+1) || rate.RoundUp() >= high {
			return high, nil
		}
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
