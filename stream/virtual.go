package stream

import (
	"context"
	"errors"
	"io"
	"math"
	"sync"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// errInterrupted ends a file's conversion that was told to drain before its end.
var errInterrupted = errors.New("interrupted before the end of the file, so no output was kept")

// simulation drives a flow on a virtual clock, as fast as its source can be read.
type simulation struct {
	flow    *flow
	cbr     *mpegts.Shaper // nil if the source is timed
	source  source
	whole   bool   // the result is of no use unless the source is read to its end
	release func() // closes the source

	mu  sync.Mutex
	now pacer.Time
}

func (s *setup) newSimulation(file *inputFile, outputs []output) (*simulation, error) {
	from, shaper, cbr, err := s.readFile(file, mpegts.File, 0)
	return &simulation{flow: newFlow(s, shaper, outputs), cbr: cbr, source: from, whole: file.regular(), release: file.close}, err
}

func (s *simulation) start() error { return nil }

// wait runs the flow to its end.
func (s *simulation) wait(ctx context.Context) {
	// A read of stdin cannot be interrupted, so it may be left behind.
	go s.run()
	select {
	case <-s.flow.done:
	case <-ctx.Done():
	}
	s.do(func(pacer.Time) { s.flow.finish() })
}

func (s *simulation) run() {
	buffer := make([]byte, mpegts.MaxWrite)
	for more := true; more; {
		c, err := s.source.read(buffer)
		s.do(func(pacer.Time) {
			if err != nil {
				s.end(err)
			} else {
				s.pour(c)
			}
			more = !s.flow.finished
		})
	}
}

func (s *simulation) pour(c chunk) {
	if c.timed {
		for s.flow.Due() <= c.due {
			s.step()
		}
		s.now = max(s.now, c.due)
	}
	for s.flow.Due(); !c.spent && !s.flow.finished; {
		if c.pour(s.now, s.flow, s.cbr, math.MaxInt); !c.spent {
			s.step()
		}
	}
}

// step sends the next datagram, and reports false if none is due.
func (s *simulation) step() bool {
	due := s.flow.Due()
	if due == pacer.Never {
		return false
	}
	s.now = max(s.now, due)
	if _, ok := s.flow.Prepare(s.now); ok {
		s.flow.Send(s.now, pacer.Wait{})
	}
	return true
}

func (s *simulation) end(err error) {
	if s.flow.finished {
		return
	}
	if !errors.Is(err, io.EOF) {
		if s.flow.inputErr = err; s.whole {
			s.flow.finish()
		}
	}
	for s.flow.end(s.now); s.step(); {
		continue
	}
}

func (s *simulation) do(f func(now pacer.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.now)
}

func (s *simulation) drain() {
	s.do(func(pacer.Time) {
		if s.whole {
			s.end(errInterrupted)
		} else {
			s.end(io.EOF)
		}
	})
}

func (s *simulation) report(stats *Stats) { stats.Virtual, stats.Uptime = true, s.now.Sub(0) }
func (s *simulation) close()              { s.release() }
