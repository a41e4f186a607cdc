package stream

import (
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/ring"
	"evenflow/pacer"
)

const (
	// A bucket has places for datagrams that average smallestAverage bytes, and
	// sparePlaces more. That bounds its memory under a flood of empty ones.
	smallestAverage = 64
	sparePlaces     = 1024

	// demandMemory is how long after an overflow the rate needed is kept.
	demandMemory = 30 * time.Second
)

// packetShaper is the plain leaky bucket: datagrams leave unchanged and in order,
// but for urgent ones, which go ahead.
type packetShaper struct {
	bucket  *pacer.Bucket[waiting]
	stores  [2]ring.Arena // for the others, and for the urgent
	urgency urgency
	buffer  pacer.Depth
	bitrate pacer.Bitrate

	demand                   meter.Demand
	demandUntil              pacer.Time
	unbounded                *pacer.Meter // what would wait if nothing were dropped
	bufferNeeded, mostQueued pacer.Size

	overflowed      uint64
	delay, maxDelay time.Duration
}

// waiting is a datagram in the bucket.
type waiting struct {
	arrived pacer.Time
	span    ring.Span
	track   track
	ticket  ticket
}

func newPacketShaper(s *setup) *packetShaper {
	const largestDatagram = 1<<16 - 1 // IPv6 allows a little more than IPv4
	p := &packetShaper{
		urgency: urgency{choices: s.Urgent, audio: s.tracks() > 1}, buffer: s.Buffer, bitrate: s.bitrate,
		demand: meter.NewDemand(), unbounded: pacer.NewMeter(s.bitrate.Rate(), MaxBuffer),
	}
	var others []pacer.Priority
	if p.stores[0] = ring.NewArena(int(s.storage), largestDatagram); p.urgency.applies() || s.hadUrgent {
		p.stores[1], others = ring.NewArena(int(s.storage), largestDatagram), append(others, pacer.High)
	}
	p.bucket = pacer.NewBucket[waiting](pacer.Config{
		Rate: s.bitrate.Rate(), Capacity: s.capacity, MaxItems: int(s.storage/smallestAverage) + sparePlaces,
		Burst: s.burst, Tolerance: s.tolerance(),
	}, others...)
	return p
}

func (p *packetShaper) store(t ticket) *ring.Arena {
	if t.urgent {
		return &p.stores[1]
	}
	return &p.stores[0]
}

func (p *packetShaper) put(now pacer.Time, d datagram) {
	size, ticket := pacer.Size(len(d.Data)), p.urgency.ticket(d)
	p.measureDemand(now, size)
	if p.bucket.Fits(now, size, ticket.priority()) {
		span, _ := p.store(ticket).Store(d.Data) // the arena has room for whatever fits the bucket
		_ = p.bucket.PushAt(now, waiting{now, span, d.track, ticket}, size, ticket.priority())
		p.urgency.count(ticket, 1)
		p.mostQueued = max(p.mostQueued, p.bucket.Level())
		return
	}
	p.overflowed++
	p.demandUntil = now.Add(demandMemory)
}

func (p *packetShaper) adopt(fresh shaper) {
	other := fresh.(*packetShaper)
	other.bucket.TakeOver(p.bucket, func(w waiting) waiting {
		w.span, _ = other.store(w.ticket).Store(p.store(w.ticket).Bytes(w.span))
		return w
	})
	p.bucket, p.stores, p.buffer, p.bitrate, p.unbounded = other.bucket, other.stores, other.buffer, other.bitrate, other.unbounded
	p.urgency.choices, p.bufferNeeded = other.urgency.choices, 0
	p.demand.Reset()
}

func (p *packetShaper) measureDemand(now pacer.Time, size pacer.Size) {
	if p.bucket.Len() == 0 && now > p.demandUntil {
		p.demand.Reset()
		p.unbounded.Empty()
		p.bufferNeeded = 0
	}
	p.unbounded.Allow(now, size)
	p.bufferNeeded = max(p.bufferNeeded, p.unbounded.Level(now))
	p.demand.Offer(now, size)
	// What has arrived must be gone within a buffer's time, or all but a buffer's size of it now.
	p.demand.Require(p.demand.Offered()-p.buffer.Size, now.Add(p.buffer.Time))
}

func (p *packetShaper) due() pacer.Time { return p.bucket.Due() }

func (p *packetShaper) next(pacer.Time) (packet, bool) {
	w, ok := p.bucket.Peek()
	return packet{data: p.store(w.ticket).Bytes(w.span), track: w.track}, ok
}

func (p *packetShaper) sent(now pacer.Time, wait pacer.Wait) time.Duration {
	p.bucket.Line().Hold(wait)
	w, _ := p.bucket.Pop(now)
	size := len(p.store(w.ticket).Bytes(w.span))
	p.store(w.ticket).Release(w.span)
	p.urgency.count(w.ticket, -1)
	p.delay = now.Sub(w.arrived)
	p.maxDelay = max(p.maxDelay, p.delay)
	return p.bitrate.Rate().TimeFor(pacer.Size(size))
}

func (p *packetShaper) end(pacer.Time) {}
func (p *packetShaper) err() error     { return nil }

func (p *packetShaper) report(stats *Stats) {
	stats.Mode = Packets
	stats.Queued.Datagrams += uint64(p.bucket.Len())
	stats.Queued.Bytes = p.bucket.Level()
	stats.Fill = min(float64(p.bucket.Level())/float64(p.buffer.At(p.bitrate.Rate())), 1)
	stats.Dropped[Overflow] += p.overflowed
	if p.bucket.Len() > 0 {
		stats.Delay = p.delay
	}
	stats.MaxDelay = max(stats.MaxDelay, p.maxDelay)
	stats.WrittenOff += p.bucket.WrittenOff()
	stats.MostQueued = max(stats.MostQueued, p.mostQueued)
	if stats.RateNeeded = p.demand.Sustained(); p.demand.Mean() < p.bitrate {
		stats.BufferNeeded = p.bufferNeeded
	}
}
