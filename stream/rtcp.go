package stream

import (
	"net/netip"

	"evenflow/internal/ring"
	"evenflow/internal/udp"
	"evenflow/pacer"
	"evenflow/rtp"
)

// RTCP skips the bucket, so it has a limit of its own in each direction: the 5%
// of the rate that RFC 3550 gives it, with room for slow streams and for bursts.
const (
	rtcpShare     = 20
	leastRTCPRate = 64 * pacer.Kbps
	rtcpAllowance = 128 << 10

	mostGoodbyes = 64
	goodbyeSpace = 16 << 10
)

// lane is the port that a piece of RTCP travels on. It leaves on the lane it came by.
type lane int

const (
	sharedPort lane = iota // with the media (RFC 5761)
	portAbove
)

// rtcpRelay passes RTCP between the sender and the receivers, ahead of queued media.
type rtcpRelay struct {
	flow           *flow
	input          *netInput
	forward, back  *pacer.Meter
	senderOfReport netip.AddrPort // where RTCP last came from on the port above

	reported pacer.Time // and when
	stats    RTCPStats

	// A BYE alone waits for the media before it, as a receiver stops on reading one.
	goodbyes ring.Ring[heldGoodbye]
	store    ring.Arena
}

type heldGoodbye struct {
	span  ring.Span
	by    lane
	after uint64 // the count of datagrams sent at which it goes
}

func newRTCPRelay(f *flow, input *netInput, rate pacer.Bitrate) *rtcpRelay {
	limit := max(rate/rtcpShare, leastRTCPRate).Rate()
	return &rtcpRelay{
		flow:     f,
		input:    input,
		forward:  pacer.NewMeter(limit, rtcpAllowance),
		back:     pacer.NewMeter(limit, rtcpAllowance),
		goodbyes: ring.New[heldGoodbye](mostGoodbyes),
		store:    ring.NewArena(goodbyeSpace, 0),
	}
}

// admit counts and refuses what should not be passed on.
func (r *rtcpRelay) admit(now pacer.Time, data []byte, expected bool, limit *pacer.Meter) bool {
	const headers = 28 // so that tiny packets are not free
	switch {
	case !expected || !rtp.IsRTCP(data) || r.flow.reframes:
		r.stats.Stray++
	case !limit.Allow(now, pacer.Size(len(data)+headers)):
		r.stats.Limited++
	default:
		return true
	}
	return false
}

func (r *rtcpRelay) fromSender(now pacer.Time, d udp.Datagram, by lane) {
	if !r.admit(now, d.Data, r.input.address.Accepts(d.From.Addr()), r.forward) {
		return
	}
	if by == portAbove {
		r.senderOfReport, r.reported = d.From, now
	}
	if rtp.SaysGoodbye(d.Data) && r.goodbyes.Free() > 0 && r.flow.queued() > 0 {
		if span, ok := r.store.Store(d.Data); ok {
			*r.goodbyes.Push() = heldGoodbye{span, by, r.flow.sent.Datagrams + r.flow.queued()}
			return
		}
	}
	r.toReceivers(now, d.Data, by)
}

// senderChanged forgets where reports come from, unless one came after the old sender was last heard.
func (r *rtcpRelay) senderChanged(lastHeard pacer.Time) {
	if r.reported <= lastHeard {
		r.senderOfReport = netip.AddrPort{}
	}
}

func (r *rtcpRelay) mediaSent(now pacer.Time) {
	for r.goodbyes.Len() > 0 && r.goodbyes.At(0).after <= r.flow.sent.Datagrams {
		held := r.goodbyes.At(0)
		r.toReceivers(now, r.store.Bytes(held.span), held.by)
		r.store.Release(held.span)
		r.goodbyes.PopFront()
	}
}

func (r *rtcpRelay) toReceivers(now pacer.Time, data []byte, by lane) {
	passed := false
	for _, output := range r.flow.outputs {
		switch o, ok := output.(*netOutput); {
		case !ok:
		case by == sharedPort:
			passed = o.media.Send(now, data, o.to) == nil || passed
		case o.control != nil:
			passed = o.control.Send(now, data, above(o.to)) == nil || passed
		}
	}
	r.count(passed, &r.stats.Forwarded)
}

func (r *rtcpRelay) fromReceiver(now pacer.Time, o *netOutput, d udp.Datagram, by lane) {
	receiver, in := o.to.Addr(), r.input
	expected := d.From.Addr() == receiver || receiver.IsMulticast() || receiver.IsLoopback() && d.From.Addr().IsLoopback()
	if !r.admit(now, d.Data, expected, r.back) {
		return
	}
	socket, sender := in.media, r.flow.sender
	if by == portAbove {
		if socket, sender = in.control, r.senderOfReport; !sender.IsValid() {
			sender = above(r.flow.sender)
		}
	}
	r.count(sender.IsValid() && socket.Send(now, d.Data, sender) == nil, &r.stats.Returned)
}

func (r *rtcpRelay) count(passed bool, counter *uint64) {
	if !passed {
		counter = &r.stats.Stray
	}
	*counter++
}

func above(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr(), a.Port()+1) }
