package engine

import (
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

// Loop decides, at each moment, whether to send, read or sleep. It is not safe for concurrent
// use: call its methods from a Flow, a read function or [Thread.Do].
type Loop struct {
	host     Host
	margin   timer.Margin
	crowding timer.Crowding
	timers   timerHeap
	link     link
	watches  []*Watch // by token
	ready    []int32  // tokens of sources still to be read in this round
	unread   int      // datagrams of reading that are owed; 0 once no source was ready
	served   int      // since the last yield
	busy     bool     // as of the last yield
	yielded  pacer.Time
	seen     pacer.Time // when the loop last saw the clock, or was to wake
}

// NewLoop returns a loop with no flows.
func NewLoop(host Host) *Loop { return &Loop{host: host, crowding: timer.NewCrowding()} }

// Now reads the host's clock.
func (l *Loop) Now() pacer.Time { return l.host.Now() }

// nothingDue stands at the head of an empty timer heap.
var nothingDue = Slot{due: pacer.Never}

// Step does the one thing that is most pressing.
func (l *Loop) Step() {
	next, now := &nothingDue, l.host.Now()
	l.crowding.Observe(now, now.Sub(l.seen))
	l.seen = now
	if len(l.timers) > 0 {
		next = l.timers[0]
	}
	// Every flow that is due makes its offer before the link chooses.
	due, linkDue := next.due, l.link.due()
	linkIsNext := linkDue < due && due > now
	if linkIsNext {
		next, due = l.link.Peek().Flow, linkDue
	}
	spare := due.Sub(now)

	switch ran := now.Sub(l.yielded); {
	case ran > yieldAfter && spare > yieldTime, ran > yieldBy:
		l.host.Yield()
		l.yielded, l.busy, l.served = now, ran < time.Duration(l.served)*busyGap, 0
	case l.unread >= 2*hasteAt:
		l.readInHaste(now, MaxRead)
	case l.unread >= hasteAt && spare > hasteTime && spare <= quietTime:
		l.readInHaste(now, hasteRead)
	case spare <= quietTime && linkIsNext:
		if spare > stageTime {
			next.Flow.Stage()
		}
		l.sendOnLink(due)
	case spare <= quietTime:
		l.serve(next, now)
	case len(l.ready) > 0:
		l.readNext(now, int(min(spare/readTime-2, MaxRead)))
	default:
		l.wait(now, due, next.Precision)
	}
}

// serve sends a flow's datagram, or offers it to the link.
func (l *Loop) serve(s *Slot, now pacer.Time) {
	offer, ok := s.Flow.Prepare(max(now, s.due))
	switch {
	case !ok:
	case l.link.Link != nil && offer.Size > 0:
		s.offer, s.member.Rate = offer, offer.Rate
		l.link.Offer(&s.member, s.due, offer.Size, offer.Priority)
	default:
		if s.due.Sub(now) > stageTime {
			s.Flow.Stage()
		}
		s.Flow.Send(l.host.SpinUntil(s.due), pacer.Wait{Crowded: l.crowding.Crowded(now)})
	}
	l.served++
	l.unread += readAhead
	l.Refresh(s)
}

func (l *Loop) sendOnLink(due pacer.Time) {
	s := l.link.Peek().Flow
	now := l.host.SpinUntil(max(due, s.member.Due()))
	l.link.Occupy(due) // a guest has waited for the budget too
	wait := l.link.Pop(now)
	wait.Crowded = l.crowding.Crowded(now)
	s.Flow.Send(now, wait)
	l.link.budget.spend(now, l.link.rate.TimeFor(s.offer.Size))
	l.Refresh(s)
}
