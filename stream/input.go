package stream

import (
	"context"
	"slices"
	"sync"

	"evenflow/internal/media"
	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/supervise"
	"evenflow/internal/transport"
	"evenflow/internal/trial"
)

// input is a stream's open input.
type input struct {
	*transport.Input
	source transport.Source
	inlet  *pipeline.Inlet
	notes  []string
	close  func()
	closed context.Context

	mu        sync.Mutex
	announced []media.Format // what its sender last said that it carries
	onAir     bool
}

// env returns what a protocol needs to open an input or an output of this stream.
func (s *Stream) env(checked *settings.Settings, in *input) transport.Env {
	env := checked.Env()
	env.Hub, env.KeyFrameWanted = s.engine.browsers, &s.keyFrameWanted
	if in != nil {
		env.InputFile = in.File
	}
	return env
}

// openInput opens an input, and returns the settings as they are for what it turned out to be.
func (s *Stream) openInput(ctx context.Context, checked *settings.Settings) (*input, *settings.Settings, error) {
	in, env := &input{source: checked.Source}, s.env(checked, nil)
	env.Describe = func(formats []media.Format) {
		in.mu.Lock()
		defer in.mu.Unlock()
		if in.announced = formats; in.onAir {
			s.outputs.Describe(formats)
		}
	}
	opened, found, err := trial.Open(ctx, checked, env)
	if err != nil {
		return nil, nil, err
	}
	in.Input = opened
	if in.inlet, err = newInlet(opened); err == nil && opened.Check != nil && found.Config.Unattended {
		err = opened.Check()
	}
	if err != nil {
		opened.Close()
		return nil, nil, opened.InputError(err)
	}
	closed, cancel := context.WithCancel(context.Background())
	in.closed, in.close = closed, sync.OnceFunc(func() {
		cancel()
		in.inlet.Close()
		opened.Close()
	})
	return in, found, nil
}

func newInlet(in *transport.Input) (*pipeline.Inlet, error) {
	if in.Polled != nil {
		return pipeline.NewInlet(in.Endpoint, in.Polled), nil
	}
	reader, err := in.NewReader(false)
	return pipeline.NewReaderInlet(in.Endpoint, reader), err
}

// putOnAir finishes a change, once the pipeline has the input and the settings.
func (s *Stream) putOnAir(in *input, next *settings.Settings) {
	var notes []string
	if in.Tune != nil {
		notes = in.Tune(next.Tuning())
	}
	s.mu.Lock()
	old := s.input
	s.input, s.settings, in.notes = in, next, notes
	s.mu.Unlock()
	if old != in {
		if old != nil {
			old.close()
		}
		if in.Check != nil && next.Config.Unattended {
			go s.watch(in)
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	formats := in.announced
	if in.onAir = true; formats == nil {
		formats = next.Formats()
	}
	if !slices.Equal(formats, s.outputs.Formats()) {
		s.outputs.Describe(formats)
	}
}

// watch ends the stream if its input stops working, so that it is started anew.
func (s *Stream) watch(in *input) {
	if err := supervise.Watch(in.closed, in.Check); err != nil {
		s.fail(in.InputError(err))
	}
}
