package daemon

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"evenflow/internal/backoff"
	"evenflow/internal/status"
	"evenflow/pacer"
	"evenflow/stream"
)

// attendant looks after one run of a stream, on its runner's goroutine: it polls the
// stream's statistics, and brings it to the wanted config.
type attendant struct {
	*runner
	stream  *stream.Stream
	watch   status.Watch
	notices []string

	// An update runs on a goroutine of its own, as it may look up names or read a file through.
	updated     chan error // nil unless one is under way
	abandon     context.CancelFunc
	updateBegan time.Time
	pending     error // why the stream does not have the wanted config
	retry       backoff.Delay
	retryAt     <-chan time.Time

	overdue  <-chan time.Time // set once it is draining
	replaced bool             // it is draining to start again
}

func newAttendant(r *runner, s *stream.Stream) *attendant {
	return &attendant{runner: r, stream: s, notices: s.Notices(), watch: status.Watch{Journal: status.Journal{Log: r.log}}}
}

// attend returns once the stream has ended, and reports whether the wanted config has still to be started.
func (a *attendant) attend() (replaced bool) {
	poll, changes, retired := a.daemon.polls.next(), a.changes, a.ctx.Done()
	for {
		select {
		case <-a.stream.Done():
			a.awaitUpdate()
			a.poll()
			return a.replaced || a.pending != nil
		case <-a.overdue:
			a.log.Warn("gave up draining", "queued", a.stream.Stats().Queued.Datagrams)
			a.stream.Stop()
		case <-retired:
			changes, retired = nil, nil
			a.drain()
		case c := <-changes:
			a.awaitUpdate()
			a.want(c)
			a.watch.Log, a.retry = a.log, backoff.Delay{}
			a.startUpdate()
		case <-a.retryAt:
			a.startUpdate()
		case err := <-a.updated:
			a.finishUpdate(err)
		case <-poll:
			poll = a.daemon.polls.next()
			a.poll()
		}
	}
}

func (a *attendant) poll() {
	stats := a.display.ask(a.stream)
	var more []status.Alarm
	if a.pending != nil && a.overdue == nil {
		more = append(more, status.Alarm{Kind: "reload", Message: "it still has its earlier settings: " + a.pending.Error(), Lasting: true})
	}
	if a.lostInput = a.lostInput && stats.Received.Datagrams == 0; a.lostInput {
		more = append(more, status.NoInput)
	}
	if stats.Uptime < a.provenAfter {
		more = append(more, a.failure)
	}
	a.display.change(func(v *status.View) { a.watch.Update(v, stats, more...) })
}

// drain tells the stream to drain, and sets a limit on that. A full link may never let it finish.
func (a *attendant) drain() {
	if a.overdue != nil {
		return
	}
	running, _ := a.display.holds()
	c := &running.Config
	buffer := c.Buffer.Time
	if c.Rate > 0 {
		buffer += pacer.Bitrate(c.Rate).Rate().TimeFor(c.Buffer.Size)
	}
	a.overdue, a.retryAt = time.After(3*buffer+c.Latency+2*time.Second), nil
	a.stream.Drain()
}

func (a *attendant) restart() {
	if !a.replaced {
		a.log.Info("restarting, as that change cannot be made in place")
	}
	a.replaced = true
	a.drain()
}

func (a *attendant) startUpdate() {
	if a.retryAt = nil; a.wanted.restarts || a.replaced {
		a.restart()
		return
	}
	ctx, cancel := context.WithCancel(a.ctx)
	c, updated := a.wanted, make(chan error, 1)
	a.updated, a.abandon, a.updateBegan = updated, cancel, time.Now()
	go func() {
		defer cancel()
		c.await(ctx)
		updated <- a.stream.Update(ctx, c.Config)
	}()
}

// awaitUpdate cuts short an update that is under way.
func (a *attendant) awaitUpdate() {
	if a.updated != nil {
		a.abandon()
		a.finishUpdate(<-a.updated)
	}
}

func (a *attendant) finishUpdate(err error) {
	before := a.pending
	a.updated, a.pending = nil, err
	switch {
	case errors.Is(err, context.Canceled):
		return
	case errors.Is(err, stream.ErrNeedsRestart), err != nil && a.wanted.yields:
		a.restart()
		return
	case err != nil:
		if before == nil || before.Error() != err.Error() {
			a.log.Error("the change cannot be made yet, so the stream keeps its settings", "error", err)
		}
		a.retryAt = time.After(nextTry(&a.retry, err, a.updateBegan))
	default:
		a.noteUpdate()
	}
	a.wanted.setTried()
}

func (a *attendant) noteUpdate() {
	c := a.wanted
	if running, _ := a.display.holds(); !reflect.DeepEqual(running.Config, c.Config) {
		a.log.Info("changed in place", "rate", c.Config.Rate.String())
		a.display.notice("changed", "its settings were changed by a reload")
	}
	notices := a.stream.Notices()
	for _, notice := range notices {
		if !slices.Contains(a.notices, notice) {
			a.log.Warn(notice)
		}
	}
	a.notices = notices
	a.display.configure(c.Settings)
}
