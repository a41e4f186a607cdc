//go:build linux

package main

import (
	"net"

	"github.com/pion/interceptor"
	"github.com/pion/interceptor/pkg/gcc"
	"github.com/pion/rtp"

	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// spinCommand shows the best spacing that the machine allows: it reads nothing, never sleeps, and only
// sends.
type spinCommand struct {
	Out  uint16        `arg:""`
	Rate pacer.Bitrate `arg:""`
}

func (c *spinCommand) Run() error {
	to := probe.Loopback(c.Out)
	socket, err := socket.Dial(to)
	if err != nil {
		return err
	}
	packet, gap := make([]byte, packetSize), c.Rate.Rate().TimeFor(packetSize)
	for now, sent := timer.Now(), 0; ; sent++ {
		now = timer.SpinUntil(now.Add(gap)) // lost time is not made up, so a stall affects only one gap
		if err := socket.Send(now, packet, to.AddrPort()); err != nil {
			return err
		}
		if sent%50 == 0 || gap > 200_000 && sent%5 == 0 {
			timer.Yield() // otherwise the Go runtime preempts us at a worse moment
		}
	}
}

// pionCommand relays RTP through pion's pacer.
type pionCommand struct {
	In   uint16        `arg:""`
	Out  uint16        `arg:""`
	Rate pacer.Bitrate `arg:""`
}

func (c *pionCommand) Run() error {
	in, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(probe.Loopback(c.In).AddrPort()))
	if err != nil {
		return err
	}
	_ = in.SetReadBuffer(4 << 20)
	out, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(probe.Loopback(c.Out).AddrPort()))
	if err != nil {
		return err
	}
	bucket := gcc.NewLeakyBucketPacer(int(c.Rate))
	received, sent := make([]byte, 1500), make([]byte, 1500)
	write := interceptor.RTPWriterFunc(func(header *rtp.Header, payload []byte, _ interceptor.Attributes) (int, error) {
		n, _ := header.MarshalTo(sent)
		return out.Write(append(sent[:n], payload...))
	})
	for first := true; ; first = false {
		n, err := in.Read(received)
		if err != nil {
			return err
		}
		var packet rtp.Packet
		if err := packet.Unmarshal(received[:n]); err != nil {
			return err
		}
		if first {
			bucket.AddStream(packet.SSRC, write)
		}
		if _, err := bucket.Write(&packet.Header, packet.Payload, nil); err != nil {
			return err
		}
	}
}
