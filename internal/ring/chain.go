package ring

// Chain is a queue that can move to new memory without copying. Items stay in the
// ring that they were pushed to, and an older ring is let go once it is empty.
type Chain[T any] struct {
	newest  Ring[T]
	older   []Ring[T] // none is empty
	inOlder int
}

// NewChain returns a chain with room for capacity items.
func NewChain[T any](capacity int) Chain[T] { return Chain[T]{newest: New[T](capacity)} }

// Continue makes later pushes go to the memory of fresh, which must be unused.
func (c *Chain[T]) Continue(fresh Chain[T]) {
	if c.newest.Len() > 0 {
		c.older, c.inOlder = append(c.older, c.newest), c.Len()
	}
	c.newest = fresh.newest
}

// Len returns the number of items held.
func (c *Chain[T]) Len() int { return c.inOlder + c.newest.Len() }

// Free returns the number of items that can still be pushed.
func (c *Chain[T]) Free() int { return c.newest.Free() }

// At returns the i-th item from the front. It is valid until that item is removed.
func (c *Chain[T]) At(i int) *T {
	if i >= c.inOlder {
		return c.newest.At(i - c.inOlder)
	}
	r := 0
	for ; i >= c.older[r].Len(); r++ {
		i -= c.older[r].Len()
	}
	return c.older[r].At(i)
}

// Back returns the newest item.
func (c *Chain[T]) Back() *T { return c.At(c.Len() - 1) }

// Push adds a place at the back for the caller to fill. There must be one free.
func (c *Chain[T]) Push() *T { return c.newest.Push() }

// PopFront removes the oldest item.
func (c *Chain[T]) PopFront() {
	if c.inOlder == 0 {
		c.newest.PopFront()
		return
	}
	c.inOlder--
	if c.older[0].PopFront(); c.older[0].Len() == 0 {
		c.older[0], c.older = Ring[T]{}, c.older[1:]
	}
}

// Clear removes every item.
func (c *Chain[T]) Clear() {
	c.newest.Truncate(0)
	c.older, c.inOlder = nil, 0
}

// Grow doubles the capacity for new items.
func (c *Chain[T]) Grow() { c.newest.Grow() }

// ArenaChain is to an Arena what a Chain is to a Ring. Only its oldest string can be read.
type ArenaChain struct {
	newest Arena
	older  []Arena // none is empty
}

// NewArenaChain returns a chain with the room that [NewArena] gives.
func NewArenaChain(capacity, largest int) ArenaChain {
	return ArenaChain{newest: NewArena(capacity, largest)}
}

// Continue makes later strings go to the memory of fresh, which must be unused.
func (c *ArenaChain) Continue(fresh ArenaChain) {
	if c.newest.count > 0 {
		c.older = append(c.older, c.newest)
	}
	c.newest = fresh.newest
}

// Store copies b into the chain, and reports whether there was room.
func (c *ArenaChain) Store(b []byte) (Span, bool) { return c.newest.Store(b) }

// Bytes returns the oldest string, whose span s must be.
func (c *ArenaChain) Bytes(s Span) []byte {
	if len(c.older) > 0 {
		return c.older[0].Bytes(s)
	}
	return c.newest.Bytes(s)
}

// Release frees the oldest string, whose span s must be.
func (c *ArenaChain) Release(s Span) {
	if len(c.older) == 0 {
		c.newest.Release(s)
		return
	}
	if c.older[0].Release(s); c.older[0].count == 0 {
		c.older[0], c.older = Arena{}, c.older[1:]
	}
}
