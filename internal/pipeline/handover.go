package pipeline

import (
	"sync/atomic"

	"evenflow/internal/datagram"
)

// handover is a queue of datagrams from one goroutine to one other. It has no lock, so
// the pacing thread can be at either end, and it does not allocate once it is made.
type handover struct {
	slots []datagram.Datagram
	ends  []uint64 // for each slot, the count of bytes used up to the end of its data
	bytes []byte

	pushed, popped atomic.Uint64 // slots
	used, freed    atomic.Uint64 // bytes, those skipped at the end of the memory included
	reservedAt     uint64        // owned by the producer

	// next is the queue that the producer has moved on to, if it has.
	next atomic.Pointer[handover]
}

// leastHandover leaves room for a datagram of any size, wherever the last one ended.
const leastHandover = 3 * datagram.MaxSize

func newHandover(size int) *handover {
	const smallestAverage = 512
	size = max(size, leastHandover)
	slots := size / smallestAverage
	return &handover{slots: make([]datagram.Datagram, slots), ends: make([]uint64, slots), bytes: make([]byte, size)}
}

// reserve returns room for n bytes in one piece, or reports false. It is for the producer.
func (h *handover) reserve(n int) (room []byte, ok bool) {
	size, start := uint64(len(h.bytes)), h.used.Load()
	if left := size - start%size; uint64(n) > left {
		start += left
	}
	if h.pushed.Load()-h.popped.Load() == uint64(len(h.slots)) || start+uint64(n)-h.freed.Load() > size {
		return nil, false
	}
	h.reservedAt = start
	return h.bytes[start%size:][:n:n], true
}

// push queues d, whose data starts the room that reserve last gave.
func (h *handover) push(d *datagram.Datagram, data []byte) {
	i, end := h.pushed.Load()%uint64(len(h.slots)), h.reservedAt+uint64(len(data))
	h.slots[i], h.ends[i] = *d, end
	h.slots[i].Data = data
	h.used.Store(end)
	h.pushed.Add(1)
}

// front returns some of the oldest datagrams, or none if the queue is empty. It is for the consumer.
func (h *handover) front() []datagram.Datagram {
	popped, size := h.popped.Load(), uint64(len(h.slots))
	first := popped % size
	return h.slots[first:min(first+h.pushed.Load()-popped, size)]
}

// pop frees the n oldest datagrams.
func (h *handover) pop(n int) {
	if n > 0 {
		h.freed.Store(h.ends[(h.popped.Load()+uint64(n)-1)%uint64(len(h.slots))])
		h.popped.Add(uint64(n))
	}
}

// crowded reports whether over a quarter of the memory or of the slots is in use.
func (h *handover) crowded() bool {
	return 4*(h.used.Load()-h.freed.Load()) > uint64(len(h.bytes)) || 4*(h.pushed.Load()-h.popped.Load()) > uint64(len(h.slots))
}

// signal wakes a goroutine that waits on a channel with room for one. It never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
