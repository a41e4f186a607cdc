package engine

import (
	"time"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

const (
	// MaxRead is the most datagrams that one read is asked for.
	MaxRead = 32

	// When a send is due within sendWindow, the loop prepares it and spins, and starts nothing else.
	sendWindow = 12 * time.Microsecond
	// stageTime is about what handing a datagram to the kernel ahead of time takes.
	stageTime = 3 * time.Microsecond
	// readTime is a generous guess at what reading one datagram takes.
	readTime = 2 * time.Microsecond

	// Sends can leave no time for reading. Input comes in bursts, so reading must be able to outrun
	// sending: each send adds readsPerSend datagrams to a backlog of reading.
	readsPerSend = 4
	// From smallBacklog on, a short read may use the send window if shortReadTime is left of it. That
	// keeps datagrams from clumping at 1 Gb/s. From largeBacklog on, reading goes before sending.
	smallBacklog  = 2 * MaxRead
	largeBacklog  = 4 * MaxRead
	shortRead     = 8
	shortReadTime = 4 * time.Microsecond

	// Go interrupts a goroutine that has run for 10 ms, and may move it to another thread. So the loop yields sooner.
	yieldAfter = 6 * time.Millisecond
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
	backlog  int      // datagrams that may be waiting to be read; 0 once no source was ready
	served   int      // sends since the last yield
	awake    bool     // sends were too close together to sleep between, as of the last yield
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
	case ran > yieldAfter:
		l.host.Yield()
		l.yielded, l.awake, l.served = now, ran < time.Duration(l.served)*awakeGap, 0
	case l.backlog >= largeBacklog:
		l.pollAndRead(now, MaxRead)
	case l.backlog >= smallBacklog && spare > shortReadTime && spare <= sendWindow:
		l.pollAndRead(now, shortRead)
	case spare <= sendWindow && linkIsNext:
		if spare > stageTime {
			next.Flow.Stage()
		}
		l.sendOnLink(due)
	case spare <= sendWindow:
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
	l.backlog += readsPerSend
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
