package pacer

import (
	"errors"
	"slices"
	"time"

	"evenflow/internal/ring"
)

// ErrFull is returned when the bucket has no room for an item. Items that were accepted earlier are
// never dropped to make room.
var ErrFull = errors.New("pacer: the bucket is full")

// Bucket is a bounded queue that drains at a fixed rate. It has no goroutine,
// lock or clock: push items, ask when the next is due, and pop it then.
//
// Items of one priority leave in order, after any of a higher one. Each priority
// has the whole capacity to itself, so that a flood of video leaves room for audio.
type Bucket[T any] struct {
	line     Line
	lanes    [priorities]lane[T]
	peeked   *lane[T]
	count    int
	level    Size
	capacity Size
	maxItems int
}

// lane is the queue of one priority.
type lane[T any] struct {
	items ring.Queue[sized[T]]
	level Size
}

type sized[T any] struct {
	item T
	size Size
}

// NewBucket returns an empty bucket. It panics if c has no rate. If c.MaxItems is set, memory is
// reserved for Normal and for the priorities listed in others.
func NewBucket[T any](c Config, others ...Priority) *Bucket[T] {
	b := &Bucket[T]{line: NewLine(c), capacity: c.Capacity, maxItems: c.MaxItems}
	if c.MaxItems > 0 {
		for _, p := range append(slices.Clip(others), Normal) {
			b.lanes[p.rank()].items.Reserve(c.MaxItems)
		}
	}
	return b
}

// Fits reports whether an item would be accepted. An item that arrives while the bucket is empty and
// the line is free can leave at once, so it fits whatever its size.
func (b *Bucket[T]) Fits(now Time, size Size, p Priority) bool {
	l := &b.lanes[p.rank()]
	if size < 0 || b.maxItems > 0 && l.items.Len() >= b.maxItems {
		return false
	}
	return size <= b.capacity-l.level || b.count == 0 && b.line.Due() <= now
}

// Push queues an item of Normal priority, or returns [ErrFull].
func (b *Bucket[T]) Push(now Time, item T, size Size) error { return b.PushAt(now, item, size, Normal) }

// PushAt queues an item at a priority, or returns [ErrFull].
func (b *Bucket[T]) PushAt(now Time, item T, size Size, p Priority) error {
	if !b.Fits(now, size, p) {
		return ErrFull
	}
	if b.count == 0 {
		b.line.Resume(now)
	}
	l := &b.lanes[p.rank()]

	*l.items.Push() = sized[T]{item, size}
	l.level += size
	b.level += size
	b.count++
	return nil
}

// Due returns when the next item may leave, or [Never] if the bucket is empty.
func (b *Bucket[T]) Due() Time {
	if b.count == 0 {
		return Never
	}
	return b.line.Due()
}

// Peek returns the next item and leaves it queued, or reports false. Pop will
// return that same item, whatever is pushed meanwhile.
func (b *Bucket[T]) Peek() (item T, ok bool) {
	if b.count == 0 {
		return item, false
	}
	for i := 0; b.peeked == nil; i++ {
		if b.lanes[i].items.Len() > 0 {
			b.peeked = &b.lanes[i]
		}
	}
	return b.peeked.items.At(0).item, true
}

// Pop removes the next item if it is due, and records that it left at now.
func (b *Bucket[T]) Pop(now Time) (item T, ok bool) {
	if b.count == 0 || now < b.line.Due() {
		return item, false
	}
	item, _ = b.Peek()
	l, size := b.peeked, b.peeked.items.At(0).size
	*l.items.At(0) = sized[T]{} // drop the reference, so that it can be garbage collected
	l.items.PopFront()
	l.level -= size
	b.level -= size
	b.count--
	b.peeked = nil
	b.line.Send(now, size)
	return item, true
}

// Line returns the bucket's schedule. Use it to call [Line.Hold], or to account for padding that is
// sent while the bucket is empty.
func (b *Bucket[T]) Line() *Line { return &b.line }

// Reconfigure changes the settings of a running bucket. Queued items stay, even beyond the new capacity, so
// it is quick however many there are. It reserves no memory for MaxItems.
func (b *Bucket[T]) Reconfigure(c Config) {
	fresh := NewLine(c)
	b.line.rate, b.line.carry, b.line.burst, b.line.tolerance = fresh.rate, 0, fresh.burst, fresh.tolerance
	b.line.credit = min(b.line.credit, b.line.burst)
	b.capacity, b.maxItems = c.Capacity, c.MaxItems
}

// Len returns the number of items waiting.
func (b *Bucket[T]) Len() int { return b.count }

// Level returns the total size of the items waiting.
func (b *Bucket[T]) Level() Size { return b.level }

// WrittenOff returns the total of lost time that was beyond [MaxDebt].
func (b *Bucket[T]) WrittenOff() time.Duration { return b.line.WrittenOff() }
