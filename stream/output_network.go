package stream

import (
	"errors"
	"net/netip"
	"time"

	"evenflow/internal/socket"
	"evenflow/pacer"
)

// unheardFor is how long one ICMP error marks a receiver as down. Routers send
// them about once a second at most.
const unheardFor = 2500 * time.Millisecond

// netOutput sends to one destination. Each has its own socket, so one that is
// congested or down cannot hold up another.
type netOutput struct {
	address socket.Address
	to      netip.AddrPort
	track   track
	media   *socket.Socket
	control *socket.Socket // for RTCP on the port above; nil unless rtp://
	stats   OutputStats
}

func openNetOutput(s *setup, e endpoint, t track) (o *netOutput, err error) {
	a := e.address.Above(t.PortOffset())
	a.AwaitsRoute = s.AwaitRoutes
	o = &netOutput{address: a, to: a.AddrPort(), track: t, stats: OutputStats{Address: e.text}}
	if t > 0 {
		o.stats.Address += " (audio)"
	}
	if a.RTP {
		o.media, o.control, err = socket.DialPair(a)
	} else {
		o.media, err = socket.Dial(a, 0)
	}
	if err == nil && a.BufferSize > 0 {
		s.noteCap(o.media.SendBuffer(), a.BufferSize, "net.core.wmem_max")
	}
	return o, err
}

func (o *netOutput) datagram(p packet) []byte {
	if o.control != nil {
		return p.data
	}
	return p.payload()
}

func (o *netOutput) stage(p packet) {
	if p.track == o.track {
		o.media.Stage(o.datagram(p), o.to)
	}
}

func (o *netOutput) onWire(p packet) pacer.Size {
	if p.track != o.track {
		return 0
	}
	return pacer.Size(o.address.OnWire(len(o.datagram(p))))
}

func (o *netOutput) state() outputState { return ready }

func (o *netOutput) write(now pacer.Time, p packet) {
	if p.track != o.track {
		return
	}
	switch err := o.media.Send(now, o.datagram(p), o.to); {
	case err == nil:
		o.stats.Sent++
	case errors.Is(err, socket.ErrFull):
		o.stats.Full++
	default:
		o.stats.Failed++
		o.stats.LastError = err
	}
}

func (o *netOutput) report(now pacer.Time) OutputStats {
	bounced := o.media.Bounced()
	o.stats.Unheard = bounced != 0 && now.Sub(bounced) < unheardFor
	return o.stats
}

func (o *netOutput) close(bool) error {
	o.media.Close()
	if o.control != nil {
		o.control.Close()
	}
	return nil
}
