package engine

import (
	"time"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

const (
	// A sleep shorter than shortestSleep costs more CPU than the spin it saves.
	shortestSleep = 20 * time.Microsecond
	// A thread whose sends average under awakeGap apart stays awake. Sleeping would save
	// little CPU, and the kernel puts other work on a core that it sees idle.
	awakeGap = 33 * time.Microsecond
)

// wait sleeps until input comes or it is time to spin for what is due. Once that
// time has come, it only looks for input.
func (l *Loop) wait(now, until pacer.Time, precision timer.Precision) {
	if l.awake && precision == timer.Normal {
		precision = timer.Max
	}
	if until != pacer.Never && precision != timer.Eco {
		until = until.Add(-l.margin.For(precision, l.crowding.Crowded(now)))
		if until.Sub(now) < shortestSleep {
			until = now
		}
	}
	l.poll(now, until)
	if until == now {
		return
	}
	woke := l.host.Now()
	if l.seen = min(woke, until); woke >= until && len(l.ready) == 0 {
		l.margin.Observe(woke.Sub(until))
	}
}

// poll finds the sources that are ready, and waits for one until the given time.
func (l *Loop) poll(now, until pacer.Time) {
	l.ready = l.host.Wait(now, until)
	if len(l.ready) == 0 {
		l.backlog = 0
	}
}

func (l *Loop) readNext(now pacer.Time, limit int) {
	w := l.watches[l.ready[0]]
	l.ready, l.backlog = l.ready[1:], max(l.backlog-limit, 0)
	if w == nil {
		return // forgotten since it became ready
	}
	w.read(now, limit)
	if w.slot != nil {
		l.Refresh(w.slot)
	}
}

// pollAndRead reads one source, if any is ready.
func (l *Loop) pollAndRead(now pacer.Time, limit int) {
	if len(l.ready) == 0 {
		l.poll(now, now)
	}
	if len(l.ready) > 0 {
		l.readNext(now, limit)
	}
}
