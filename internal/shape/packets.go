package shape

import (
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/media"
	"evenflow/internal/meter"
	"evenflow/internal/ring"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

const (
	// MaxBuffer is the largest buffer. It is above the default at the highest rate.
	MaxBuffer pacer.Size = 2e9

	// A bucket has places for datagrams that average smallestAverage bytes, and
	// sparePlaces more. That bounds its memory under a flood of empty ones.
	smallestAverage = 64
	sparePlaces     = 1024

	// demandMemory is how long after an overflow the rate needed is kept.
	demandMemory = 30 * time.Second
)

// PacketOptions are for datagrams that leave as they came.
type PacketOptions struct {
	Burst pacer.Size
	// Urgent chooses packets that go ahead of the rest. With UrgentAudio, so does the audio track.
	Urgent      []Urgent
	UrgentAudio bool
	// Pads keeps RTP at exactly the rate.
	Pads bool
}

// packets is the plain leaky bucket: datagrams leave unchanged and in order,
// but for urgent ones, which go ahead.
type packets struct {
	bucket                   *pacer.Bucket[waiting]
	normalStore, urgentStore ring.Arena
	urgency                  urgency
	buffer                   pacer.Depth
	bitrate                  pacer.Bitrate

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
	size    int32
	track   media.Track
	input   uint8
	lane    lane
}

func newPackets(o *Options) *packets {
	p := &packets{bucket: pacer.NewBucket[waiting](pacer.Config{Rate: o.Rate.Rate()}), demand: meter.NewDemand()}
	p.configure(o)
	return p
}

func (p *packets) configure(o *Options) {
	capacity := o.Buffer.At(o.Rate.Rate())
	p.bucket.Reconfigure(pacer.Config{
		Rate: o.Rate.Rate(), Capacity: capacity, MaxItems: int(capacity/smallestAverage) + sparePlaces,
		Burst: o.Burst, Tolerance: o.Tolerance,
	})
	p.urgency.choices, p.urgency.audio = o.Urgent, o.UrgentAudio
	p.buffer, p.bitrate, p.unbounded, p.bufferNeeded = o.Buffer, o.Rate, pacer.NewMeter(o.Rate.Rate(), MaxBuffer), 0
	p.demand.Reset()
}

func (p *packets) store(l lane) *ring.Arena {
	if l.urgent {
		return &p.urgentStore
	}
	return &p.normalStore
}

func (p *packets) put(now pacer.Time, d *datagram.Datagram) { p.enqueue(now, now, d) }

// enqueue queues a datagram. If the bucket was empty, the line counts as having been idle until idleUntil.
func (p *packets) enqueue(now, idleUntil pacer.Time, d *datagram.Datagram) {
	size, lane := pacer.Size(len(d.Data)), p.urgency.laneOf(d)
	p.measureDemand(now, size)
	if !p.bucket.Fits(idleUntil, size, lane.priority()) {
		p.overflowed++
		p.demandUntil = now.Add(demandMemory)
		return
	}
	p.store(lane).Store(d.Data)
	_ = p.bucket.PushAt(idleUntil, waiting{d.Arrived, int32(size), d.Track, d.Input, lane}, size, lane.priority())
	p.urgency.count(lane, 1)
	p.mostQueued = max(p.mostQueued, p.bucket.Level())
}

func (p *packets) measureDemand(now pacer.Time, size pacer.Size) {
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

func (p *packets) due() pacer.Time         { return p.bucket.Due() }
func (p *packets) constant() pacer.Bitrate { return 0 }

func (p *packets) next(_ pacer.Time, d *datagram.Datagram) bool {
	w, ok := p.bucket.Peek()
	*d = datagram.Datagram{Data: p.store(w.lane).Front(int(w.size)), Arrived: w.arrived, Track: w.track, Input: w.input}
	return ok
}

func (p *packets) sent(now pacer.Time, wait pacer.Wait) time.Duration {
	p.bucket.Line().Hold(wait)
	w, _ := p.bucket.Pop(now)
	p.store(w.lane).Release(int(w.size))
	p.urgency.count(w.lane, -1)
	p.delay = now.Sub(w.arrived)
	p.maxDelay = max(p.maxDelay, p.delay)
	return p.bitrate.Rate().TimeFor(pacer.Size(w.size))
}

func (p *packets) report(s *stats.Stream, inUse bool) {
	s.Queued.Datagrams += uint64(p.bucket.Len())
	s.Queued.Bytes += p.bucket.Level()
	s.Dropped[stats.Overflow] += p.overflowed
	s.WrittenOff += p.bucket.WrittenOff()
	s.MaxDelay, s.MostQueued = max(s.MaxDelay, p.maxDelay), max(s.MostQueued, p.mostQueued)
	if !inUse {
		return
	}
	s.Rate, s.RateNeeded = p.bitrate, p.demand.Sustained()
	s.Level = min(float64(p.bucket.Level())/float64(p.buffer.At(p.bitrate.Rate())), 1)
	if p.bucket.Len() > 0 {
		s.Delay = p.delay
	}
	if p.demand.Mean() < p.bitrate {
		s.BufferNeeded = p.bufferNeeded
	}
}
