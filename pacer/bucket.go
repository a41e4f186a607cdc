package pacer

import (
	"errors"
	"time"

	"evenflow/internal/ring"
)

// ErrFull is the answer to an item that finds no room. Nothing that was
// accepted earlier is dropped for it.
var ErrFull = errors.New("pacer: the bucket is full")

// Bucket is a bounded queue that drains at a fixed rate. It has no goroutine,
// lock or clock: push items, ask when the oldest is due, and pop it then.
type Bucket[T any] struct {
	line     Line
	items    ring.Ring[sized[T]]
	fixed    bool // items may not grow
	level    Size
	capacity Size
}

type sized[T any] struct {
	item T
	size Size
}

// NewBucket returns an empty bucket. It panics if c has no rate.
func NewBucket[T any](c Config) *Bucket[T] {
	return &Bucket[T]{
		line:     NewLine(c),
		items:    ring.New[sized[T]](c.MaxItems),
		fixed:    c.MaxItems > 0,
		capacity: c.Capacity,
	}
}

// Fits reports whether [Bucket.Push] would accept an item. One that finds the
// bucket empty and the line free does not wait, so it fits whatever its size.
func (b *Bucket[T]) Fits(now Time, size Size) bool {
	if size < 0 || b.fixed && b.items.Free() == 0 {
		return false
	}
	return size <= b.capacity-b.level || b.Len() == 0 && b.line.Due() <= now
}

// Push queues an item, or returns [ErrFull].
func (b *Bucket[T]) Push(now Time, item T, size Size) error {
	if !b.Fits(now, size) {
		return ErrFull
	}
	if b.Len() == 0 {
		b.line.Resume(now)
	}
	if b.items.Free() == 0 {
		b.items.Grow()
	}
	*b.items.Push() = sized[T]{item, size}
	b.level += size
	return nil
}

// Due returns when the oldest item may leave, or [Never] if the bucket is empty.
func (b *Bucket[T]) Due() Time {
	if b.Len() == 0 {
		return Never
	}
	return b.line.Due()
}

// Peek returns the oldest item and leaves it queued. It reports false if there is none.
func (b *Bucket[T]) Peek() (item T, ok bool) {
	if b.Len() == 0 {
		return item, false
	}
	return b.items.At(0).item, true
}

// Pop removes the oldest item if it is due, and records that it left at now.
func (b *Bucket[T]) Pop(now Time) (item T, ok bool) {
	if b.Len() == 0 || now < b.line.Due() {
		return item, false
	}
	oldest := *b.items.At(0)
	*b.items.At(0) = sized[T]{} // let the collector have it
	b.items.PopFront()
	b.level -= oldest.size
	b.line.Send(now, oldest.size)
	return oldest.item, true
}

// Len returns the number of items waiting.
func (b *Bucket[T]) Len() int { return b.items.Len() }

// Level returns the total size of the items waiting.
func (b *Bucket[T]) Level() Size { return b.level }

// WrittenOff returns the total of lost time that was beyond [MaxDebt].
func (b *Bucket[T]) WrittenOff() time.Duration { return b.line.WrittenOff() }
