package engine

import (
	"container/heap"
	"slices"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Slot is a flow's place in a loop.
type Slot struct {
	Flow      Flow
	Precision timer.Precision

	due    pacer.Time
	index  int
	member pacer.Member[*Slot]
	offer  Offer
}

// Add starts driving a flow.
func (l *Loop) Add(s *Slot) {
	s.due, s.member.Flow = s.Flow.Due(), s
	heap.Push(&l.timers, s)
}

// Remove stops driving a flow. Forget its watches first.
func (l *Loop) Remove(s *Slot) {
	if s.member.Waiting() {
		l.link.Withdraw(&s.member)
	}
	heap.Remove(&l.timers, s.index)
}

// Refresh asks a flow again when it is due. The loop does so itself after
// each of the flow's sends and reads.
func (l *Loop) Refresh(s *Slot) {
	due := pacer.Never // while it waits for the link
	if !s.member.Waiting() {
		due = s.Flow.Due()
	}
	if due != s.due {
		s.due = due
		heap.Fix(&l.timers, s.index)
	}
}

// Watch is a source of input for a flow.
type Watch struct {
	slot   *Slot
	source timer.Source
	read   func(now pacer.Time, limit int)
	token  int32
}

// Watch calls read whenever source is ready and there is time to spare. read
// takes at most limit datagrams, and is called again for any that it leaves.
func (l *Loop) Watch(s *Slot, source timer.Source, read func(now pacer.Time, limit int)) (*Watch, error) {
	token := slices.Index(l.watches, nil)
	if token < 0 {
		token = len(l.watches)
		l.watches = append(l.watches, nil)
	}
	if err := l.host.Watch(source, int32(token)); err != nil {
		return nil, err
	}
	l.watches[token] = &Watch{s, source, read, int32(token)}
	return l.watches[token], nil
}

// Forget ends a watch. Its source may be closed afterwards.
func (l *Loop) Forget(w *Watch) {
	l.host.Forget(w.source)
	l.watches[w.token] = nil
}

// timerHeap is a heap of slots, the soonest due first.
type timerHeap []*Slot

func (a timerHeap) Len() int           { return len(a) }
func (a timerHeap) Less(i, j int) bool { return a[i].due < a[j].due }

func (a timerHeap) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *timerHeap) Push(x any) {
	s := x.(*Slot)
	s.index = len(*a)
	*a = append(*a, s)
}

func (a *timerHeap) Pop() any {
	last := len(*a) - 1
	s := (*a)[last]
	*a = slices.Delete(*a, last, last+1)
	return s
}
