package stream

import (
	"net/netip"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
	"evenflow/rtp"
)

// leastHandover is the least silence after which another sender may take the port.
const leastHandover = 250 * time.Millisecond

// networkTS is a tsShaper for datagrams. It listens to one sender at a time, and
// takes RTP off and puts it back in order.
type networkTS struct {
	*tsShaper
	reorder  *rtp.Reorder
	lost     uint64 // as far as the shaper has been told
	handover time.Duration
	now      pacer.Time

	carriage mpegts.Carriage // None until there is a sender
	sender   netip.AddrPort
	ssrc     uint32
	heard    pacer.Time
	sniffer  sniffer

	intruder           netip.AddrPort
	otherSender, notTS uint64
}

func newNetworkTS(s *setup) *networkTS {
	n := &networkTS{tsShaper: newTSShaper(s, mpegts.Network), handover: max(s.Latency, leastHandover)}
	// What waits must still make its own time, and may be a peak at twice the rate.
	n.reorder = rtp.NewReorder(s.Latency*9/10, 2*s.bitrate.Rate().SizeIn(s.Latency), func(payload []byte, arrived pacer.Time) {
		n.cbr.Skip(int64(n.reorder.Lost-n.lost) * int64(len(payload)/mpegts.PacketSize))
		n.lost = n.reorder.Lost
		n.unpack(n.now, arrived, payload)
	})
	return n
}

func (n *networkTS) put(now pacer.Time, d datagram) {
	n.now = now
	p, isRTP := rtp.Parse(d.Data)
	same := d.From == n.sender && (n.carriage == mpegts.Bare || n.carriage == mpegts.InRTP && isRTP && p.SSRC == n.ssrc)
	switch {
	case same:
	case d.From != n.sender && n.attentive(now), isRTP && n.carriage == mpegts.InRTP && n.attentive(now):
		n.intruder = d.From
		n.otherSender++
		return
	case n.attentive(now) || !n.accept(n.sniffer.sniff(d.Data), d.From, p.SSRC):
		n.notTS++
		return
	}
	packets := n.cbr.Received()
	if n.carriage == mpegts.Bare {
		n.unpack(now, now, d.Data)
	} else {
		n.reorder.Put(now, p)
	}
	// A sender that has turned to something else counts as silent.
	if !same || n.cbr.Received() > packets || n.reorder.Held() > 0 {
		n.heard = now
	}
}

func (n *networkTS) attentive(now pacer.Time) bool {
	return n.carriage != mpegts.None && now.Sub(n.heard) < n.handover
}

// accept makes a sender the source, if it sends a transport stream.
func (n *networkTS) accept(carriage mpegts.Carriage, sender netip.AddrPort, ssrc uint32) bool {
	if carriage == mpegts.None {
		return false
	}
	n.reorder.Reset()
	n.cbr.Detach()
	n.carriage, n.sender, n.ssrc = carriage, sender, ssrc
	return true
}

func (n *networkTS) end(now pacer.Time) {
	n.now = now
	n.reorder.Reset()
	n.tsShaper.end(now)
}

func (n *networkTS) adopt(fresh shaper) {
	other := fresh.(*networkTS)
	n.tsShaper.adopt(other.tsShaper)
	n.reorder.Enlarge(other.reorder)
}

func (n *networkTS) due() pacer.Time { return min(n.tsShaper.due(), n.reorder.Due()) }

func (n *networkTS) next(at pacer.Time) (packet, bool) {
	n.now = at
	n.reorder.Expire(at)
	return n.tsShaper.next(at)
}

func (n *networkTS) report(stats *Stats) {
	n.tsShaper.report(stats)
	stats.Queued.Datagrams += uint64(n.reorder.Held())
	stats.Dropped[OtherSender], stats.Dropped[NotTS] = n.otherSender, n.notTS
	stats.Dropped[Duplicate], stats.Dropped[TooLate] = n.reorder.Duplicates, n.reorder.Late
	stats.Lost, stats.InRTP, stats.Intruder = n.reorder.Lost, n.carriage == mpegts.InRTP, n.intruder
	if n.sender.IsValid() {
		stats.Sender = n.sender
	}
}

// sniffer recognises a transport stream, even in datagrams too small to show it alone.
type sniffer struct {
	recent [8 * mpegts.PacketSize]byte
	length int
}

func (s *sniffer) sniff(datagram []byte) mpegts.Carriage {
	carriage := mpegts.Recognise(datagram)
	if carriage != mpegts.None || s.length+len(datagram) > len(s.recent) {
		s.length = 0
	}
	if carriage == mpegts.None && len(datagram) <= len(s.recent)/2 {
		s.length += copy(s.recent[s.length:], datagram)
		if s.length > len(s.recent)/2 && mpegts.Recognise(s.recent[:s.length]) == mpegts.Bare {
			return mpegts.Bare
		}
	}
	return carriage
}
