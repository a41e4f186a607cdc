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
	// Each send owes the reading of readAhead datagrams, as input comes in bursts.
	// Once hasteAt are owed, hasteTime will do for a short read. At twice that, reading goes first.
	readAhead = 4
	hasteAt   = 2 * MaxRead
	hasteTime = 4 * time.Microsecond
	hasteRead = 8

	// Go interrupts a goroutine that has run for 10 ms, and may move it to another
	// thread. So it yields after yieldAfter if yieldTime is to spare, or else at yieldBy.
	yieldAfter = 6 * time.Millisecond
	yieldBy    = 9 * time.Millisecond
	yieldTime  = 50 * time.Microsecond
)

// nothingDue stands at the head of an empty agenda.
var nothingDue = Slot{due: pacer.Never}

func (e *Engine) run() {
	yield := timer.Yield
	if runtime.GOMAXPROCS(0) <= 2 {
		yield = runtime.Gosched // pacing threads may hold every P
	}
	for !e.stopped {
		next, now := &nothingDue, timer.Now()
		e.crowding.Observe(now, now.Sub(e.seen))
		e.seen = now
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

		switch ran := now.Sub(e.yielded); {
		case ran > yieldAfter && spare > yieldTime, ran > yieldBy:
			yield()
			e.yielded, e.busy, e.served = now, ran < time.Duration(e.served)*busyGap, 0
		case e.unread >= 2*hasteAt:
			e.readInHaste(now, MaxRead)
		case e.unread >= hasteAt && spare > hasteTime && spare <= quietTime:
			e.readInHaste(now, hasteRead)
		case spare <= quietTime && linkIsNext:
			if spare > stageTime {
				next.Flow.Stage()
			}
			e.sendOnLink(due)
		case spare <= quietTime:
			e.serve(next, now)
		case len(e.ready) > 0:
			e.readNext(now, int(min(spare/readTime-2, MaxRead)))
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
		s.Flow.Send(timer.SpinUntil(s.due), pacer.Wait{Crowded: e.crowding.Crowded(now)})
	}
	e.served++
	e.unread += readAhead
	e.Refresh(s)
}

func (e *Engine) sendOnLink(due pacer.Time) {
	s := e.link.Peek().Flow
	now := timer.SpinUntil(max(due, s.member.Due()))
	e.link.Occupy(due) // a guest has waited for the budget too
	wait := e.link.Pop(now)
	wait.Crowded = e.crowding.Crowded(now)
	s.Flow.Send(now, wait)
	e.link.budget.spend(now, e.link.rate.TimeFor(s.offer.Size))
	e.Refresh(s)
}
