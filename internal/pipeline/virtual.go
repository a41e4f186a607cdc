package pipeline

import (
	"context"
	"errors"
	"io"
	"math"
	"sync"

	"evenflow/internal/datagram"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

// errInterrupted ends a file's conversion that was told to drain before its end.
var errInterrupted = errors.New("interrupted before the end of the file, so no output was kept")

// virtual drives a pipeline on a virtual clock, as fast as its one input can be read.
type virtual struct {
	mu       sync.Mutex
	pipeline *Pipeline
	now      pacer.Time
}

// NewVirtualDriver returns a driver for a pipeline whose one input is a [Reader]. It starts in Wait.
func NewVirtualDriver() Driver { return &virtual{pipeline: newPipeline()} }

// Apply implements Driver.
func (v *virtual) Apply(c Change) error {
	fresh := v.pipeline.build(c.Options)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.pipeline.finished {
		return ErrEnded
	}
	v.pipeline.apply(v.now, c, fresh)
	return nil
}

// Wait implements Driver.
func (v *virtual) Wait(ctx context.Context) error {
	// A read of stdin cannot be interrupted, so it may be left behind.
	go v.run()
	select {
	case <-v.pipeline.done:
	case <-ctx.Done():
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pipeline.finish()
	return v.pipeline.err()
}

// Discard implements Driver.
func (v *virtual) Discard() {}

func (v *virtual) run() {
	in, buffer := v.pipeline.inlets[0], make([]byte, datagram.MaxSize)
	var d datagram.Datagram
	for more := true; more; {
		var err error
		d, err = in.reader.Read(buffer)
		v.mu.Lock()
		if err != nil {
			v.end(in, err)
		} else {
			v.pour(in, &d)
		}
		more = !v.pipeline.finished
		v.mu.Unlock()
	}
}

// pour moves the clock on until d is due and there is room for all of it.
func (v *virtual) pour(in *Inlet, d *datagram.Datagram) {
	p := v.pipeline
	if d.Format != datagram.TSBytes {
		for p.Due() <= d.Arrived {
			v.step()
		}
		v.now = max(v.now, d.Arrived)
	}
	for p.Due(); !p.finished && !in.pour(v.now, d, math.MaxInt); {
		v.step()
	}
}

// step sends the next datagram, and reports false if none is due.
func (v *virtual) step() bool {
	due := v.pipeline.Due()
	if due == pacer.Never {
		return false
	}
	v.now = max(v.now, due)
	if _, ok := v.pipeline.Prepare(v.now); ok {
		v.pipeline.Send(v.now, pacer.Wait{})
	}
	return true
}

func (v *virtual) end(in *Inlet, err error) {
	if v.pipeline.finished {
		return
	}
	in.end(v.now, err)
	if !errors.Is(err, io.EOF) && in.endpoint.Rereadable {
		v.pipeline.finish() // the result is of no use
	}
	for v.step() {
		continue
	}
}

// Drain implements Driver.
func (v *virtual) Drain() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if in := v.pipeline.inlets[0]; in.endpoint.Rereadable {
		v.end(in, errInterrupted)
	} else {
		v.end(in, io.EOF)
	}
}

// Stats implements Driver.
func (v *virtual) Stats() (s stats.Stream) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pipeline.report(v.now, &s)
	s.Virtual, s.Uptime = true, v.now.Sub(0)
	return s
}

// Outputs implements Driver.
func (v *virtual) Outputs() []stats.Output {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pipeline.outputStats(v.now)
}
