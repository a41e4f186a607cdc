package egress

import (
	"evenflow/internal/datagram"
	"evenflow/internal/media"
	"evenflow/internal/ring"
	"evenflow/pacer"
)

// RTCP skips the bucket, so it has a limit of its own in each direction: the 5%
// of the rate that RFC 3550 gives it, with room for slow streams and for bursts.
const (
	rtcpShare     = 20
	leastRTCPRate = 64 * pacer.Kbps
	// RTCPBurst is how much RTCP may come at once.
	RTCPBurst = 128 << 10

	mostHeldBYEs = 64
	heldBYESpace = 16 << 10
)

// RTCPLimit polices RTCP in one direction.
type RTCPLimit struct{ meter *pacer.Meter }

// NewRTCPLimit returns the limit for a stream of the given rate.
func NewRTCPLimit(rate pacer.Bitrate) RTCPLimit {
	return RTCPLimit{pacer.NewMeter(max(rate/rtcpShare, leastRTCPRate).Rate(), RTCPBurst)}
}

// Allow reports whether a datagram is within the limit, and counts it if so.
func (l RTCPLimit) Allow(now pacer.Time, d *datagram.Datagram) bool {
	const headers = 28 // so that tiny packets are not free
	return l.meter.Allow(now, pacer.Size(len(d.Data)+headers))
}

// BYEQueue holds RTCP with a BYE until the media before it has left, as a receiver stops on reading one.
type BYEQueue struct {
	held     ring.Ring[heldBYE]
	store    ring.Arena
	released datagram.Datagram
}

type heldBYE struct {
	size   int
	format datagram.Format
	track  media.Track
	after  uint64
}

// NewBYEQueue returns an empty queue.
func NewBYEQueue() *BYEQueue {
	return &BYEQueue{held: ring.New[heldBYE](mostHeldBYEs)}
}

// Hold keeps d until the count of datagrams that have left reaches after. It reports false if there is no room.
func (q *BYEQueue) Hold(d *datagram.Datagram, after uint64) bool {
	if q.held.Free() == 0 || q.store.Size()+len(d.Data) > heldBYESpace {
		return false
	}
	*q.held.Push() = heldBYE{len(q.store.Store(d.Data)), d.Format, d.Track, after}
	return true
}

// Release returns the next datagram whose turn has come now that so many have left, or nil.
// It is valid until the next call.
func (q *BYEQueue) Release(left uint64) *datagram.Datagram {
	if q.held.Len() == 0 || q.held.At(0).after > left {
		return nil
	}
	first := q.held.At(0)
	q.released = datagram.Datagram{Data: q.store.Front(first.size), Format: first.format, Track: first.track}
	q.store.Release(first.size)
	q.held.PopFront()
	return &q.released
}
