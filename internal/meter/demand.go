package meter

import (
	"math"
	"time"

	"evenflow/internal/ring"
	"evenflow/pacer"
)

// hullSize bounds Demand's memory. Only a rate that rises steadily at every
// arrival needs more, and then the answer is a little low.
const hullSize = 64

// Demand finds the lowest rate that serves a flow, in one pass.
//
// Think of a plot of total bytes offered against time. A rate is enough if a line of that slope, drawn
// from any earlier point, reaches each required total by its deadline. The steepest line needed starts
// on the lower convex hull of the points. The answer only ever rises, so a hull point can be dropped
// once its edge to the next is no steeper than the answer.
type Demand struct {
	hull    ring.Ring[point]
	offered pacer.Size
	rate    float64 // bytes a nanosecond

	seconds ring.Ring[point] // the first arrival in each of the last few seconds
}

type point struct {
	at    pacer.Time
	bytes pacer.Size
}

func (p point) rateTo(q point) pacer.Bitrate {
	return pacer.BitrateOf(q.bytes-p.bytes, max(q.at.Sub(p.at), 1))
}

// exceedsRate reports whether the line from p to q is steeper than rate, in bytes per nanosecond.
func (p point) exceedsRate(q point, rate float64) bool {
	return float64(q.bytes-p.bytes) > rate*float64(q.at-p.at)
}

// steeper reports whether the line from p to q is at least as steep as the one from p to r.
func (p point) steeper(q, r point) bool {
	return float64(q.bytes-p.bytes)*float64(r.at-p.at) >= float64(r.bytes-p.bytes)*float64(q.at-p.at)
}

// NewDemand returns a meter that has seen nothing.
func NewDemand() Demand {
	return Demand{hull: ring.New[point](hullSize), seconds: ring.New[point](4)}
}

// Offer adds bytes that may be sent from the given time, which never steps back.
func (d *Demand) Offer(at pacer.Time, size pacer.Size) {
	p := point{at, d.offered}
	d.offered += size
	if d.hull.Len() > 0 && at <= d.hull.Back().at {
		return
	}
	for n := d.hull.Len(); n > 1 && (d.hull.Free() == 0 || d.hull.At(n-2).steeper(*d.hull.Back(), p)); n-- {
		d.hull.Truncate(n - 1)
	}
	*d.hull.Push() = p

	if d.seconds.Len() == 0 || at.Sub(d.seconds.Back().at) >= time.Second {
		if d.seconds.Free() == 0 {
			d.seconds.PopFront()
		}
		*d.seconds.Push() = p
	}
}

// Offered returns the total so far.
func (d *Demand) Offered() pacer.Size { return d.offered }

// Require notes that the first total bytes must have been sent by a deadline.
func (d *Demand) Require(total pacer.Size, deadline pacer.Time) {
	for d.hull.Len() > 0 {
		start := *d.hull.At(0)
		if due := (point{deadline, total}); deadline > start.at && start.exceedsRate(due, d.rate) {
			d.rate = float64(total-start.bytes) / float64(deadline-start.at)
		}
		if d.hull.Len() == 1 || start.exceedsRate(*d.hull.At(1), d.rate) {
			return
		}
		d.hull.PopFront()
	}
}

// Rate returns the lowest rate that meets every requirement so far.
func (d *Demand) Rate() pacer.Bitrate { return pacer.Bitrate(math.Round(d.rate * 8e9)) }

// Sustained returns the rate that the flow needs if it continues indefinitely. That is at least its
// mean, whereas Rate can be lower because it relies on the buffer to absorb the excess.
func (d *Demand) Sustained() pacer.Bitrate { return max(d.Rate(), d.Mean()) }

// Mean returns the mean rate of the last few seconds, or 0 during the first second.
func (d *Demand) Mean() pacer.Bitrate {
	if d.seconds.Len() < 2 {
		return 0
	}
	return d.seconds.At(0).rateTo(*d.seconds.Back())
}

// Reset forgets the past, so that an old peak does not set the answer for good.
func (d *Demand) Reset() {
	d.hull.Truncate(0)
	d.rate = 0
}
