package rtp

import (
	"time"

	"evenflow/internal/ring"
	"evenflow/pacer"
)

// Reorder puts one source's packets back in order and drops duplicates. A packet that is in order is
// emitted at once, except the very first, which is held for a third of the wait in case earlier ones
// follow. It has no clock, and allocates only when it holds more than ever before.
type Reorder struct {
	// Lost counts missing packets that were given up on. Late counts packets dropped because they came
	// after that, or were far outside the sequence, and Duplicates those dropped because they had
	// already come.
	Lost, Late, Duplicates uint64

	emit func(payload []byte, arrived pacer.Time)
	wait time.Duration
	size pacer.Size

	started  bool
	opening  bool // nothing has been emitted yet, so it is not known where the sequence starts
	next     uint16
	accepted pacer.Time // when a packet last fitted the sequence
	restart  restartDetector
	slots    []slot // by sequence number; half lie ahead of next, half behind
	arrivals ring.Ring[arrival]
	store    ring.Arena
	holding  int
	fresh    *Reorder // given to Adopt, and waiting until this buffer is empty
}

type slot struct {
	sequence   uint16
	seen, held bool
	arrival
}

type arrival struct {
	at       pacer.Time
	payload  []byte
	sequence uint16
}

// NewReorder returns a buffer that waits up to wait for a missing packet, holding up to size bytes
// meanwhile. It calls emit with each payload, in order.
func NewReorder(wait time.Duration, size pacer.Size, emit func(payload []byte, arrived pacer.Time)) *Reorder {
	const smallestUsual = 188
	window := 256
	for window < int(size/smallestUsual) && window < 1<<14 {
		window *= 2
	}
	return &Reorder{
		emit: emit, wait: wait, size: size,
		slots: make([]slot, 2*window), arrivals: ring.New[arrival](window),
	}
}

func (r *Reorder) slot(sequence uint16) *slot { return &r.slots[int(sequence)%len(r.slots)] }

// Put adds a packet, and emits every packet that is now in order.
func (r *Reorder) Put(now pacer.Time, p Packet) {
	r.adoptIfEmpty()
	ahead, window := int(int16(p.Sequence-r.next)), len(r.slots)/2
	fits := r.started && ahead >= 0 && ahead < window
	restarted := r.restart.observe(p.Sequence, fits)
	if !fits {
		// Packets from just behind the expected number are taken to be late, not a restart, unless no
		// packet has fitted the sequence for twice the wait.
		mayBeLate := ahead < 0 && ahead >= -window && now.Sub(r.accepted) <= 2*r.wait
		if r.started && (!restarted || mayBeLate) {
			r.drop(p.Sequence)
			return
		}
		r.Reset()
		r.started, r.opening, r.next = true, true, p.Sequence-uint16(window/4)
	}
	if at := r.slot(p.Sequence); at.held {
		r.Duplicates++
		return
	}
	r.accepted = now
	for p.Sequence != r.next {
		if r.hold(now, p) {
			return
		}
		r.skip() // out of room
	}
	*r.slot(p.Sequence) = slot{sequence: p.Sequence, seen: true}
	r.next, r.opening = r.next+1, false
	r.emit(p.Payload, now)
	r.release()
}

func (r *Reorder) drop(sequence uint16) {
	if at := r.slot(sequence); at.seen && at.sequence == sequence {
		r.Duplicates++
	} else {
		r.Late++
	}
}

func (r *Reorder) hold(now pacer.Time, p Packet) bool {
	if r.arrivals.Free() == 0 || r.arrivals.Len() > 0 && pacer.Size(r.store.Size()+len(p.Payload)) > r.size || len(p.Payload) > ring.MaxString {
		return false
	}
	a := arrival{now, r.store.Store(p.Payload), p.Sequence}
	*r.arrivals.Push(), *r.slot(p.Sequence) = a, slot{p.Sequence, true, true, a}
	r.holding++
	return true
}

// skip gives up on the next packet.
func (r *Reorder) skip() {
	*r.slot(r.next) = slot{}
	r.next++
	if !r.opening {
		r.Lost++
	}
	r.release()
}

// release emits the held packets that are now in order.
func (r *Reorder) release() {
	for at := r.slot(r.next); at.held; at = r.slot(r.next) {
		at.held, r.opening = false, false
		r.next++
		r.holding--
		r.emit(at.payload, at.at)
	}
	for r.arrivals.Len() > 0 && int16(r.arrivals.At(0).sequence-r.next) < 0 {
		r.store.Release(len(r.arrivals.At(0).payload))
		r.arrivals.PopFront()
	}
}

// Adopt takes over the wait and the memory of fresh, which must be unused. The change takes effect
// once this buffer is empty.
func (r *Reorder) Adopt(fresh *Reorder) {
	r.fresh = fresh
	r.adoptIfEmpty()
}

func (r *Reorder) adoptIfEmpty() {
	if fresh := r.fresh; fresh != nil && r.arrivals.Len() == 0 {
		r.wait, r.size, r.slots, r.arrivals, r.fresh = fresh.wait, fresh.size, fresh.slots, fresh.arrivals, nil
	}
}

// Held returns how many packets are waiting for an earlier one.
func (r *Reorder) Held() int { return r.holding }

// Due returns when to call Expire, or pacer.Never.
func (r *Reorder) Due() pacer.Time {
	if r.arrivals.Len() == 0 {
		return pacer.Never
	}
	if r.opening {
		return r.arrivals.At(0).at.Add(r.wait / 3)
	}
	return r.arrivals.At(0).at.Add(r.wait)
}

// Expire gives up on the missing packets whose wait is over, and emits those that were held behind
// them.
func (r *Reorder) Expire(now pacer.Time) {
	for r.arrivals.Len() > 0 && r.Due() <= now {
		r.skip()
	}
}

// Reset emits all that is held, and takes the next packet as the start of a sequence.
func (r *Reorder) Reset() {
	r.Expire(pacer.Never)
	r.started = false
}
