package pacer

import (
	"container/heap"
	"time"
)

// Priority says which of several waiting items goes first.
type Priority int

// The priorities, from last to first.
const (
	Low Priority = iota - 1
	Normal
	High
	// Reserved is for constant-rate flows on a [Link], whose sum the caller keeps within its rate.
	Reserved

	priorities = int(Reserved-Low) + 1
)

// rank is a priority's place in an array, first to last.
func (p Priority) rank() int { return int(Reserved - p) }

// mostOwed is the furthest that a flow can be behind its equals, in items of the largest size.
const mostOwed = 16

// Link shares one rate among flows that each have a bucket of their own. A flow
// offers its next item when that is due, and the link says whose turn it is.
//
// A higher priority goes first, so it waits only for the item that is leaving.
// Equals share by size. The link is never idle while an item waits, and it never
// runs over its rate: unlike a [Line], it does not repay lost time.
type Link[T any] struct {
	line    Line
	queues  [priorities]turns[T]
	waiting int

	// Time in which the link stood idle because its caller was late: in all, and
	// the last stretch of it. That holds up every flow, but is no wait for the link.
	stalled, lastStall time.Duration
	resumed            Time

	// The largest item in this second and in the one before.
	largest, largestBefore Size
	second                 Time
}

// Member is a flow on a Link. It has at most one item waiting there.
type Member[T any] struct {
	Flow T
	// Rate is the flow's own.
	Rate Rate

	priority Priority
	size     Size
	due      Time
	stalled  time.Duration // the link's, at due
	// A flow that has had less than its equals is owed. Those that are go first, by
	// their deadline, so that each keeps its own rate as closely as can be.
	owed     bool
	deadline Time
	// served is how far this flow has got, on a scale of size that its equals
	// share. The one that is furthest behind goes next (start-time fair queueing).
	served  Size
	index   int
	waiting bool
}

// NewLink returns an idle link. It uses the rate and the tolerance of c.
func NewLink[T any](c Config) *Link[T] {
	return &Link[T]{line: NewLine(Config{Rate: c.Rate, Tolerance: c.Tolerance})}
}

// SetRate changes the rate from the next item on.
func (l *Link[T]) SetRate(r Rate) { l.line.SetRate(r) }

// Offer queues a member's next item, which is or was due at the given time.
func (l *Link[T]) Offer(m *Member[T], due Time, size Size, p Priority) {
	if l.waiting == 0 {
		if due > l.line.Due() {
			l.queues[p.rank()].served += mostOwed * l.credit() // the link itself had room to spare
		}
		l.line.Resume(due)
	}
	l.waiting++
	q := &l.queues[p.rank()]
	if p != m.priority {
		m.served = q.served
	}
	// A flow that its own rate held back keeps its claim, up to a limit. So does one that was idle.
	m.served = max(m.served, q.served-mostOwed*l.credit())
	m.owed, m.deadline = m.served < q.served, due.Add(m.Rate.TimeFor(size))
	m.priority, m.size, m.due, m.waiting = p, size, due, true
	m.stalled = l.stalled - min(max(l.resumed.Sub(due), 0), l.lastStall)
	heap.Push(q, m)
}

// Waiting reports whether the member has an item on offer.
func (m *Member[T]) Waiting() bool { return m.waiting }

// Due returns when the item on offer was due.
func (m *Member[T]) Due() Time { return m.due }

// Withdraw takes back a member's item, if it has one on offer.
func (l *Link[T]) Withdraw(m *Member[T]) {
	if m.waiting {
		heap.Remove(&l.queues[m.priority.rank()], m.index)
		m.waiting = false
		l.waiting--
	}
}

// Peek returns the member whose turn it is, or nil.
func (l *Link[T]) Peek() *Member[T] {
	for i := range l.queues {
		if q := &l.queues[i]; len(q.members) > 0 {
			return q.members[0]
		}
	}
	return nil
}

// Due returns when that member may send, or [Never] if there is none.
func (l *Link[T]) Due() Time {
	if l.waiting == 0 {
		return Never
	}
	return max(l.line.Due(), l.Peek().due)
}

// Pop records that the member from Peek sent its item at now, which is not before
// Due. Give the result to [Line.Hold].
func (l *Link[T]) Pop(now Time) Wait {
	m := l.Peek()
	held := max(l.line.Due().Sub(m.due)-(l.stalled-m.stalled), 0)
	if late := now.Sub(l.Due()) - l.line.tolerance; late > 0 {
		l.stalled, l.lastStall, l.resumed = l.stalled+late, late, l.Due().Add(late)
	}
	l.Withdraw(m)
	q := &l.queues[m.priority.rank()]
	q.served = max(q.served, m.served)
	m.served += m.size
	// Priorities with nothing waiting have room to spare, so none of their flows is ahead of its share.
	for i := range m.priority.rank() {
		l.queues[i].served += m.size * mostOwed
	}

	if now.Sub(l.second).Abs() > time.Second {
		l.largest, l.largestBefore, l.second = 0, l.largest, now
	}
	l.largest = max(l.largest, m.size)
	l.Charge(now, m.size)
	return Wait{Held: held, Credit: l.credit()}
}

// Occupy says that something else has had the link until the given time.
func (l *Link[T]) Occupy(until Time) { l.line.Resume(until) }

// Charge accounts for work that was sent at now without waiting for its turn.
func (l *Link[T]) Charge(now Time, size Size) {
	l.line.Resume(now.Add(-l.line.tolerance))
	l.line.Send(l.line.Due(), size)
}

func (l *Link[T]) credit() Size { return max(l.largest, l.largestBefore) }

// turns is a heap of the members of one priority.
type turns[T any] struct {
	members []*Member[T]
	served  Size
}

func (t *turns[T]) Len() int { return len(t.members) }

func (t *turns[T]) Less(i, j int) bool {
	a, b := t.members[i], t.members[j]
	switch {
	case a.owed != b.owed:
		return a.owed
	case a.owed || a.served == b.served:
		return a.deadline < b.deadline
	}
	return a.served < b.served
}

func (t *turns[T]) Swap(i, j int) {
	t.members[i], t.members[j] = t.members[j], t.members[i]
	t.members[i].index, t.members[j].index = i, j
}

func (t *turns[T]) Push(x any) {
	m := x.(*Member[T])
	m.index, t.members = len(t.members), append(t.members, m)
}

func (t *turns[T]) Pop() any {
	last := len(t.members) - 1
	m := t.members[last]
	t.members[last], t.members = nil, t.members[:last]
	return m
}
