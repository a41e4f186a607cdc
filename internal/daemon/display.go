package daemon

import (
	"context"
	"sync"
	"time"

	"evenflow/internal/settings"
	"evenflow/internal/status"
	"evenflow/stream"
)

const (
	// freshFor is how long counts are served before the stream is asked again, and how long a reader waits for them.
	freshFor = 100 * time.Millisecond
	// A stream whose pacing thread has left a question unanswered for unansweredFor is shown as down.
	unansweredFor = time.Second
)

var stuckAlarm = status.Alarm{Kind: "stuck", Lasting: true, Message: "its pacing thread does not answer, so nothing is being sent: if this lasts, restart evenflow"}

// display is what other goroutines may see of a runner. Its lock is never held while the pacing thread is asked.
type display struct {
	mu       sync.Mutex
	view     status.View
	stream   *stream.Stream     // nil unless it is running
	settings *settings.Settings // of that stream
	asked    time.Time
	waiting  int // questions that it has not answered, since asked
}

func (d *display) change(f func(*status.View)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f(&d.view)
}

func (d *display) notice(kind, message string) { d.view.Record.Notice(time.Now(), kind, message) }

// start shows a stream that has just started.
func (d *display) start(s *stream.Stream, c *settings.Settings, state status.State, alarms ...status.Alarm) {
	stats := s.Stats()
	d.change(func(v *status.View) {
		d.stream, d.settings, v.Stats = s, c, stats
		v.Configure(&c.Config)
		v.Rest(state, alarms...)
		v.Record.Observe(time.Now(), nil, alarms)
	})
}

// configure shows the running stream's new settings.
func (d *display) configure(c *settings.Settings) {
	d.change(func(v *status.View) {
		d.settings = c
		v.Configure(&c.Config)
	})
}

// stop shows that no stream is running, with the last one's counts. It returns how long that ran, or 0 if none had started.
func (d *display) stop(wanted *stream.Config, state status.State, alarms ...status.Alarm) (ran time.Duration) {
	d.change(func(v *status.View) {
		if d.stream != nil {
			ran = v.Stats.Uptime
		}
		d.stream, d.settings = nil, nil
		v.Configure(wanted)
		v.Rest(state, alarms...)
		v.Record.Observe(time.Now(), alarms, alarms)
	})
	return ran
}

// holds returns the settings of the running stream, or nil, and a channel that is closed once that has ended.
func (d *display) holds() (*settings.Settings, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stream == nil {
		return nil, nil
	}
	return d.settings, d.stream.Done()
}

// ask returns a stream's statistics. It waits for as long as the pacing thread is stuck.
func (d *display) ask(s *stream.Stream) stream.Stats {
	d.change(func(*status.View) {
		if d.waiting++; d.waiting == 1 {
			d.asked = time.Now()
		}
	})
	defer d.change(func(*status.View) { d.waiting, d.asked = d.waiting-1, time.Now() })
	return s.Stats()
}

// refresh brings the counts up to date, unless ctx ends first.
func (d *display) refresh(ctx context.Context) {
	d.mu.Lock()
	s, isOld := d.stream, d.waiting == 0 && time.Since(d.asked) > freshFor
	d.mu.Unlock()
	if s == nil || !isOld {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		stats := d.ask(s)
		d.change(func(v *status.View) {
			if d.stream == s && stats.Uptime > v.Stats.Uptime {
				v.Stats = stats
			}
		})
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (d *display) snapshot() status.View {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.view
	if d.waiting > 0 && time.Since(d.asked) > unansweredFor {
		v.Rest(status.Down, stuckAlarm)
	}
	return v
}
