package ring

const blockItems = 64

// Queue is a first-in, first-out queue whose items never move, so it grows without a pause.
// The zero value is empty.
type Queue[T any] struct {
	// Pool, if set before the first push, is where the queue takes its blocks from and returns them to.
	Pool *Pool[T]

	blocks      Ring[*queueBlock[T]]
	head, count int
}

// Pool holds the spare blocks of any number of queues. The zero value has none.
type Pool[T any] struct{ spare *queueBlock[T] }

func (p *Pool[T]) get() *queueBlock[T] {
	block := p.spare
	if block == nil {
		return new(queueBlock[T])
	}
	p.spare = block.next
	return block
}

func (p *Pool[T]) put(block *queueBlock[T]) { block.next, p.spare = p.spare, block }

type queueBlock[T any] struct {
	next  *queueBlock[T] // while it is spare
	items [blockItems]T
}

// Reserve takes the memory for so many items now. The queue must be unused.
func (q *Queue[T]) Reserve(items int) {
	blocks := make([]queueBlock[T], items/blockItems+2) // the first and the last may be partly used
	q.Pool, q.blocks = new(Pool[T]), New[*queueBlock[T]](len(blocks))
	for i := range blocks {
		q.Pool.put(&blocks[i])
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
	if q.Pool == nil {
		q.Pool = new(Pool[T])
	}
	if q.blocks.Free() == 0 {
		q.blocks.Grow()
	}
	*q.blocks.Push() = q.Pool.get()
}

// PopFront removes the oldest item.
func (q *Queue[T]) PopFront() {
	q.head++
	q.count--
	switch {
	case q.head == blockItems:
		q.Pool.put(*q.blocks.At(0))
		q.blocks.PopFront()
		q.head = 0
	case q.count == 0:
		q.head = 0
	}
}

// Truncate removes all but the n oldest items.
func (q *Queue[T]) Truncate(n int) {
	q.count = n
	for blocks := q.blocks.Len(); (blocks-2)*blockItems >= q.head+n; blocks-- { // one is kept for the next push
		q.Pool.put(*q.blocks.Back())
		q.blocks.Truncate(blocks - 1)
	}
}
