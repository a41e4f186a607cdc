package stream

import (
	"net/netip"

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

	largestGoodbye = 1500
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
	stats          RTCPStats

	// A BYE alone waits for the media before it, as a receiver stops on reading one.
	goodbye      []byte
	goodbyeLane  lane
	goodbyeAfter uint64 // datagrams still to be sent first
}

func newRTCPRelay(f *flow, input *netInput, rate pacer.Bitrate) *rtcpRelay {
	limit := max(rate/rtcpShare, leastRTCPRate).Rate()
	return &rtcpRelay{
		flow:    f,
		input:   input,
		forward: pacer.NewMeter(limit, rtcpAllowance),
		back:    pacer.NewMeter(limit, rtcpAllowance),
		goodbye: make([]byte, 0, largestGoodbye),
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
		r.senderOfReport = d.From
	}
	if len(d.Data) <= largestGoodbye && rtp.SaysGoodbye(d.Data) && r.goodbyeAfter == 0 {
		if r.goodbyeAfter = r.flow.queued(); r.goodbyeAfter > 0 {
			r.goodbye, r.goodbyeLane = append(r.goodbye[:0], d.Data...), by
			return
		}
	}
	r.toReceivers(now, d.Data, by)
}

func (r *rtcpRelay) senderChanged() { r.senderOfReport = netip.AddrPort{} }

func (r *rtcpRelay) mediaSent(now pacer.Time) {
	if r.goodbyeAfter > 0 {
		if r.goodbyeAfter--; r.goodbyeAfter == 0 {
			r.toReceivers(now, r.goodbye, r.goodbyeLane)
		}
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
