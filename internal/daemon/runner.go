package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"evenflow/internal/status"
	"evenflow/pacer"
	"evenflow/stream"
)

const (
	// The wait before another try starts at firstRetry, and doubles up to longestRetry.
	firstRetry   = 100 * time.Millisecond
	longestRetry = 10 * time.Second
	// freshFor is how long counts are served before the stream is asked again.
	freshFor = 100 * time.Millisecond
)

// runner keeps one stream running, on a goroutine of its own.
type runner struct {
	engine  *stream.Engine
	log     *slog.Logger
	name    string
	done    chan struct{}
	ctx     context.Context // ends when the stream is to drain for good
	retire  context.CancelFunc
	changes chan change
	// retiring counts the streams that were removed and are draining. They may hold this one's port.
	retiring *atomic.Int64
	rota     *rota

	// Owned by the goroutine.
	wanted  change
	begun   []string // the outputs that it has had open
	pending error    // why the running stream does not have the wanted config

	mu     sync.Mutex
	view   status.View
	stream *stream.Stream
	asked  time.Time
}

// change is a config, and a call for when it has been tried.
type change struct {
	stream.Config
	tried func()
}

func newRunner(d *Daemon, name string) *runner {
	r := &runner{engine: d.engine, log: d.log.With("stream", name), name: name, done: make(chan struct{}), retiring: &d.retiring, rota: &d.rota, changes: make(chan change, 1)}
	r.ctx, r.retire = context.WithCancel(d.ctx)
	r.view = status.View{Name: name, State: status.Waiting}
	return r
}

// configure replaces the wanted config. The channel is closed once that has been tried.
func (r *runner) configure(c stream.Config) <-chan struct{} {
	select {
	case <-r.changes: // overtaken
	default:
	}
	tried := make(chan struct{})
	r.changes <- change{c, sync.OnceFunc(func() { close(tried) })}
	return tried
}

func (r *runner) run() {
	defer close(r.done)
	r.wanted = <-r.changes
	for retry, failure := firstRetry, ""; r.ctx.Err() == nil; {
		began := time.Now()
		again, err := r.runOnce()
		if time.Since(began) > longestRetry {
			retry, failure = firstRetry, ""
		}
		var wait <-chan time.Time // for ever, once its input has been played
		switch {
		case r.ctx.Err() != nil:
			r.log.Info("stopped")
			return
		case errors.Is(err, stream.ErrNeedsRestart):
			continue
		case err != nil && err.Error() != failure:
			failure = err.Error()
			r.log.Error("the stream is down", "error", err)
		case !again:
			r.log.Info("the input has ended")
		}
		if again {
			wait, retry = time.After(retry), min(2*retry, longestRetry)
		}
		r.showStopped(again, err)
		r.wanted.tried()
		r.pause(wait)
	}
}

// pause waits for the next try. A stream that has ended waits for a config that differs.
func (r *runner) pause(wait <-chan time.Time) {
	for {
		select {
		case c := <-r.changes:
			same := reflect.DeepEqual(c.Config, r.wanted.Config)
			if r.wanted = c; same && wait == nil {
				c.tried()
				continue
			}
		case <-wait:
		case <-r.ctx.Done():
		}
		return
	}
}

// runOnce runs the stream to its end, and reports whether to start it again.
func (r *runner) runOnce() (again bool, err error) {
	c := r.wanted.Config
	s, err := r.start(c)
	if err != nil {
		return true, err
	}
	r.noteBegun(c)
	if err := s.CheckInterfaces(); err != nil {
		s.Stop()
		return true, err
	}
	r.log.Info("started", "input", c.Input, "rate", c.Rate.String())
	for _, notice := range s.Notices() {
		r.log.Warn(notice)
	}
	r.show(func(v *status.View) {
		*v, r.stream = status.View{Name: r.name, Config: c, State: status.Waiting, Stats: s.Stats()}, s
	})
	r.wanted.tried()
	if err := r.attend(s); err != nil {
		return true, err
	}
	// A file that has been played stays so. A named pipe waits for its next writer.
	info, statErr := os.Stat(c.Input)
	played := c.Input == "-" || statErr == nil && info.Mode()&fs.ModeNamedPipe == 0 && s.Wait() == nil
	return !played, s.Wait()
}

