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
		next, now := &nothingDue, timer.Now()
		if len(e.agenda) > 0 {
			next = e.agenda[0]
		}
		// Every flow that is due makes its offer before the link chooses.
		due, linkDue := next.due, e.link.due()
		linkIsNext := linkDue < due && due > now
		if linkIsNext {
			next, due = e.link.Peek().Flow, linkDue
		}
		spare := due.Sub(now)

		switch {
		case e.unread > len(e.agenda)+MaxRead/2:
			// Sends have left no time to spare, and the sockets are filling.
			e.readAll(now)
		case spare <= quietTime && linkIsNext:
			if spare > stageTime {
				next.Flow.Stage()
			}
			e.sendOnLink(due)
		case spare <= quietTime:
			e.serve(next, now)
		case len(e.ready) > 0:
			e.readNext(now, int(min(spare/readTime-2, MaxRead)))
		case spare > yieldTime && now.Sub(e.yielded) > yieldAfter:
			runtime.Gosched()
			e.yielded = now
		default:
			e.wait(now, due, next.Precision)
		}
	}
}

// serve sends a flow's datagram, or offers it to the link.
func (e *Engine) serve(s *Slot, now pacer.Time) {
	offer, ok := s.Flow.Prepare(max(now, s.due))
	switch {
	case !ok:
	case e.link.Link != nil && offer.Size > 0:
		s.offer, s.member.Rate = offer, offer.Rate
		e.link.Offer(&s.member, s.due, offer.Size, offer.Priority)
	default:
		if s.due.Sub(now) > stageTime {
			s.Flow.Stage()
		}
		s.Flow.Send(timer.SpinUntil(s.due), pacer.Wait{})
	}
	e.unread++
	e.Refresh(s)
}

func (e *Engine) sendOnLink(due pacer.Time) {
	s := e.link.Peek().Flow
	offered := s.member.Due()
	now := timer.SpinUntil(max(due, offered))
	wait := e.link.Pop(now)
	wait.Held = max(wait.Held, due.Sub(offered)) // a guest waits for the budget too
	s.Flow.Send(now, wait)
	e.link.budget.spend(now, e.link.rate.TimeFor(s.offer.Size))
	e.Refresh(s)
}

// wait sleeps until input comes or it is time to spin for what is due. Once that
// time has come, it only looks for input.
func (e *Engine) wait(now, until pacer.Time, precision timer.Precision) {
	if until != pacer.Never && precision != timer.Eco {
		until = until.Add(-e.margin.For(precision))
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
