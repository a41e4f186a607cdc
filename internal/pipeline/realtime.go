package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync"

	"evenflow/internal/engine"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

// realTime drives a pipeline on a pacing thread.
type realTime struct {
	thread   *Thread
	pipeline *Pipeline
	slot     engine.Slot
	started  pacer.Time

	mu      sync.Mutex // held through each call to the thread
	gaps    *stats.Gaps
	load    int64
	inlets  int
	outlets int
}

// polled is the sockets of an inlet or an outlet, and the thread's watches on them.
type polled struct {
	pollers []Poller
	watches []*engine.Watch
}

// NewDriver returns a driver that runs a pipeline on the thread. Until its first change, that counts for the given load.
func (t *Thread) NewDriver(load int64) Driver {
	p := newPipeline()
	p.link.shared = &t.link
	t.load.Add(load)
	return &realTime{thread: t, pipeline: p, slot: engine.Slot{Flow: p}, gaps: stats.NewGaps(), load: load}
}

func (r *realTime) do(f func(now pacer.Time)) { r.thread.do(func() { f(r.thread.loop.Now()) }) }

// Apply implements Driver.
func (r *realTime) Apply(c Change) (err error) {
	p := r.pipeline
	fresh := p.build(c.Options)
	for _, in := range c.Inlets {
		if err := in.startFeed(); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	load := r.load
	r.do(func(now pacer.Time) {
		if p.finished || p.counts.Draining && (c.Inlets != nil || c.Options != nil) {
			err = ErrEnded
			return
		}
		r.unwatchRemoved(now, c)
		p.apply(now, c, fresh)
		if _, running := r.thread.drivers[r]; !running {
			r.thread.drivers[r], r.started = struct{}{}, now
			r.thread.loop.Add(&r.slot)
		}
		r.watchAll()
		r.slot.Precision = p.options.Precision
		r.thread.loop.Refresh(&r.slot)
		r.inlets, r.outlets, load = len(p.inlets), len(p.outlets), LoadOf(p.options.Shape.Rate, len(p.outlets))
	})
	r.setLoad(load)
	return err
}

func (r *realTime) setLoad(load int64) {
	r.thread.load.Add(load - r.load)
	r.load = load
}

// unwatchRemoved stops watching what a change removes. Datagrams that have reached a removed input still count.
func (r *realTime) unwatchRemoved(now pacer.Time, c Change) {
	for _, in := range r.pipeline.inlets {
		if c.Inlets != nil && !slices.Contains(c.Inlets, in) {
			r.readBacklog(now, in)
			r.unwatch(&in.polled)
		}
	}
	for _, o := range r.pipeline.outlets {
		if c.Outlets != nil && !slices.Contains(c.Outlets, o) {
			r.unwatch(&o.polled)
		}
	}
}

// watchAll watches what is not watched yet. That fails only if the kernel is out of memory, and then the stream ends.
func (r *realTime) watchAll() {
	var err error
	for _, in := range r.pipeline.inlets {
		err = errors.Join(err, r.watch(&in.polled))
	}
	for _, o := range r.pipeline.outlets {
		err = errors.Join(err, r.watch(&o.polled))
	}
	if err != nil {
		r.pipeline.inputErr = err
		r.pipeline.finish()
	}
}

func (r *realTime) watch(p *polled) error {
	for _, poller := range p.pollers[len(p.watches):] {
		watch, err := r.thread.loop.Watch(&r.slot, poller.Source, func(now pacer.Time, limit int) { poller.Read(now, r.thread.batch, limit) })
		if err != nil {
			return err
		}
		p.watches = append(p.watches, watch)
	}
	return nil
}

func (r *realTime) unwatch(p *polled) {
	for _, watch := range p.watches {
		r.thread.loop.Forget(watch)
	}
	p.watches = nil
}

// readBacklog takes what has reached an input by now, but does not let a flood keep it reading.
func (r *realTime) readBacklog(now pacer.Time, in *Inlet) {
	for _, poller := range in.pollers {
		if poller.Backlog == nil {
			continue
		}
		for left := poller.Backlog(); left > 0 && poller.Read(now, r.thread.batch, engine.MaxRead) > 0; {
			left -= engine.MaxRead
		}
	}
}

// Wait implements Driver.
func (r *realTime) Wait(ctx context.Context) (err error) {
	p := r.pipeline
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.do(func(now pacer.Time) {
		p.finish()
		for _, in := range p.inlets {
			r.unwatch(&in.polled)
		}
		for _, o := range p.outlets {
			r.unwatch(&o.polled)
		}
		r.thread.loop.Remove(&r.slot)
		delete(r.thread.drivers, r)
		p.link.set(now, 0)
		err = p.err()
	})
	r.setLoad(0)
	return err
}

// Discard implements Driver.
func (r *realTime) Discard() { r.setLoad(0) }

// Drain implements Driver. From then on only RTCP is read.
func (r *realTime) Drain() {
	r.do(func(now pacer.Time) {
		if p := r.pipeline; !p.finished && !p.counts.Draining {
			for _, in := range p.inlets {
				r.readBacklog(now, in)
			}
			p.drain(now)
			r.thread.loop.Refresh(&r.slot)
		}
	})
}

// Stats implements Driver.
func (r *realTime) Stats() stats.Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := stats.Stream{Inputs: make([]stats.Input, 0, r.inlets), Outputs: make([]stats.Output, 0, r.outlets)}
	r.do(func(now pacer.Time) {
		r.pipeline.report(now, &s)
		s.Uptime = now.Sub(r.started)
		r.pipeline.spacing.Errors, r.gaps.Spare = r.gaps.Spare, r.pipeline.spacing.Errors
	})
	r.gaps.Report(&s)
	return s
}

// Outputs implements Driver.
func (r *realTime) Outputs() (all []stats.Output) {
	r.do(func(now pacer.Time) { all = r.pipeline.outputStats(now) })
	return all
}
