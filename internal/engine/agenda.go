package engine

import (
	"container/heap"
	"slices"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Slot is a flow's place in an engine. Everything in this file is for the
// pacing thread: call it from a Flow, a read function or [Engine.Do].
type Slot struct {
	Flow      Flow
	Precision timer.Precision

	due    pacer.Time
	index  int
	member pacer.Member[*Slot]
	offer  Offer
}

// Add starts driving a flow.
func (e *Engine) Add(s *Slot) {
	s.due, s.member.Flow = s.Flow.Due(), s
	heap.Push(&e.agenda, s)
}

// Remove stops driving a flow. Forget its watches first.
func (e *Engine) Remove(s *Slot) {
	if s.member.Waiting() {
		e.link.Withdraw(&s.member)
	}
	heap.Remove(&e.agenda, s.index)
}

// Refresh asks a flow again when it is due. The engine does so itself after
// each of the flow's sends and reads.
func (e *Engine) Refresh(s *Slot) {
	due := pacer.Never // while it waits for the link
	if !s.member.Waiting() {
		due = s.Flow.Due()
	}
	if due != s.due {
		s.due = due
		heap.Fix(&e.agenda, s.index)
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
func (e *Engine) Watch(s *Slot, source timer.Source, read func(now pacer.Time, limit int)) (*Watch, error) {
	token := slices.Index(e.watches, nil)
	if token < 0 {
		token = len(e.watches)
		e.watches = append(e.watches, nil)
	}
	if err := e.waiter.Watch(source, int32(token)); err != nil {
		return nil, err
	}
	e.watches[token] = &Watch{s, source, read, int32(token)}
	return e.watches[token], nil
}

// Forget ends a watch. Its source may be closed afterwards.
func (e *Engine) Forget(w *Watch) {
	e.waiter.Forget(w.source)
	e.watches[w.token] = nil
}

// agenda is a heap of slots, the soonest due first.
type agenda []*Slot

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due < a[j].due }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *agenda) Push(x any) {
	s := x.(*Slot)
	s.index = len(*a)
	*a = append(*a, s)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	s := (*a)[last]
	*a = slices.Delete(*a, last, last+1)
	return s
}