func (r *runner) start(c stream.Config) (*stream.Stream, error) {
	for c.Appends = r.begun; ; time.Sleep(5 * time.Millisecond) {
		othersHold := r.retiring.Load() > 0
		if s, err := r.engine.Start(r.ctx, c); err == nil || !othersHold || r.ctx.Err() != nil {
			return s, err
		}
	}
}

// noteBegun remembers a config's files, so that a restart goes on with a recording and does not destroy it.
func (r *runner) noteBegun(c stream.Config) {
	for _, output := range c.Outputs {
		if stream.IsPath(output) && !slices.Contains(r.begun, output) {
			r.begun = append(r.begun, output)
		}
	}
}

// drainLimit is how long a stream may take to drain. A full link may never let it finish.
func drainLimit(c stream.Config) time.Duration {
	buffer := c.Buffer.Time
	if c.Rate > 0 {
		buffer += pacer.Bitrate(c.Rate).Rate().TimeFor(c.Buffer.Size)
	}
	return 3*buffer + c.Latency + 2*time.Second
}

// attend watches a stream until it ends, and returns why if it was we that ended it.
func (r *runner) attend(s *stream.Stream) (reason error) {
	watch := status.Watch{Journal: status.Journal{Log: r.log}}
	tick := r.rota.next()
	changes, retired := r.changes, r.ctx.Done()
	var overdue <-chan time.Time
	end := func(why error) {
		reason, changes, retired, overdue = why, nil, nil, time.After(drainLimit(r.snapshot(false).Config))
		s.Drain()
	}
	for r.pending = nil; ; {
		select {
		case <-s.Done():
			watch.Note(s.Stats())
			return reason
		case <-overdue:
			r.log.Warn("gave up draining", "queued", s.Stats().Queued.Datagrams)
			s.Stop()
		case <-retired:
			end(nil)
		case r.wanted = <-changes:
			if r.update(s); errors.Is(r.pending, stream.ErrNeedsRestart) {
				r.log.Info("restarting, as that change cannot be made in place")
				end(r.pending)
			} else {
				r.wanted.tried()
			}
		case <-tick:
			tick = r.rota.next()
			if changes != nil && r.pending != nil {
				r.update(s)
			}
			if err := s.CheckInterfaces(); err != nil && changes != nil {
				end(err)
			}
			stats := s.Stats()
			r.show(func(v *status.View) {
				if watch.Update(v, stats); r.pending != nil && changes != nil {
					v.Alarms = append(v.Alarms, status.Alarm{Kind: "reload", Message: "it still has its earlier settings: " + r.pending.Error()})
				}
			})
		}
	}
}

// update brings a running stream to the wanted config, or leaves the reason why not in pending.
func (r *runner) update(s *stream.Stream) {
	c, failed := r.wanted.Config, r.pending != nil
	next := c
	next.Appends = r.begun
	switch r.pending = s.Update(r.ctx, next); {
	case r.pending == nil:
		r.noteBegun(c)
		r.show(func(v *status.View) {
			if !reflect.DeepEqual(v.Config, c) {
				r.log.Info("changed in place", "rate", c.Rate.String())
			}
			v.Config = c
		})
	case !failed && !errors.Is(r.pending, stream.ErrNeedsRestart):
		r.log.Error("the change cannot be made yet, so the stream keeps its settings", "error", r.pending)
	}
}

func (r *runner) show(change func(*status.View)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.view)
}

func (r *runner) showStopped(again bool, err error) {
	r.show(func(v *status.View) {
		if r.stream != nil {
			v.Stats = r.stream.Stats()
		}
		v.Config, v.In, v.Out, v.Alarms, r.stream = r.wanted.Config, 0, 0, nil, nil
		switch {
		case err != nil:
			v.State, v.Alarms = status.Down, []status.Alarm{{Kind: "down", Message: err.Error()}}
		case again:
			v.State = status.Waiting
		default:
			v.State = status.Ended
		}
	})
}

func (r *runner) snapshot(fresh bool) status.View {
	r.mu.Lock()
	defer r.mu.Unlock()
	if fresh && r.stream != nil && time.Since(r.asked) > freshFor {
		r.view.Stats, r.asked = r.stream.Stats(), time.Now()
	}
	return r.view
}
