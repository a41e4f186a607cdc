package stream

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"evenflow/internal/engine"
	"evenflow/internal/socket"
	"evenflow/pacer"
	"evenflow/rtp"
)

// A socket is asked to hold socketBufferTime of the rate, and at least
// leastSocketBuffer: a large key frame may arrive while we are not scheduled.
const (
	socketBufferTime  = 100 * time.Millisecond
	leastSocketBuffer = 4 << 20
)

// netInput listens on one address, for one track.
type netInput struct {
	address socket.Address
	track   track
	media   *socket.Socket
	control *socket.Socket // for RTCP on the port above; nil unless rtp://
	rtcp    *rtcpRelay

	sender   netip.AddrPort
	heard    pacer.Time
	filtered uint64
}

func openNetInput(s *setup, address socket.Address, t track) (*netInput, error) {
	want := address.BufferSize
	if want == 0 {
		want = max(leastSocketBuffer, int(s.bitrate.Rate().SizeIn(socketBufferTime)))
	}
	media, err := socket.Listen(address, want)
	if err != nil {
		return nil, err
	}
	if t == 0 {
		s.noteCap(media.ReceiveBuffer(), want, "net.core.rmem_max")
	}
	in := &netInput{address: address, track: t, media: media}
	if address.RTP {
		if in.control, err = socket.Listen(address.Above(1), rtcpAllowance); err != nil {
			media.Close()
			return nil, fmt.Errorf("RTCP needs the port above too: %w", err)
		}
	}
	return in, nil
}

// noteCap tells the user if the system granted less socket buffer than was asked for.
func (s *setup) noteCap(got, want int, setting string) {
	if got > 0 && got < want-1 {
		s.notef("the system capped a socket buffer at %d bytes, not the %d asked for, so a large burst may be lost: raise it with `sysctl -w %s=%d`",
			got, want, setting, want)
	}
}

func (in *netInput) connect(w *wiring) error {
	err := w.watchSocket(in.media, func(now pacer.Time, d socket.Datagram) { in.deliver(w.flow, now, d) })
	if in.rtcp == nil {
		return err
	}
	return errors.Join(err, w.watchSocket(in.control, func(now pacer.Time, d socket.Datagram) { in.rtcp.fromSender(now, d, portAbove) }))
}

func (in *netInput) deliver(f *flow, now pacer.Time, d socket.Datagram) {
	switch {
	case in.rtcp != nil && rtp.IsRTCP(d.Data):
		in.rtcp.fromSender(now, d, sharedPort)
	case f.ended:
	case !in.address.Accepts(d.From.Addr()):
		in.filtered++
	default:
		if d.From != in.sender && in.sender.IsValid() && in.rtcp != nil {
			in.rtcp.senderChanged(in.heard)
		}
		in.sender, in.heard = d.From, now
		f.receive(now, datagram{d, in.track})
	}
}

// cut takes what reached the socket before now, but does not let a flood keep it
// reading. From then on only RTCP is passed on.
func (in *netInput) cut(now pacer.Time, w *wiring) {
	const leastCharge = 256 // the system charges at least twice this for a datagram, and doubles the buffer
	for left := max(in.media.ReceiveBuffer(), leastSocketBuffer) / leastCharge; left > 0 && !w.flow.ended; left -= engine.MaxRead {
		datagrams := in.media.Receive(w.batch, engine.MaxRead)
		for _, d := range datagrams {
			in.deliver(w.flow, now, d)
		}
		if len(datagrams) == 0 {
			break
		}
	}
}

func (in *netInput) report(stats *Stats) {
	kernel := in.media.KernelDrops()
	stats.Dropped[Filtered] += in.filtered
	stats.Dropped[Kernel] += kernel
	stats.Received.Datagrams += in.filtered + kernel
}

func (in *netInput) close() {
	in.media.Close()
	if in.control != nil {
		in.control.Close()
	}
}
