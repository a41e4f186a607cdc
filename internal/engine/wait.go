package engine

import (
	"time"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

const (
	// A sleep shorter than shortestSleep costs more CPU than the spin it saves.
	shortestSleep = 20 * time.Microsecond
	// Input does not end a sleep of under longestDeaf. Each wake-up would cost CPU,
	// and draw the thread onto the core of a sender on the same host.
	longestDeaf = 200 * time.Microsecond
	// A thread whose sends average under busyGap apart stays awake. Sleeping would save
	// little, and the kernel takes a core that is seen idle for one to put other work on.
	busyGap = 33 * time.Microsecond
)

// wait sleeps until input comes or it is time to spin for what is due. Once that
// time has come, it only looks for input.
func (l *Loop) wait(now, until pacer.Time, precision timer.Precision) {
	if l.busy && precision == timer.Normal {
		precision = timer.Max
	}
	if until != pacer.Never && precision != timer.Eco {
		until = until.Add(-l.margin.For(precision, l.crowding.Crowded(now)))
		if until.Sub(now) < shortestSleep {
			until = now
		}
	}
	switch deaf := until.Sub(now) < longestDeaf; {
	case until == now, deaf && l.unread > 0:
		l.look(now, now)
		return
	case deaf:
		l.host.Sleep(now, until)
		l.unread++ // so that a look comes before another such sleep
	default:
		l.look(now, until)
	}
	woke := l.host.Now()
	if l.seen = min(woke, until); woke >= until && len(l.ready) == 0 {
		l.margin.Observe(woke.Sub(until))
	}
}

// look finds the sources that are ready, and waits for one until the given time.
func (l *Loop) look(now, until pacer.Time) {
	if l.ready = l.host.Wait(now, until); len(l.ready) == 0 {
		l.unread = 0
	}
}

func (l *Loop) readNext(now pacer.Time, limit int) {
	w := l.watches[l.ready[0]]
	l.ready, l.unread = l.ready[1:], max(l.unread-limit, 1)
	if w == nil {
		return // forgotten since it became ready
	}
	w.read(now, limit)
	if w.slot != nil {
		l.Refresh(w.slot)
	}
}

// readInHaste reads one source.
func (l *Loop) readInHaste(now pacer.Time, limit int) {
	if len(l.ready) == 0 {
		l.look(now, now)
	}
	if len(l.ready) > 0 {
		l.readNext(now, limit)
	}
}
