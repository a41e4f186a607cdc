package stream

import (
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/ring"
	"evenflow/internal/udp"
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

// packetShaper is the plain leaky bucket: datagrams leave unchanged and in order.
type packetShaper struct {
	bucket  *pacer.Bucket[waiting]
	store   ring.Arena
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
	span    ring.Span
	arrived pacer.Time
}

func newPacketShaper(s *setup) *packetShaper {
	const largestDatagram = 1<<16 - 1 // IPv6 allows a little more than IPv4
	return &packetShaper{
		bucket: pacer.NewBucket[waiting](pacer.Config{
			Rate:      s.bitrate.Rate(),
			Capacity:  s.capacity,
			MaxItems:  int(s.capacity/smallestAverage) + sparePlaces,
			Burst:     s.burst,
			Tolerance: s.tolerance(),
		}),
		store:     ring.NewArena(int(s.capacity), largestDatagram),
		buffer:    s.Buffer,
		bitrate:   s.bitrate,
		demand:    meter.NewDemand(),
		unbounded: pacer.NewMeter(s.bitrate.Rate(), MaxBuffer),
	}
}

func (p *packetShaper) put(now pacer.Time, d udp.Datagram) {
	size := pacer.Size(len(d.Data))
	p.measureDemand(now, size)
	if p.bucket.Fits(now, size) {
		span, _ := p.store.Store(d.Data) // the arena has room for whatever fits the bucket
		_ = p.bucket.Push(now, waiting{span, now}, size)
		p.mostQueued = max(p.mostQueued, p.bucket.Level())
		return
	}
	p.overflowed++
	p.demandUntil = now.Add(demandMemory)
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
	oldest, ok := p.bucket.Peek()
	return packet{data: p.store.Bytes(oldest.span)}, ok
}

func (p *packetShaper) sent(now pacer.Time) time.Duration {
	oldest, _ := p.bucket.Pop(now)
	p.store.Release(oldest.span)
	p.delay = now.Sub(oldest.arrived)
	p.maxDelay = max(p.maxDelay, p.delay)
	return p.bitrate.Rate().TimeFor(pacer.Size(len(p.store.Bytes(oldest.span))))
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
