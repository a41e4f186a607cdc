// Package stream relays media at a constant rate: an input, a shaper, and
// outputs. An [Engine] runs any number of streams on a pacing thread, or a few.
package stream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/supervise"
	"evenflow/internal/trial"
)

// Stream is a running relay. Its methods are safe for concurrent use.
type Stream struct {
	engine         *Engine
	driver         pipeline.Driver
	outputs        supervise.Outputs
	keyFrameWanted atomic.Bool

	running context.Context
	stop    context.CancelFunc
	done    chan struct{}
	err     error

	changing sync.Mutex // held through a change, and through the end

	mu       sync.Mutex // for these, which are set only with changing held too
	settings *settings.Settings
	input    *input
	final    *Stats
	failure  error // why we ended the input, if we did
}

// run waits for the stream's end, and releases all that it holds.
func (s *Stream) run() {
	defer close(s.done)
	err := s.driver.Wait(s.running)
	stopped := s.running.Err() != nil
	s.stop() // which ends a change that is under way
	s.changing.Lock()
	defer s.changing.Unlock()

	s.mu.Lock()
	final := s.snapshot()
	s.final, err = &final, cmp.Or(err, s.failure)
	s.mu.Unlock()
	whole := s.settings.Whole()
	if whole && !stopped {
		err = trial.Verdict(s.engine.closing, s.settings, s.input.Input, &final, err)
	}
	s.input.close()
	closeErr := s.outputs.Close(!stopped && (err == nil || !whole))

	last := final
	last.Outputs = s.driver.Outputs()
	if err == nil {
		err = last.Damage()
	}
	err = errors.Join(err, closeErr)
	last.Played = s.input.Once && (err == nil || !whole && last.Sent.Datagrams > 0)
	if s.err = err; s.input.Damage != nil {
		s.err = errors.Join(err, s.input.InputError(s.input.Damage))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.final = &last
}

// fail drains the stream, which then ends with err.
func (s *Stream) fail(err error) {
	s.mu.Lock()
	s.failure = cmp.Or(s.failure, err)
	s.mu.Unlock()
	s.Drain()
}

// Drain stops taking input. The stream ends when what is queued has left at the
// rate. Of a file or pipe that was read ahead, that is about a second.
func (s *Stream) Drain() { s.driver.Drain() }

// Stop ends the stream at once, leaving what is queued unsent, and waits for that.
func (s *Stream) Stop() {
	s.stop()
	<-s.done
}

// Done is closed once the stream has ended and its sockets and files are closed.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Wait waits for the stream to end. It returns why it failed, or else all that it
// lost or harmed on the way, such as a [*RateError].
func (s *Stream) Wait() error {
	<-s.done
	return s.err
}

// Notices returns what the user should know of how the stream is set up.
func (s *Stream) Notices() []string {
	outputs := s.outputs.Notes()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.settings.Notes, s.input.notes, outputs)
}

// Stats returns the stream's state now or, after its end, then.
func (s *Stream) Stats() Stats {
	fault := s.outputs.Fault()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.final != nil {
		return *s.final
	}
	stats := s.snapshot()
	stats.Fault = fault
	return stats
}

// snapshot returns the pipeline's state, with what the input knows besides. It needs mu held.
func (s *Stream) snapshot() Stats {
	stats := s.driver.Stats()
	if in := s.input; in.Report != nil && len(stats.Inputs) > 0 {
		in.Report(&stats.Inputs[0])
	}
	return stats
}
