package ring

const blockItems = 256

// Queue is a first-in, first-out queue whose items never move, so it grows without a pause.
// The zero value is empty.
type Queue[T any] struct {
	blocks      Ring[*queueBlock[T]]
	spare       *queueBlock[T]
	head, count int
}

type queueBlock[T any] struct {
	next  *queueBlock[T] // while it is spare
	items [blockItems]T
}

// Reserve takes the memory for so many items now. The queue must be unused.
func (q *Queue[T]) Reserve(items int) {
	blocks := make([]queueBlock[T], items/blockItems+2) // the first and the last may be partly used
	q.blocks = New[*queueBlock[T]](len(blocks))
	for i := range blocks {
		blocks[i].next, q.spare = q.spare, &blocks[i]
	}
}

// Len returns the number of items held.
func (q *Queue[T]) Len() int { return q.count }

// At returns the i-th item from the front. It is valid until that item is removed.
func (q *Queue[T]) At(i int) *T {
	place := uint(q.head + i)
	return &(*q.blocks.At(int(place / blockItems))).items[place%blockItems]
}

// Back returns the newest item.
func (q *Queue[T]) Back() *T { return q.At(q.count - 1) }

// Push adds a place at the back, and returns it for the caller to fill.
func (q *Queue[T]) Push() *T {
	if q.head+q.count == q.blocks.Len()*blockItems {
		q.addBlock()
	}
	q.count++
	return q.Back()
}

func (q *Queue[T]) addBlock() {
	if q.spare == nil {
		q.spare = new(queueBlock[T])
	}
	if q.blocks.Free() == 0 {
		q.blocks.Grow()
	}
	*q.blocks.Push(), q.spare = q.spare, q.spare.next
}

// PopFront removes the oldest item.
func (q *Queue[T]) PopFront() {
	q.head++
	q.count--
	switch {
	case q.head == blockItems:
		block := *q.blocks.At(0)
		q.blocks.PopFront()
		q.head, block.next, q.spare = 0, q.spare, block
	case q.count == 0:
		q.head = 0
	}
}

// Truncate removes all but the n oldest items.
func (q *Queue[T]) Truncate(n int) { q.count = n }
