package pacer

import (
	"container/heap"
	"time"
)

// Priority says which of several waiting items goes first.
type Priority int

// The priorities, from lowest to highest.
const (
	Low Priority = iota - 1
	Normal
	High
	// Reserved is for constant-rate flows on a [Link]. The caller must keep the sum of their rates
	// within the link's.
	Reserved

	priorities = int(Reserved-Low) + 1
)

// rank returns a priority's index in an array that has the highest priority first.
func (p Priority) rank() int { return int(Reserved - p) }

// maxLagItems limits how far a flow can be behind others of its priority, and so how much it can later
// catch up. It is counted in items of the largest recent size.
const maxLagItems = 16

// Link shares one rate among flows that each have a bucket of their own. A flow
// offers its next item when that is due, and the link says whose turn it is.
//
// A higher priority goes first, so it waits only for the item that is leaving. Flows of the same
// priority share the link equally by size, not by number of items. The link is never idle while an
// item waits, and it never runs over its rate: unlike a [Line], it does not repay lost time.
type Link[T any] struct {
	line    Line
	queues  [priorities]memberHeap[T]
	waiting int

	// stalled is the total time that the link stood idle because its caller was late. The latest such
	// stall lasted lastStall and ended at resumed. Stalls delay every flow, but are left out of
	// Wait.Held.
	stalled, lastStall time.Duration
	resumed            Time

	// The largest item in this second and in the one before.
	largest, largestBefore Size
	second                 Time
}

// Member is a flow on a Link. It has at most one item waiting there.
type Member[T any] struct {
	Flow T
	// Rate is the rate of the flow's own bucket.
	Rate Rate

	priority Priority
	size     Size
	due      Time
	stalled  time.Duration // the value of Link.stalled when the item fell due
	// behind is set if the flow has been served less than others of its priority. Such flows go first,
	// earliest deadline first, so that each keeps as close to its own rate as it can.
	behind   bool
	deadline Time
	// served is the flow's virtual time in start-time fair queueing: it grows by the size of each item
	// sent. Among flows that are not behind, the one with the lowest goes next.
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
			// The link has been idle, so advance virtual time: past use need not count against any flow.
			l.queues[p.rank()].served += maxLagItems * l.largestRecent()
		}
		l.line.Resume(due)
	}
	l.waiting++
	q := &l.queues[p.rank()]
	if p != m.priority {
		m.served = q.served
	}
	// A flow that was idle, or held back by its own rate, may catch up on the share that it did not
	// use, up to maxLagItems.
	m.served = max(m.served, q.served-maxLagItems*l.largestRecent())
	m.behind, m.deadline = m.served < q.served, due.Add(m.Rate.TimeFor(size))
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

// Due returns when the member from [Link.Peek] may send, or [Never] if there is none.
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
	// Every higher priority has nothing waiting, so its flows have had all that they asked for.
	// Advance its virtual time, so that none of them counts as ahead of its share.
	for i := range m.priority.rank() {
		l.queues[i].served += m.size * maxLagItems
	}

	if now.Sub(l.second).Abs() > time.Second {
		l.largest, l.largestBefore, l.second = 0, l.largest, now
	}
	l.largest = max(l.largest, m.size)
	l.Charge(now, m.size)
	return Wait{Held: held, Credit: l.largestRecent()}
}

// Occupy marks the link as busy until the given time, with traffic that it did not schedule.
func (l *Link[T]) Occupy(until Time) { l.line.Resume(until) }

// Charge accounts for work that was sent at now without waiting for its turn.
func (l *Link[T]) Charge(now Time, size Size) {
	l.line.Resume(now.Add(-l.line.tolerance))
	l.line.Send(l.line.Due(), size)
}

func (l *Link[T]) largestRecent() Size { return max(l.largest, l.largestBefore) }

// memberHeap holds the waiting members of one priority, with the next to send on top.
type memberHeap[T any] struct {
	members []*Member[T]
	served  Size // this priority's virtual time
}

func (t *memberHeap[T]) Len() int { return len(t.members) }

func (t *memberHeap[T]) Less(i, j int) bool {
	a, b := t.members[i], t.members[j]
	switch {
	case a.behind != b.behind:
		return a.behind
	case a.behind || a.served == b.served:
		return a.deadline < b.deadline
	}
	return a.served < b.served
}

func (t *memberHeap[T]) Swap(i, j int) {
	t.members[i], t.members[j] = t.members[j], t.members[i]
	t.members[i].index, t.members[j].index = i, j
}

func (t *memberHeap[T]) Push(x any) {
	m := x.(*Member[T])
	m.index, t.members = len(t.members), append(t.members, m)
}

func (t *memberHeap[T]) Pop() any {
	last := len(t.members) - 1
	m := t.members[last]
	t.members[last], t.members = nil, t.members[:last]
	return m
}
