package stream

import (
	"net/netip"

	"evenflow/internal/ring"
	"evenflow/internal/socket"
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

// rtcpRelay passes one track's RTCP between the sender and the receivers, ahead of queued media.
type rtcpRelay struct {
	wiring        *wiring
	track         track
	input         *netInput // nil if there is no way back to the sender
	forward, back *pacer.Meter
	stats         RTCPStats

	senderOfReport netip.AddrPort // where RTCP last came from on the port above
	reported       pacer.Time     // and when

	// A BYE alone waits for the media before it, as a receiver stops on reading one.
	goodbyes ring.Ring[heldGoodbye]
	store    ring.Arena
	scratch  Stats
}

type heldGoodbye struct {
	span  ring.Span
	by    lane
	after uint64 // the count of datagrams gone at which it goes
}

func newRTCPRelay(w *wiring, t track, input *netInput) *rtcpRelay {
	limit := max(w.flow.setup.bitrate/rtcpShare, leastRTCPRate).Rate()
	return &rtcpRelay{
		wiring: w, track: t, input: input,
		forward: pacer.NewMeter(limit, rtcpAllowance), back: pacer.NewMeter(limit, rtcpAllowance),
		goodbyes: ring.New[heldGoodbye](mostGoodbyes), store: ring.NewArena(goodbyeSpace, 0),
	}
}

// admit counts and refuses what should not be passed on. A transport stream
// leaves in RTP of our own, which the sender's RTCP does not describe.
func (r *rtcpRelay) admit(now pacer.Time, data []byte, expected bool, limit *pacer.Meter) bool {
	const headers = 28 // so that tiny packets are not free
	switch {
	case !expected || !rtp.IsRTCP(data) || r.wiring.flow.prepared.header > 0:
		r.stats.Stray++
	case !limit.Allow(now, pacer.Size(len(data)+headers)):
		r.stats.Limited++
	default:
		return true
	}
	return false
}

func (r *rtcpRelay) fromSender(now pacer.Time, d socket.Datagram, by lane) {
	f := r.wiring.flow
	if !r.admit(now, d.Data, r.input == nil || r.input.address.Accepts(d.From.Addr()), r.forward) {
		return
	}
	if by == portAbove {
		r.senderOfReport, r.reported = d.From, now
	}
	for _, v := range f.viewers {
		v.tap(now, datagram{d, r.track})
	}
	r.correct(d.Data)
	if rtp.HasBYE(d.Data) && r.goodbyes.Free() > 0 {
		r.scratch = Stats{}
		if f.shaper.report(&r.scratch); r.scratch.Queued.Datagrams > 0 {
			if span, ok := r.store.Store(d.Data); ok {
				*r.goodbyes.Push() = heldGoodbye{span, by, f.sent.Datagrams + f.withheld + r.scratch.Queued.Datagrams}
				return
			}
		}
	}
	r.toReceivers(now, d.Data, by)
}

// correct makes RTCP agree with a stream that filler has renumbered.
func (r *rtcpRelay) correct(compound []byte) {
	if filled, ok := r.wiring.flow.shaper.(*fillShaper); ok {
		filled.filler.CorrectRTCP(compound)
	}
}

// senderChanged forgets where reports come from, unless one came after the old sender was last heard.
func (r *rtcpRelay) senderChanged(lastHeard pacer.Time) {
	if r.reported <= lastHeard {
		r.senderOfReport = netip.AddrPort{}
	}
}

func (r *rtcpRelay) mediaSent(now pacer.Time) {
	for f := r.wiring.flow; r.goodbyes.Len() > 0 && r.goodbyes.At(0).after <= f.sent.Datagrams+f.withheld; {
		held := r.goodbyes.At(0)
		r.toReceivers(now, r.store.Bytes(held.span), held.by)
		r.store.Release(held.span)
		r.goodbyes.PopFront()
	}
}

func (r *rtcpRelay) toReceivers(now pacer.Time, data []byte, by lane) {
	passed := len(r.wiring.flow.viewers) > 0
	for _, output := range r.wiring.flow.outputs {
		switch o, ok := output.(*netOutput); {
		case !ok || o.track != r.track:
		case by == sharedPort:
			passed = r.send(now, o.media, data, o.to) || passed
		case o.control != nil:
			passed = r.send(now, o.control, data, above(o.to)) || passed
		}
	}
	r.count(passed, &r.stats.Forwarded)
}

func (r *rtcpRelay) fromReceiver(now pacer.Time, o *netOutput, d socket.Datagram, by lane) {
	receiver, in := o.to.Addr(), r.input
	expected := d.From.Addr() == receiver || receiver.IsMulticast() || receiver.IsLoopback() && d.From.Addr().IsLoopback()
	if !r.admit(now, d.Data, expected && in != nil, r.back) {
		return
	}
	socket, sender := in.media, in.sender
	if by == portAbove {
		if socket, sender = in.control, r.senderOfReport; !sender.IsValid() {
			sender = above(in.sender)
		}
	}
	r.correct(d.Data)
	r.count(sender.IsValid() && r.send(now, socket, d.Data, sender), &r.stats.Returned)
}

func (r *rtcpRelay) send(now pacer.Time, from *socket.Socket, data []byte, to netip.AddrPort) bool {
	r.wiring.Charge(now, pacer.Size(socket.Address{Host: to.Addr()}.OnWire(len(data))))
	return from.Send(now, data, to) == nil
}

func (r *rtcpRelay) count(passed bool, counter *uint64) {
	if !passed {
		counter = &r.stats.Stray
	}
	*counter++
}

func above(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr(), a.Port()+1) }
