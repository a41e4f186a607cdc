package rtp

import (
	"time"

	"evenflow/internal/ring"
	"evenflow/pacer"
)

// Reorder puts one source's packets back in order and drops duplicates. A packet
// that is in order passes at once, but for the first, which waits a third of the
// time for any before it. It has no clock, and does not allocate once made.
type Reorder struct {
	// Lost counts packets given up on. Of those dropped, Late came after that or
	// from far outside the sequence, and Duplicates had come before.
	Lost, Late, Duplicates uint64

	emit func(payload []byte, arrived pacer.Time)
	wait time.Duration

	started  bool
	opening  bool // nothing has been emitted yet, so it is not known where the sequence starts
	next     uint16
	accepted pacer.Time // when a packet last fitted the sequence
	restart  restartDetector
	places   []place // by sequence number; half lie ahead of next, half behind
	arrivals ring.Ring[arrival]
	store    ring.Arena
	holding  int
	fresh    *Reorder // to be adopted
}

type place struct {
	sequence   uint16
	seen, held bool
	arrival
}

type arrival struct {
	at       pacer.Time
	span     ring.Span
	sequence uint16
}

// NewReorder returns a buffer that waits so long for a missing packet, holding
// up to size bytes meanwhile. It calls emit with each payload, in order.
func NewReorder(wait time.Duration, size pacer.Size, emit func(payload []byte, arrived pacer.Time)) *Reorder {
	const smallestUsual = 188
	window := 256
	for window < int(size/smallestUsual) && window < 1<<14 {
		window *= 2
	}
	return &Reorder{
		emit: emit, wait: wait,
		places: make([]place, 2*window), arrivals: ring.New[arrival](window), store: ring.NewArena(int(size), 1<<16),
	}
}

func (r *Reorder) place(sequence uint16) *place { return &r.places[int(sequence)%len(r.places)] }

// Put takes a packet.
func (r *Reorder) Put(now pacer.Time, p Packet) {
	r.adoptIfEmpty()
	ahead, window := int(int16(p.Sequence-r.next)), len(r.places)/2
	fits := r.started && ahead >= 0 && ahead < window
	if restarted := r.restart.observe(p.Sequence, fits); !fits {
		// Packets from just behind may only be slow, unless nothing has fitted for a while.
		mayBeSlow := ahead < 0 && ahead >= -window && now.Sub(r.accepted) <= 2*r.wait
		if r.started && (!restarted || mayBeSlow) {
			r.drop(p.Sequence)
			return
		}
		r.Reset()
		r.started, r.opening, r.next = true, true, p.Sequence-uint16(window/4)
	}
	if at := r.place(p.Sequence); at.held {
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
	*r.place(p.Sequence) = place{sequence: p.Sequence, seen: true}
	r.next, r.opening = r.next+1, false
	r.emit(p.Payload, now)
	r.release()
}

func (r *Reorder) drop(sequence uint16) {
	if at := r.place(sequence); at.seen && at.sequence == sequence {
		r.Duplicates++
	} else {
		r.Late++
	}
}

func (r *Reorder) hold(now pacer.Time, p Packet) bool {
	if r.arrivals.Free() == 0 {
		return false
	}
	span, ok := r.store.Store(p.Payload)
	if ok {
		a := arrival{now, span, p.Sequence}
		*r.arrivals.Push(), *r.place(p.Sequence) = a, place{p.Sequence, true, true, a}
		r.holding++
	}
	return ok
}

// skip gives up on the next packet.
func (r *Reorder) skip() {
	*r.place(r.next) = place{}
	if r.next++; !r.opening {
		r.Lost++
	}
	r.release()
}

// release emits the held packets that are now in order.
func (r *Reorder) release() {
	for at := r.place(r.next); at.held; at = r.place(r.next) {
		at.held, r.opening = false, false
		r.next++
		r.holding--
		r.emit(r.store.Bytes(at.span), at.at)
	}
	for r.arrivals.Len() > 0 && int16(r.arrivals.At(0).sequence-r.next) < 0 {
		r.store.Release(r.arrivals.At(0).span)
		r.arrivals.PopFront()
	}
}

// Adopt takes the wait and the memory of an unused buffer, as soon as this one holds nothing.
func (r *Reorder) Adopt(fresh *Reorder) {
	r.fresh = fresh
	r.adoptIfEmpty()
}

func (r *Reorder) adoptIfEmpty() {
	if fresh := r.fresh; fresh != nil && r.arrivals.Len() == 0 {
		r.wait, r.places, r.arrivals, r.store, r.fresh = fresh.wait, fresh.places, fresh.arrivals, fresh.store, nil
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

// Expire gives up on the packets that others have waited too long for.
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
