package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"evenflow/internal/backoff"
	"evenflow/internal/scheme"
	"evenflow/internal/settings"
	"evenflow/internal/status"
	"evenflow/stream"
)

// change is a config for one stream.
type change struct {
	*settings.Settings
	name string
	// after must all be closed before it is tried. restarts is set if it must not be made in place.
	after    []<-chan struct{}
	restarts bool
	// yields is set if another stream needs what the old config holds, so that it cannot stay if this one fails.
	yields bool
	// tried is done once it has been tried, or overtaken by another.
	tried    context.Context
	setTried context.CancelFunc
}

func newChange(name string, s *settings.Settings) *change {
	c := &change{Settings: s, name: name}
	c.tried, c.setTried = context.WithCancel(context.Background())
	return c
}

// await waits until the change may be tried, or ctx is done.
func (c *change) await(ctx context.Context) {
	for _, other := range c.after {
		select {
		case <-other:
		case <-ctx.Done():
		}
	}
}

// runner keeps one stream running, on a goroutine of its own.
type runner struct {
	daemon  *Daemon
	ctx     context.Context // ends when the stream is to drain for good
	retire  context.CancelFunc
	changes chan *change

	// Owned by the goroutine.
	wanted *change
	log    *slog.Logger
	// A stream that failed soon after it started is still shown as down, until it has run for provenAfter.
	failure     status.Alarm
	provenAfter time.Duration
	// lostInput is set from when a pipe's writer has gone until the next one has written.
	lostInput bool

	display display
}

func newRunner(d *Daemon, first *change) *runner {
	r := &runner{daemon: d, changes: make(chan *change, 1), display: display{view: status.NewView(first.name, &first.Config)}}
	r.ctx, r.retire = context.WithCancel(d.ctx)
	return r
}

// configure replaces the wanted config.
func (r *runner) configure(c *change) {
	select {
	case overtaken := <-r.changes:
		overtaken.setTried()
	default:
	}
	r.changes <- c
}

// want takes up a change.
func (r *runner) want(c *change) {
	if r.wanted != nil {
		if r.wanted.setTried(); r.wanted.name != c.name {
			r.log.Info("renamed", "to", c.name)
			r.display.notice("renamed", fmt.Sprintf("renamed from %q", r.wanted.name))
		}
		if !reflect.DeepEqual(c.Config, r.wanted.Config) {
			r.provenAfter, r.lostInput = 0, false
		}
	}
	r.wanted, r.log = c, r.daemon.log.With("stream", c.name)
	r.display.change(func(v *status.View) { v.Name = c.name })
}

func (r *runner) run() {
	r.want(<-r.changes)
	defer func() {
		r.display.stop(&r.wanted.Config, status.Stopped)
		r.display.notice("stopped", "stopped")
		r.wanted.setTried()
	}()
	var retry backoff.Delay
	for failure := ""; r.ctx.Err() == nil; {
		began := time.Now()
		played, err := r.runOnce()
		if time.Since(began) > backoff.Longest && !isRefusal(err) {
			retry, failure = backoff.Delay{}, ""
		}
		var wait <-chan time.Time // for ever, once its input has been played
		switch {
		case r.ctx.Err() != nil:
			r.log.Info("stopped")
			return
		case errors.Is(err, stream.ErrNeedsRestart):
			continue
		case played && err != nil:
			r.log.Error("the input has ended, and not all of it was delivered", "error", err)
		case played:
			r.log.Info("the input has ended")
		case err != nil && err.Error() != failure:
			failure = err.Error()
			r.log.Error("the stream is down", "error", err)
		}
		if !played {
			wait = time.After(nextTry(&retry, err, began))
		}
		r.showStopped(played, err)
		r.wanted.setTried()
		r.pause(wait)
	}
}

func isRefusal(err error) bool {
	overload, ok := errors.AsType[*stream.RateError](err)
	return ok && overload.Refused
}

// nextTry returns how long to wait after a try that began at the given time. Refusing a long file
// takes reading it several times over, which must not keep a core busy.
func nextTry(retry *backoff.Delay, err error, began time.Time) time.Duration {
	if isRefusal(err) {
		return max(retry.Next(), 20*time.Since(began))
	}
	return retry.Next()
}

// pause waits for the next try. A stream that has played waits for a config that differs.
func (r *runner) pause(wait <-chan time.Time) {
	for {
		select {
		case c := <-r.changes:
			same := reflect.DeepEqual(c.Config, r.wanted.Config)
			if r.want(c); same && wait == nil {
				c.setTried()
				continue
			}
		case <-wait:
		case <-r.ctx.Done():
		}
		return
	}
}

// runOnce runs the stream to its end. It reports whether its input has been played, so that it must not start again.
func (r *runner) runOnce() (played bool, err error) {
	r.wanted.await(r.ctx)
	if err := r.ctx.Err(); err != nil {
		return false, err
	}
	c := r.wanted
	s, err := r.daemon.engine.Start(r.ctx, c.Config)
	if err != nil {
		return false, err
	}
	r.log.Info("started", "input", scheme.Name(c.Config.Input), "rate", c.Config.Rate.String())
	for _, notice := range s.Notices() {
		r.log.Warn(notice)
	}
	switch {
	case r.provenAfter > 0:
		r.display.start(s, c.Settings, status.Down, r.failure)
	case r.lostInput:
		r.display.start(s, c.Settings, status.Waiting, status.NoInput)
	default:
		r.display.start(s, c.Settings, status.Waiting)
		r.display.notice("started", "started")
	}
	c.setTried()
	if replaced := newAttendant(r, s).attend(); replaced {
		return false, stream.ErrNeedsRestart
	}
	return s.Stats().Played, s.Wait()
}

func (r *runner) showStopped(played bool, err error) {
	c := &r.wanted.Config
	r.provenAfter = 0
	switch {
	case played && err != nil:
		r.display.stop(c, status.Ended, status.Alarm{Kind: "damage", Message: err.Error(), Lasting: true})
	case played:
		r.display.stop(c, status.Ended)
		r.display.notice("ended", "the input has ended")
	case err != nil:
		r.failure = status.Alarm{Kind: "down", Message: err.Error(), Lasting: true, Count: 1}
		if ran := r.display.stop(c, status.Down, r.failure); ran > 0 && ran < backoff.Longest {
			r.provenAfter = ran + ran/2 + time.Second
		}
		r.failure.Count = 0
	default:
		if !r.lostInput {
			r.log.Warn(status.NoInput.Message)
		}
		r.lostInput = true
		r.display.stop(c, status.Waiting, status.NoInput)
	}
}
