package rtp

import (
	"hash/maphash"
	"time"

	"evenflow/internal/ring"
	"evenflow/pacer"
)

// farJump is how far the sequence must jump for a new SSRC to show that it has restarted.
const farJump = 100

// Reorder puts one sender's packets back in order and drops duplicates. A packet that is in order is
// emitted at once, except the very first, which is held for a third of the wait in case earlier ones
// follow. A duplicate has the same content, so nothing is lost if the sequence restarts or never counts.
// It has no clock, and allocates only when it holds more than ever before.
type Reorder struct {
	// Lost counts missing packets that were given up on. Late counts packets dropped because they came
	// after that, or were far outside the sequence, and Duplicates those dropped because they had
	// already come. Stuck counts packets that had new content under the number of the one before.
	Lost, Late, Duplicates, Stuck uint64

	emit func(payload []byte, arrived pacer.Time)
	wait time.Duration
	size pacer.Size

	started  bool
	opening  bool // nothing has been emitted yet, so it is not known where the sequence starts
	next     uint16
	ssrc     uint32
	run      uint32     // counts the restarts
	accepted pacer.Time // when a packet last fitted the sequence
	restart  restartDetector
	stray    arrival // the last packet, if it did not fit: it may be the first after a restart
	hasStray bool
	seed     maphash.Seed
	slots    []slot // by sequence number; half lie ahead of next, half behind
	arrivals ring.Ring[arrival]
	store    ring.Arena
	holding  int
	fresh    *Reorder // given to Adopt, and waiting until this buffer is empty
}

type slot struct {
	run        uint32
	seen, held bool // neither is set for a packet that was given up on
	content    uint64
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
		emit: emit, wait: wait, size: size, seed: maphash.MakeSeed(),
		slots: make([]slot, 2*window), arrivals: ring.New[arrival](window),
	}
}

func (r *Reorder) slot(sequence uint16) *slot { return &r.slots[int(sequence)%len(r.slots)] }

// Put adds a packet, and emits every packet that is now in order.
func (r *Reorder) Put(now pacer.Time, p Packet) {
	r.adoptIfEmpty()
	content, at := maphash.Bytes(r.seed, p.Payload)+uint64(p.Timestamp), r.slot(p.Sequence)
	ahead, window := int(int16(p.Sequence-r.next)), len(r.slots)/2
	// What a slot knows of a packet holds only while the stream flows. After a pause, a sender may well repeat itself.
	known := at.run == r.run && at.sequence == p.Sequence && (at.held || ahead < 0 && now.Sub(r.accepted) <= 2*r.wait)
	switch {
	case !r.started:
		r.begin(p.Sequence - uint16(window/4))
		r.opening = true
	case known && at.seen && at.content == content:
		r.Duplicates++
		return
	case known && at.seen && (ahead == -1 || r.opening && r.holding == 1) && (!r.hasStray || r.stray.sequence != p.Sequence-1):
		r.Stuck++
		r.begin(p.Sequence)
	case p.SSRC != r.ssrc && max(ahead, -ahead) > farJump:
		r.begin(p.Sequence)
	case ahead >= 0 && ahead < window && !known:
		r.restart.observe(p.Sequence, true)
	case r.restart.observe(p.Sequence, false) && r.hasStray && (at.seen || !known):
		r.hasStray = false
		r.begin(p.Sequence)
		r.emit(r.stray.payload, r.stray.at)
	default:
		r.dropStray()
		r.stray, r.hasStray = arrival{now, append(r.stray.payload[:0], p.Payload...), p.Sequence}, true
		return
	}
	r.dropStray()
	r.accepted, r.ssrc = now, p.SSRC
	for p.Sequence != r.next {
		if r.hold(now, p, content) {
			return
		}
		r.skip() // out of room
	}
	*at = slot{run: r.run, seen: true, content: content, arrival: arrival{sequence: p.Sequence}}
	r.next, r.opening = r.next+1, false
	r.emit(p.Payload, now)
	r.release()
}

// begin emits all that is held, and starts a sequence at the given number.
func (r *Reorder) begin(sequence uint16) {
	for r.arrivals.Len() > 0 {
		r.skip()
	}
	r.started, r.opening, r.next = true, false, sequence
	r.run++
}

func (r *Reorder) dropStray() {
	if r.hasStray {
		r.hasStray = false
		r.Late++
	}
}

func (r *Reorder) hold(now pacer.Time, p Packet, content uint64) bool {
	if r.arrivals.Free() == 0 || r.arrivals.Len() > 0 && pacer.Size(r.store.Size()+len(p.Payload)) > r.size || len(p.Payload) > ring.MaxString {
		return false
	}
	a := arrival{now, r.store.Store(p.Payload), p.Sequence}
	*r.arrivals.Push(), *r.slot(p.Sequence) = a, slot{r.run, true, true, content, a}
	r.holding++
	return true
}

// skip gives up on the next packet.
func (r *Reorder) skip() {
	*r.slot(r.next) = slot{run: r.run, arrival: arrival{sequence: r.next}}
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

// Held returns how many packets are waiting for an earlier one, or for the next to show that the sequence has restarted.
func (r *Reorder) Held() int {
	if r.hasStray {
		return r.holding + 1
	}
	return r.holding
}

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
	r.dropStray()
	r.started = false
}
