package engine

import (
	"runtime"
	"time"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

const (
	// MaxRead is the most datagrams that one read is asked for.
	MaxRead = 32

	// With less than quietTime to go, the thread starts nothing but the send.
	quietTime = 12 * time.Microsecond
	// stageTime is about what handing a datagram to the kernel ahead of time takes.
	stageTime = 3 * time.Microsecond
	// readTime is a generous guess at what reading one datagram takes.
	readTime = 2 * time.Microsecond
	// A sleep shorter than shortestSleep costs more CPU than the spin it saves.
	shortestSleep = 20 * time.Microsecond

	// Go interrupts a goroutine that has run for 10 ms, whatever it is doing.
	// Yielding sooner, when yieldTime is to spare, keeps that away from a send.
	yieldAfter = 6 * time.Millisecond
	yieldTime  = 50 * time.Microsecond
)

// nothingDue stands at the head of an empty agenda.
var nothingDue = Slot{due: pacer.Never}

func (e *Engine) run() {
	for !e.stopped {
		next := &nothingDue
		if len(e.agenda) > 0 {
			next = e.agenda[0]
		}
		now := timer.Now()
		spare := next.due.Sub(now)

		switch {
		case e.unread > len(e.agenda)+MaxRead/2:
			// Sends have left no time to spare, and the sockets are filling.
			e.readAll(now)
		case spare <= quietTime:
			e.send(next, now)
		case len(e.ready) > 0:
			e.readNext(now, int(min(spare/readTime-2, MaxRead)))
		case spare > yieldTime && now.Sub(e.yielded) > yieldAfter:
			runtime.Gosched()
			e.yielded = now
		default:
			e.wait(next, now)
		}
	}
}

func (e *Engine) send(s *Slot, now pacer.Time) {
	if s.Flow.Prepare(max(now, s.due), s.due.Sub(now) > stageTime) {
		s.Flow.Send(timer.SpinUntil(s.due))
	}
	e.unread++
	e.Refresh(s)
}

// wait sleeps until input comes or it is time to spin for next. Once that time
// has come, it only looks for input.
func (e *Engine) wait(next *Slot, now pacer.Time) {
	until := next.due
	if until != pacer.Never && next.Precision != timer.Eco {
		until = until.Add(-e.margin.For(next.Precision))
		if until.Sub(now) < shortestSleep {
			until = now
		}
	}
	e.ready, e.unread = e.waiter.Wait(now, until), 0
	if until > now && len(e.ready) == 0 {
		if late := timer.Now().Sub(until); late >= 0 {
			e.margin.Observe(late)
		}
	}
}

func (e *Engine) readNext(now pacer.Time, limit int) {
	w := e.watches[e.ready[0]]
	e.ready = e.ready[1:]
	if w == nil {
		return // forgotten since it became ready
	}
	w.read(now, limit)
	if w.slot != nil {
		e.Refresh(w.slot)
	}
}

func (e *Engine) readAll(now pacer.Time) {
	e.ready, e.unread = e.waiter.Wait(now, now), 0
	for len(e.ready) > 0 {
		e.readNext(timer.Now(), MaxRead)
	}
}
