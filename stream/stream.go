// Package stream relays media at a constant rate: an input, a shaper, and
// outputs. An [Engine] runs any number of streams on a pacing thread, or a few.
package stream

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"evenflow/internal/media"
	"evenflow/pacer"
)

// A driver owns a flow and runs it: in real time, or on a virtual clock.
type driver interface {
	start() error
	// wait returns once the flow has finished or ctx is done, and it has stopped running.
	wait(ctx context.Context)
	// do runs f while the flow is between two steps.
	do(f func(now pacer.Time))
	// drain ends the input.
	drain()
	// report adds the driver's part to stats. Call it from do.
	report(stats *Stats)
	// close closes the input.
	close()
}

// Stream is a running relay. Its methods are safe for concurrent use.
type Stream struct {
	engine    *Engine
	driver    driver
	flow      *flow // touched only through the driver
	started   pacer.Time
	keyFrames func() // asks the input for one

	file           *inputFile // if that is the input
	inputInterface int
	virtual        bool // it runs at full speed
	whole          bool // its outputs are kept only if all goes well
	converts       bool // and its input is a transport stream

	stop context.CancelFunc
	done chan struct{}
	err  error

	changing sync.Mutex // held through a change, and through the end
	ended    bool

	mu      sync.Mutex
	setup   *setup
	outputs outputSet
	formats []media.Format
	fault   error
	gaps    gapHistory
	final   *Stats
}

// run waits for the stream's end, and releases all that it holds.
func (s *Stream) run(ctx context.Context) {
	defer close(s.done)
	s.driver.wait(ctx)
	s.changing.Lock()
	defer s.changing.Unlock()
	final := s.Stats()
	s.mu.Lock()
	s.ended, s.final = true, &final
	s.mu.Unlock()

	if err := cmp.Or(s.flow.inputErr, s.flow.shaper.err()); err != nil {
		s.err = s.setup.inputFault(err)
	}
	switch {
	case s.converts:
		s.err = refusal(ctx, *s.setup, s.file, &final, s.err)
	case s.err != nil:
	case final.TS.Variable:
		s.err = ErrVariable
	default:
		s.err = Damage(&Stats{}, &final)
	}
	s.driver.close()
	s.err = errors.Join(s.err, s.outputs.close(ctx.Err() == nil && (s.err == nil || !s.whole)))
}

func (s *Stream) noteFault(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = err
}

// Drain stops taking input. The stream ends when what is queued has left at the
// rate. Of a file or pipe that was read ahead, that is about a second.
func (s *Stream) Drain() { s.driver.drain() }

// Stop ends the stream at once, leaving what is queued unsent, and waits for that.
func (s *Stream) Stop() {
	s.stop()
	<-s.done
}

// Done is closed once the stream has ended and its sockets and files are closed.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Wait waits for the stream to end, and returns what went wrong with it, such as a [*RateError].
func (s *Stream) Wait() error {
	<-s.done
	return s.err
}

// Notices returns what the user should know of how the stream was set up.
func (s *Stream) Notices() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.setup.notices
}

// Stats returns the stream's state now or, after its end, then.
func (s *Stream) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.final != nil {
		return *s.final
	}
	stats := Stats{Fault: s.fault, Outputs: make([]OutputStats, 0, len(s.setup.outputs)*media.Tracks)}
	s.driver.do(func(now pacer.Time) {
		stats.Uptime = now.Sub(s.started)
		s.flow.report(now, &stats)
		s.driver.report(&stats)
		s.flow.spacing.Errors, s.gaps.spare = s.gaps.spare, s.flow.spacing.Errors
	})
	s.gaps.absorb(&stats)
	return stats
}
