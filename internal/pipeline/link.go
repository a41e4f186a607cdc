package pipeline

import (
	"time"

	"evenflow/internal/endpoint"
	"evenflow/internal/engine"
	"evenflow/internal/mpegts"
	"evenflow/internal/shape"
	"evenflow/pacer"
	"evenflow/rtp"
)

// Reservable returns how much of a link constant streams may reserve. The rest
// lets them make up for a stall, and follow a source whose clock is fast.
func Reservable(link pacer.Bitrate) pacer.Bitrate { return link - link/100 }

// Reservation returns what one output takes of a link, with its headers, while a stream is constant at a rate.
func Reservation(o *shape.Options, rate pacer.Bitrate, output *endpoint.Endpoint) pacer.Bitrate {
	if o.Pads {
		return output.OnWire(rate, rtp.FillerSize, false)
	}
	return output.OnWire(rate, o.PerDatagram*mpegts.PacketSize, true)
}

// sharedLink is the link of one pacing thread, and what its constant streams have reserved.
type sharedLink struct {
	loop          *engine.Loop
	rate, claimed pacer.Bitrate
	overSince     pacer.Time // when more came to be claimed than there is
}

func (l *sharedLink) exists() bool { return l != nil && l.rate > 0 }
func (l *sharedLink) over() bool   { return l.claimed > Reservable(l.rate) }

// reservation is one stream's share of the link.
type reservation struct {
	shared   *sharedLink   // nil on the virtual clock
	constant pacer.Bitrate // the rate that reserved is for, or -1 if that has to be worked out again
	reserved pacer.Bitrate
	raised   pacer.Time // when it last claimed more
	heldBack bool       // it is constant, and the link has no room for it
}

func (r *reservation) set(now pacer.Time, want pacer.Bitrate) {
	if !r.shared.over() {
		r.shared.overSince = now
	}
	r.shared.claimed += want - r.reserved
	r.reserved = want
}

// A reload changes the link and the streams one after another, so for a moment
// too much may be claimed. A stream that is draining gives way at once. If it lasts, so does
// the stream that changed, then those that only turned out to be constant, and last the others.
const (
	graceIfChanged = time.Second
	graceIfFound   = 2 * time.Second
	graceOtherwise = 3 * time.Second
)

// claimLink works out the stream's reservation anew. One that is always constant reserves
// before it has input, so that one which only turns out to be cannot take its place.
func (p *Pipeline) claimLink(now pacer.Time) {
	r := &p.link
	r.constant = -1
	switch {
	case r.shared == nil:
	case !r.shared.exists():
		r.set(now, 0)
		r.heldBack = false
	case len(p.shapers) > 1: // what the old shaper still sends keeps its claim
	case p.options.AlwaysConstant:
		p.reserve(now, p.options.Shape.Rate)
	case p.counts.Received.Datagrams == 0 || p.shapers[0].Due() == pacer.Never: // otherwise its next datagram renews the claim
		p.reserve(now, 0)
	}
}

// offer returns the prepared datagram's claim on the link.
func (p *Pipeline) offer(at pacer.Time) (offer engine.Offer) {
	if !p.link.shared.exists() {
		return offer
	}
	offer = engine.Offer{Rate: p.options.Shape.Rate.Rate(), Priority: p.options.Priority}
	if p.reserve(at, p.shapers[0].Constant()); p.link.reserved > 0 {
		offer.Priority = pacer.Reserved
	}
	if !p.link.heldBack {
		for _, o := range p.outlets {
			offer.Size += o.onWire(&p.prepared)
		}
	}
	return offer
}

// reserve keeps the link claimed for a constant rate, or gives it up at 0. A
// stream that is held back asks again with each datagram.
func (p *Pipeline) reserve(now pacer.Time, rate pacer.Bitrate) {
	r := &p.link
	if rate == r.constant && !r.heldBack && !r.shared.over() {
		return
	}
	var want pacer.Bitrate
	for _, o := range p.outlets {
		if o.track == 0 { // the tracks share the rate
			want += Reservation(&p.options.Shape, rate, &o.endpoint)
		}
	}
	if r.constant = rate; want > r.reserved {
		r.raised = now
	}
	grace := graceOtherwise
	switch {
	case p.counts.Draining:
		grace = -1
	case r.raised >= r.shared.overSince:
		grace = graceIfChanged
	case !p.options.AlwaysConstant:
		grace = graceIfFound
	}
	onAir := r.reserved > 0
	r.set(now, want)
	r.heldBack = want > 0 && r.shared.over() && (!onAir || now.Sub(r.shared.overSince) > grace)
	if r.heldBack {
		r.set(now, 0)
	}
}
