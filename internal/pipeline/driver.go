package pipeline

import (
	"context"
	"errors"

	"evenflow/internal/stats"
	"evenflow/pacer"
)

// ErrEnded is the answer to a change that comes after a pipeline was told to drain, or has finished.
var ErrEnded = errors.New("the stream has ended")

// A Driver owns a pipeline and runs it: in real time, or on a virtual clock. It is safe for concurrent use.
type Driver interface {
	// Apply makes a change between two sends. The first must set everything.
	Apply(c Change) error
	// Wait returns once the pipeline has finished or ctx is done, and has stopped running.
	// The error is why its input failed, if it did.
	Wait(ctx context.Context) error
	// Discard takes the place of Wait if the first change failed.
	Discard()
	// Drain ends the input. The pipeline finishes once it has sent what is queued.
	Drain()
	// Stats returns the pipeline's state. Once its inputs are closed, only Outputs may be called.
	Stats() stats.Stream
	// Outputs returns the outputs' part of that.
	Outputs() []stats.Output
}

func (p *Pipeline) outputStats(now pacer.Time) (all []stats.Output) {
	for _, o := range p.outlets {
		all = append(all, o.report(now))
	}
	return all
}
