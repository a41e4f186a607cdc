// Package ring holds the first-in, first-out stores behind every queue. A Ring takes its memory when it is
// made. A Queue or an Arena takes one more block when it is longer than ever before, and then keeps it.
package ring

// Ring is a double-ended queue of fixed capacity.
type Ring[T any] struct {
	items       []T
	head, count int
}

// New returns a ring with room for capacity items.
func New[T any](capacity int) Ring[T] {
	return Ring[T]{items: make([]T, capacity)}
}

// Len returns the number of items held.
func (r *Ring[T]) Len() int { return r.count }

// Free returns the number of items that can still be pushed.
func (r *Ring[T]) Free() int { return len(r.items) - r.count }

// At returns the i-th item from the front. It is valid until that item is removed.
func (r *Ring[T]) At(i int) *T {
	i += r.head
	if i >= len(r.items) {
		i -= len(r.items)
	}
	return &r.items[i]
}

// Back returns the newest item.
func (r *Ring[T]) Back() *T { return r.At(r.count - 1) }

// Push adds a slot at the back, and returns it for the caller to fill. The ring must not be full.
func (r *Ring[T]) Push() *T {
	if r.Free() == 0 {
		panic("ring: push to a full ring")
	}
	r.count++
	return r.Back()
}

// PopFront removes the oldest item. A ring that becomes empty starts again at its first slot, so a
// queue that is usually short never touches the rest of its memory.
func (r *Ring[T]) PopFront() {
	r.head++
	r.count--
	if r.head == len(r.items) || r.count == 0 {
		r.head = 0
	}
}

// Truncate removes all but the n oldest items.
func (r *Ring[T]) Truncate(n int) { r.count = n }

// Grow doubles the capacity.
func (r *Ring[T]) Grow() {
	items := make([]T, max(2*len(r.items), 16))
	for i := range r.count {
		items[i] = *r.At(i)
	}
	r.items, r.head = items, 0
}
