package cbr

import (
	"evenflow/internal/meter"
	"evenflow/internal/mpegts"
	"evenflow/internal/ring"
	"evenflow/pacer"
)

const (
	// Packets are counted in bins of 4.9 ms, up to adviceView ahead.
	adviceBits = 17
	adviceView = 2 * sameClock
	// A live packet waits for the next PCR, and a first peak is not expected. So a peak is sent early by only about 1/liveViewShare of the latency.
	liveViewShare = 3
)

// advice finds the lowest rate that would do. In any stretch of time, the rate must carry the packets
// that can be sent no sooner and no later. That depends on the source alone, and not on how its packets fare.
type advice struct {
	bins    ring.Queue[adviceBin]
	first   int64 // the number of the first bin
	due     pacer.Size
	demand  meter.Demand
	latency Ticks
}

// adviceBin counts the packets that become free to leave in it, and those that must have left.
type adviceBin struct{ released, due int32 }

// add counts an entry as so many packets. early is its lane's.
func (a *advice) add(e *entry, early Ticks, live bool, packets int32) {
	view := maxEarly
	if live {
		view = min(view, a.latency/liveViewShare)
	}
	released := max(min(e.source-view, e.target), e.target-early, e.release)
	// Packets still to come are released later than this, but for a frame that is late in the source.
	a.settle(min(e.source-view, released) - suddenStep)
	a.count(released, e.deadline, packets)
}

func (a *advice) count(released, due Ticks, packets int32) {
	from := max(int64(released>>adviceBits)-a.first, 0)
	to := from + max(int64(due>>adviceBits-released>>adviceBits), 1)
	if to > int64(adviceView>>adviceBits) {
		return
	}
	for int64(a.bins.Len()) <= to {
		*a.bins.Push() = adviceBin{}
	}
	a.bins.At(int(from)).released += packets
	a.bins.At(int(to)).due += packets
}

// settle hands the bins before a time to the meter.
func (a *advice) settle(until Ticks) {
	end := int64(until >> adviceBits)
	for ; a.first < end && a.bins.Len() > 0; a.first++ {
		b, at := a.bins.At(0), pacer.Time((Ticks(a.first) << adviceBits).Duration())
		if b.due > 0 {
			a.due += pacer.Size(b.due) * mpegts.PacketSize
			a.demand.Require(a.due, at)
		}
		if b.released > 0 {
			a.demand.Offer(at, pacer.Size(b.released)*mpegts.PacketSize)
		}
		a.bins.PopFront()
	}
	if a.bins.Len() == 0 && until != never {
		if end < a.first {
			a.demand.Reset()
		}
		a.first = end
	}
}
