package stream

import (
	"errors"
	"fmt"
	"time"

	"evenflow/internal/engine"
	"evenflow/internal/udp"
	"evenflow/pacer"
	"evenflow/rtp"
)

// A socket is asked to hold socketBufferTime of the rate, and at least
// leastSocketBuffer: a large key frame may arrive while we are not scheduled.
const (
	socketBufferTime  = 100 * time.Millisecond
	leastSocketBuffer = 4 << 20
)

// netInput listens on one address.
type netInput struct {
	address  udp.Address
	media    *udp.Socket
	control  *udp.Socket // for RTCP on the port above; nil unless rtp://
	filtered uint64
}

func openNetInput(s *setup) (*netInput, error) {
	address := s.input.address
	want := address.BufferSize
	if want == 0 {
		want = max(leastSocketBuffer, int(s.bitrate.Rate().SizeIn(socketBufferTime)))
	}
	media, err := udp.Listen(address, want)
	if err != nil {
		return nil, err
	}
	if got := media.ReceiveBuffer(); got > 0 && got < want-1 {
		s.notef("the system capped the socket buffer at %d bytes, not the %d asked for, so a large burst may be lost: raise it with `sysctl -w net.core.rmem_max=%d`",
			got, want, want)
	}
	in := &netInput{address: address, media: media}
	if address.RTP {
		if in.control, err = udp.Listen(address.Above(1), rtcpAllowance); err != nil {
			media.Close()
			return nil, fmt.Errorf("RTCP needs the port above too: %w", err)
		}
	}
	return in, nil
}

func (in *netInput) connect(w *wiring) error {
	f := w.flow
	err := w.watchSocket(in.media, func(now pacer.Time, d udp.Datagram) { in.deliver(f, now, d) })
	if f.rtcp == nil {
		return err
	}
	return errors.Join(err, w.watchSocket(in.control, func(now pacer.Time, d udp.Datagram) { f.rtcp.fromSender(now, d, portAbove) }))
}

func (in *netInput) deliver(f *flow, now pacer.Time, d udp.Datagram) {
	switch {
	case f.rtcp != nil && rtp.IsRTCP(d.Data):
		f.rtcp.fromSender(now, d, sharedPort)
	case in.address.Accepts(d.From.Addr()):
		f.receive(now, d)
	default:
		in.filtered++
	}
}

// cut takes what reached the socket before now, but does not let a flood keep it reading.
func (in *netInput) cut(now pacer.Time, w *wiring) {
	const mostBatches = 128
	for range mostBatches {
		datagrams := in.media.Receive(w.batch, engine.MaxRead)
		for _, d := range datagrams {
			in.deliver(w.flow, now, d)
		}
		if len(datagrams) == 0 {
			break
		}
	}
	w.flow.end(now)
}

func (in *netInput) report(stats *Stats) {
	stats.Dropped[Filtered], stats.Dropped[Kernel] = in.filtered, in.media.KernelDrops()
	stats.Received.Datagrams += stats.Dropped[Filtered] + stats.Dropped[Kernel]
}

func (in *netInput) close() {
	in.media.Close()
	if in.control != nil {
		in.control.Close()
	}
}
