package stream

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"evenflow/internal/endpoint"
	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/supervise"
	"evenflow/internal/trial"
)

// ErrNeedsRestart is a change that a running stream cannot make.
var ErrNeedsRestart = errors.New("that change needs the stream to be restarted")

// Update gives a running stream another config, and keeps what is queued. An input or output that has
// not changed stays open. A new one is opened, and a new file read through, while the old is still on air,
// unless the two cannot be open at once. After an error the stream goes on as it was.
//
// The error is [ErrNeedsRestart] if the stream has been told to drain, or if it runs at full speed or would.
func (s *Stream) Update(ctx context.Context, c Config) error {
	next, err := settings.New(c)
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	old := s.settings
	if reflect.DeepEqual(next.Config, old.Config) && reflect.DeepEqual(next.Source, old.Source) && reflect.DeepEqual(next.Destinations, old.Destinations) {
		return nil
	}
	if err = s.apply(ctx, next); err != nil && s.running.Err() != nil || errors.Is(err, pipeline.ErrEnded) {
		return ErrNeedsRestart
	}
	return err
}

// apply brings the stream to the given settings, from others or from nothing. Starting
// and updating are this one function, so that they cannot come to different results.
func (s *Stream) apply(ctx context.Context, next *settings.Settings) (err error) {
	if s.running.Err() != nil {
		return pipeline.ErrEnded
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()

	in, next, err := s.prepareInput(ctx, next)
	if err != nil {
		return err
	}
	s.outputs.Release(next.Destinations, func(old *endpoint.Endpoint) bool { return clashes(old, next.Endpoints()) })
	releasedInput := s.input != nil && in != s.input && clashes(&s.input.Endpoint, next.Outputs) && s.releaseInput()
	pending, err := s.outputs.Open(ctx, next.Destinations, s.env(next, in))
	// A live input is opened last, so that nothing piles up in it while an output is slow to open.
	if wanted := next; err == nil && in == nil {
		in, next, err = s.openInput(ctx, wanted)
		// The old input goes first only once that is known to be all that stands in the way.
		if s.input != nil && !releasedInput && s.input.Explains(err) && s.releaseInput() {
			releasedInput = true
			in, next, err = s.openInput(ctx, wanted)
		}
	}
	if err == nil {
		err = s.commit(pending, in, next)
	}
	if err == nil {
		return nil
	}
	if in != nil && in != s.input {
		in.close()
	}
	s.outputs.Abort(pending)
	if releasedInput {
		s.restoreInput()
	}
	return err
}

// prepareInput returns the input if it is the running one, or a file that it has opened. It refuses a file that would not play cleanly.
func (s *Stream) prepareInput(ctx context.Context, next *settings.Settings) (in *input, found *settings.Settings, err error) {
	starting := s.input == nil
	switch {
	case !starting && reflect.DeepEqual(s.input.source, next.Source):
		in = s.input
		found, err = next.With(in.Endpoint, next.Outputs)
	case !starting && next.Input.Stored && next.Input.ClashWith(&s.input.Claims) != endpoint.NoClash:
		return nil, nil, ErrNeedsRestart
	case next.Input.Stored:
		in, found, err = s.openInput(ctx, next)
	case !starting && s.settings.Virtual():
		return nil, nil, ErrNeedsRestart
	default:
		return nil, next, nil
	}
	if err != nil {
		return nil, nil, err
	}
	// A conversion that is starting is its own trial.
	if vetted := in == s.input && reflect.DeepEqual(found.Pipeline(true).Shape, s.settings.Pipeline(true).Shape); !vetted && (!starting || !found.Virtual()) {
		err = trial.Vet(ctx, found, in.Input)
	}
	if err == nil && !starting && (found.Virtual() || s.settings.Virtual()) {
		err = ErrNeedsRestart
	}
	if err != nil && in != s.input {
		in.close()
	}
	return in, found, err
}

func clashes(old *endpoint.Endpoint, next []endpoint.Endpoint) bool {
	return slices.ContainsFunc(next, func(e endpoint.Endpoint) bool { return e.ClashWith(&old.Claims) != endpoint.NoClash })
}

// releaseInput takes what has reached the input, closes it, and reports whether it did.
func (s *Stream) releaseInput() bool {
	if s.driver.Apply(pipeline.Change{Inlets: []*pipeline.Inlet{}}) != nil {
		return false // the stream is ending, and commit says so
	}
	s.input.close()
	return true
}

func (s *Stream) commit(pending *supervise.Pending, in *input, next *settings.Settings) error {
	change := pipeline.Change{Options: next.Pipeline(next.Virtual())}
	if in != s.input {
		change.Inlets = []*pipeline.Inlet{in.inlet}
	}
	driver := s.driver
	if driver == nil {
		driver = s.engine.newDriver(next)
	}
	if err := s.outputs.Commit(pending, s.env(next, in), driver, change); err != nil {
		if s.driver == nil {
			driver.Discard()
		}
		return err
	}
	if s.driver == nil {
		s.driver = driver
	}
	s.putOnAir(in, next)
	return nil
}

// restoreInput opens again the input that was closed for a change that then failed.
func (s *Stream) restoreInput() {
	in, found, err := s.openInput(s.running, s.settings)
	if err != nil {
		s.fail(err)
		return
	}
	if err := s.driver.Apply(pipeline.Change{Options: found.Pipeline(false), Inlets: []*pipeline.Inlet{in.inlet}}); err != nil {
		in.close()
		return
	}
	s.putOnAir(in, found)
}
