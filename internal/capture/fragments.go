package capture

import (
	"net/netip"
	"slices"
	"time"

	"evenflow/pacer"
)

const (
	// mostPartial is how many datagrams may be incomplete at once. Beyond that, the oldest is dropped.
	mostPartial = 64
	// fragmentLife is how long fragments wait. It is short because a fast stream soon reuses IP
	// identifiers.
	fragmentLife = 2 * time.Second

	largestDatagram = 1 << 16
	mostFragments   = 256
)

// reassembler joins IP fragments. Unlike gopacket's, it has a bound on memory,
// and sizes a datagram rightly when the snap length has cut its fragments.
type reassembler struct {
	partial   []*partial // oldest first
	spare     []*partial
	abandoned int64 // fragments
}

type partial struct {
	from, to netip.Addr
	id       uint32
	began    pacer.Time
	offsets  []int
	arrived  int // bytes on the wire
	size     int // once the last fragment has come
	captured int // bytes before the first that is missing from the capture
	data     [largestDatagram]byte
}

// add takes a fragment. If that completes its datagram, it replaces p's data with the whole datagram
// and reports true.
func (r *reassembler) add(now pacer.Time, p *ipPayload) bool {
	for len(r.partial) > 0 && now.Sub(r.partial[0].began).Abs() > fragmentLife {
		r.abandoned += r.remove(0)
	}
	i := slices.IndexFunc(r.partial, func(d *partial) bool { return d.id == p.id && d.from == p.from && d.to == p.to })
	if i < 0 {
		i = r.begin(now, p)
	}
	d := r.partial[i]
	if p.size < 0 || p.offset+p.size > largestDatagram || len(d.offsets) == mostFragments || slices.Contains(d.offsets, p.offset) {
		r.abandoned++
		return false
	}
	d.offsets = append(d.offsets, p.offset)
	d.arrived += p.size
	if n := copy(d.data[p.offset:], p.data); n < p.size {
		d.captured = min(d.captured, p.offset+n)
	}
	if !p.more {
		d.size = p.offset + p.size
	}
	if d.size == 0 || d.arrived != d.size {
		return false
	}
	r.remove(i)
	p.data, p.size = d.data[:min(d.size, d.captured)], d.size
	return true
}

func (r *reassembler) begin(now pacer.Time, p *ipPayload) int {
	if len(r.partial) == mostPartial {
		r.abandoned += r.remove(0)
	}
	if len(r.spare) == 0 {
		r.spare = append(r.spare, &partial{})
	}
	d := r.spare[len(r.spare)-1]
	r.spare = r.spare[:len(r.spare)-1]
	d.from, d.to, d.id, d.began = p.from, p.to, p.id, now
	d.offsets, d.arrived, d.size, d.captured = d.offsets[:0], 0, 0, largestDatagram
	r.partial = append(r.partial, d)
	return len(r.partial) - 1
}

// remove stops reassembling the i-th datagram, and returns how many fragments it had.
func (r *reassembler) remove(i int) int64 {
	d := r.partial[i]
	r.partial, r.spare = slices.Delete(r.partial, i, i+1), append(r.spare, d)
	return int64(len(d.offsets))
}

// abandon gives up on every incomplete datagram, and returns how many fragments have gone unused.
func (r *reassembler) abandon() (fragments int64) {
	for len(r.partial) > 0 {
		r.abandoned += r.remove(0)
	}
	fragments, r.abandoned = r.abandoned, 0
	return fragments
}
