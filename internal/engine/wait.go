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
func (e *Engine) wait(now, until pacer.Time, precision timer.Precision) {
	if e.busy && precision == timer.Normal {
		precision = timer.Max
	}
	if until != pacer.Never && precision != timer.Eco {
		until = until.Add(-e.margin.For(precision, e.crowding.Crowded(now)))
		if until.Sub(now) < shortestSleep {
			until = now
		}
	}
	switch deaf := until.Sub(now) < longestDeaf; {
	case until == now, deaf && e.unread > 0:
		e.look(now, now)
		return
	case deaf:
		e.waiter.Sleep(now, until)
		e.unread++ // so that a look comes before another such sleep
	default:
		e.look(now, until)
	}
	woke := timer.Now()
	if e.seen = min(woke, until); woke >= until && len(e.ready) == 0 {
		e.margin.Observe(woke.Sub(until))
	}
}

// look finds the sources that are ready, and waits for one until the given time.
func (e *Engine) look(now, until pacer.Time) {
	if e.ready = e.waiter.Wait(now, until); len(e.ready) == 0 {
		e.unread = 0
	}
}

func (e *Engine) readNext(now pacer.Time, limit int) {
	w := e.watches[e.ready[0]]
	e.ready, e.unread = e.ready[1:], max(e.unread-limit, 1)
	if w == nil {
		return // forgotten since it became ready
	}
	w.read(now, limit)
	if w.slot != nil {
		e.Refresh(w.slot)
	}
}

// readInHaste reads one source. A call does not have to wait its turn among them.
func (e *Engine) readInHaste(now pacer.Time, limit int) {
	if e.calling.Load() {
		e.serveCall(now, 0)
	}
	if len(e.ready) == 0 {
		e.look(now, now)
	}
	if len(e.ready) > 0 {
		e.readNext(now, limit)
	}
}
