package socket_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	"evenflow/internal/endpoint"
	"evenflow/internal/socket"
	"evenflow/internal/testkit"
)

func TestSocketsOfBothIPVersionsShareABatch(t *testing.T) {
	port, batch, random := testkit.Port(t), socket.NewBatch(4), rand.New(rand.NewPCG(1, 2))
	var sockets []*socket.Socket
	// A socket on every address is IPv6, and reads a longer sender than one on 127.0.0.1.
	for i, host := range []netip.Addr{netip.MustParseAddr("127.0.0.1"), {}, {}} {
		s, err := socket.Listen(endpoint.Socket{Host: host, Port: port + uint16(i)}, 1<<20)
		testkit.Must(t, err)
		defer s.Close()
		sockets = append(sockets, s)
	}
	testkit.Must(t, sockets[2].Stamp())
	for range 200 {
		i := random.IntN(len(sockets))
		sender := testkit.NewPeerAt(t, fmt.Sprintf("127.0.0.%d:0", 1+random.IntN(9)))
		sender.Send(port+uint16(i), []byte("x"))
		var got []socket.Datagram
		testkit.Eventually(t, "the datagram", func() bool { got = sockets[i].Receive(batch, 4); return len(got) > 0 })
		if got[0].From.String() != sender.LocalAddr().String() || (got[0].Arrived != 0) != (i == 2) {
			t.Fatalf("socket %d heard %v as %+v", i, sender.LocalAddr(), got[0])
		}
	}
}
