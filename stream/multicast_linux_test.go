package stream

import (
	"net"
	"testing"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"evenflow/internal/testkit"
	"evenflow/pacer"
)

// twoLinks is a host on two networks, with no route for multicast.
var twoLinks = []string{
	"link add one type veth peer name one-far", "link add two type veth peer name two-far",
	"address add 10.1.0.1/24 dev one", "address add 10.1.0.2/24 dev one", "address add 10.2.0.1/24 dev two",
	"address add fd01::1/64 dev one nodad",
	"link set one up", "link set one-far up", "link set two up", "link set two-far up",
}

func TestMulticastGroupsInterfacesAndSourcesNeverMix(t *testing.T) {
	testkit.InOwnNetwork(t, twoLinks, func() {
		// Each case is a relay that sends to a group, and one that listens on the same port as all the rest.
		cases := []struct{ to, from string }{
			{"udp://239.1.1.1:5000?iface=one", "udp://@239.1.1.1:5000?iface=one"},
			{"udp://239.1.1.2:5000?iface=one", "udp://@239.1.1.2:5000?localaddr=10.1.0.1"},
			{"udp://239.1.1.1:5000?localaddr=10.2.0.1", "udp://@239.1.1.1:5000?iface=two"},
			{"udp://232.1.1.1:5000?localaddr=10.1.0.1", "udp://10.1.0.1@232.1.1.1:5000?iface=one"},
			{"udp://232.1.1.1:5000?localaddr=10.1.0.2", "udp://@232.1.1.1:5000?iface=one&sources=10.1.0.2"},
			{"udp://[ff15::1]:5000?iface=one&localaddr=fd01::1", "udp://@[ff15::1]:5000?iface=one"},
			{"udp://[ff35::2]:5000?iface=one&localaddr=fd01::1", "udp://@[ff35::2]:5000?iface=one&sources=fd01::1"},
		}
		var receivers []testkit.Peer
		var listeners []*Stream
		for i, c := range cases {
			receivers = append(receivers, testkit.NewPeer(t, uint16(7000+i)))
			start(t, config(pacer.Mbps, testkit.URL("udp", uint16(6000+i)), c.to))
			listeners = append(listeners, start(t, config(pacer.Mbps, c.from, testkit.URL("udp", uint16(7000+i)))))
		}
		encoder := testkit.NewPeer(t, 0)
		encoder.Send(5000, []byte("unicast to the same port"))
		for range 2 {
			for i, c := range cases {
				encoder.Send(uint16(6000+i), []byte(c.to))
				receivers[i].Expect([]byte(c.to))
			}
		}
		for i, s := range listeners {
			if got := s.Stats().Received.Datagrams; got != 2 {
				t.Errorf("%s received %d datagrams, want 2", cases[i].from, got)
			}
		}
	})
}

func TestTTLAndDSCPAreOnTheWire(t *testing.T) {
	testkit.InOwnNetwork(t, twoLinks, func() {
		device, err := net.InterfaceByName("one")
		testkit.Must(t, err)
		conn, err := net.ListenMulticastUDP("udp4", device, &net.UDPAddr{IP: net.IPv4(239, 1, 1, 1), Port: 5000})
		testkit.Must(t, err)
		defer conn.Close()
		testkit.Must(t, ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagTTL, true))
		raw, _ := conn.SyscallConn()
		testkit.Must(t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTOS, 1) }))
		testkit.Must(t, conn.SetReadDeadline(time.Now().Add(testkit.Patience)))

		for output, want := range map[string][2]byte{
			"udp://239.1.1.1:5000?iface=one":               {16, 0},
			"udp://239.1.1.1:5000?iface=one&ttl=3&dscp=46": {3, 46 << 2},
			"udp://10.1.0.1:5000?ttl=9&dscp=8":             {9, 8 << 2},
			"udp://10.1.0.1:5000?ttl=8&tos=0xB8":           {8, 0xb8},
		} {
			s := start(t, config(pacer.Mbps, testkit.URL("udp", 6000), output))
			testkit.NewPeer(t, 0).Send(6000, numbered(3, 1000)...)
			for range 3 { // the later ones are staged
				control := make([]byte, 100)
				_, n, _, _, err := conn.ReadMsgUDP(make([]byte, 1500), control)
				testkit.Must(t, err)
				messages, err := unix.ParseSocketControlMessage(control[:n])
				testkit.Must(t, err)
				if got := [2]byte{messages[0].Data[0], messages[1].Data[0]}; got != want {
					t.Errorf("%s: TTL and TOS are %v, want %v", output, got, want)
				}
			}
			s.Stop()
		}
	})
}

func TestOutputOutlivesItsInterfaceGoingDown(t *testing.T) {
	testkit.InOwnNetwork(t, twoLinks, func() {
		receiver, other, encoder := testkit.NewPeer(t, 7000), testkit.NewPeer(t, 7002), testkit.NewPeer(t, 0)
		s := start(t, config(pacer.Mbps, testkit.URL("udp", 6000), "udp://239.1.1.1:5000?iface=one", testkit.URL("udp", 7002)))
		start(t, config(pacer.Mbps, "udp://@239.1.1.1:5000?iface=one", testkit.URL("udp", 7000)))

		testkit.IP(t, "link set one down")
		encoder.Send(6000, []byte("lost"))
		other.Expect([]byte("lost"))
		testkit.IP(t, "link set one up")
		encoder.Send(6000, []byte("back"))
		receiver.Expect([]byte("back"))
		if o := s.Stats().Outputs[0]; o.Failed != 1 || o.Sent != 1 || o.LastError == nil {
			t.Fatalf("%+v", o)
		}
	})
}
