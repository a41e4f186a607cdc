package pipeline

import (
	"evenflow/internal/datagram"
	"evenflow/internal/egress"
	"evenflow/pacer"
	"evenflow/rtp"
)

// rtcpRelay is the state of the RTCP that passes between the sender and the receivers, ahead of queued media.
type rtcpRelay struct {
	forwardLimit, returnLimit egress.RTCPLimit
	byes                      *egress.BYEQueue
}

// admitRTCP counts and refuses what should not be passed on. A transport stream
// leaves in RTP of our own, which the sender's RTCP does not describe.
func (p *Pipeline) admitRTCP(now pacer.Time, d *datagram.Datagram, limit egress.RTCPLimit) bool {
	switch {
	case !rtp.IsRTCP(d.Data) || p.prepared.Format == datagram.TSPackets:
		p.counts.RTCP.Stray++
	case !limit.Allow(now, d):
		p.counts.RTCP.Limited++
	default:
		return true
	}
	return false
}

// forwardRTCP takes RTCP from the sender.
func (p *Pipeline) forwardRTCP(now pacer.Time, d *datagram.Datagram) {
	if !p.admitRTCP(now, d, p.rtcp.forwardLimit) {
		return
	}
	for _, o := range p.outlets {
		if o.endpoint.PacesItself {
			o.output.Write(now, d)
		}
	}
	p.shapers[0].CorrectRTCP(d.Data)
	var waiting uint64
	for _, s := range p.shapers {
		waiting += uint64(s.Waiting())
	}
	if waiting == 0 || !rtp.HasBYE(d.Data) || !p.rtcp.byes.Hold(d, p.left()+waiting) {
		p.sendToReceivers(now, d)
	}
}

// left returns how many datagrams the shapers have let go.
func (p *Pipeline) left() uint64 { return p.counts.Sent.Datagrams + p.counts.Withheld }

func (p *Pipeline) releaseBYEs(now pacer.Time) {
	for d := p.rtcp.byes.Release(p.left()); d != nil; d = p.rtcp.byes.Release(p.left()) {
		p.sendToReceivers(now, d)
	}
}

func (p *Pipeline) sendToReceivers(now pacer.Time, d *datagram.Datagram) {
	passed := false
	for _, o := range p.outlets {
		if o.carries(d) && (o.endpoint.PacesItself || p.sendRTCP(now, o.output, d)) {
			passed = true
		}
	}
	p.countRTCP(passed, &p.counts.RTCP.Forwarded)
}

// returnRTCP takes RTCP from a receiver.
func (p *Pipeline) returnRTCP(now pacer.Time, d *datagram.Datagram) {
	if !p.admitRTCP(now, d, p.rtcp.returnLimit) {
		return
	}
	p.shapers[0].CorrectRTCP(d.Data)
	passed := false
	for _, in := range p.inlets {
		if in.input != nil && p.sendRTCP(now, in.input, d) {
			passed = true
		}
	}
	p.countRTCP(passed, &p.counts.RTCP.Returned)
}

func (p *Pipeline) sendRTCP(now pacer.Time, by Peer, d *datagram.Datagram) (sent bool) {
	size := by.SendRTCP(now, d)
	if size > 0 && p.link.shared != nil {
		p.link.shared.loop.Charge(now, size)
	}
	return size > 0
}

func (p *Pipeline) countRTCP(passed bool, counter *uint64) {
	if !passed {
		counter = &p.counts.RTCP.Stray
	}
	*counter++
}
