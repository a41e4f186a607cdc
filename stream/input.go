package stream

import (
	"fmt"
	"time"

	"evenflow/internal/udp"
)

// A socket is asked to hold socketBufferTime of the rate, and at least
// leastSocketBuffer: a large key frame may arrive while we are not scheduled.
const (
	socketBufferTime  = 100 * time.Millisecond
	leastSocketBuffer = 4 << 20
)

// netInput listens on one address.
type netInput struct {
	address udp.Address
	media   *udp.Socket
	control *udp.Socket // for RTCP on the port above; nil unless rtp://
}

func openNetInput(s *setup) (*netInput, error) {
	want := s.input.BufferSize
	if want == 0 {
		want = max(leastSocketBuffer, int(s.Rate.Rate().SizeIn(socketBufferTime)))
	}
	media, err := udp.Listen(s.input, want)
	if err != nil {
		return nil, err
	}
	if got := media.ReceiveBuffer(); got > 0 && got < want-1 {
		s.notef("the system capped the socket buffer at %d bytes, not the %d asked for, so a large burst may be lost: raise it with `sysctl -w net.core.rmem_max=%d`",
			got, want, want)
	}
	in := &netInput{address: s.input, media: media}
	if s.input.RTP {
		if in.control, err = udp.Listen(s.input.Above(1), rtcpAllowance); err != nil {
			media.Close()
			return nil, fmt.Errorf("RTCP needs the port above too: %w", err)
		}
	}
	return in, nil
}

func (in *netInput) close() {
	in.media.Close()
	if in.control != nil {
		in.control.Close()
	}
}
