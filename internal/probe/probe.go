// Package probe has the test equipment for both ends of a relay: a bursty source for its input, and a
// tap that times what comes out. The demo, the benchmark and the tests share it.
package probe

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"evenflow/internal/endpoint"
	"evenflow/internal/socket"
)

// PollInterval is how often to poll a Tap. A reader that blocked instead would
// make the sender pay for waking it.
const PollInterval = 10 * time.Millisecond

// tapBuffer is the socket buffer size to ask for. The system may grant less.
const tapBuffer = 64 << 20

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port uint16) endpoint.Socket {
	return endpoint.Socket{Host: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: port, TTL: -1}
}

// Tap receives datagrams with the kernel's time of arrival.
type Tap struct{ *socket.Socket }

// Listen opens a tap.
func Listen(a endpoint.Socket) (Tap, error) {
	socket, err := socket.Listen(a, tapBuffer)
	if err != nil {
		return Tap{}, err
	}
	if err := socket.Stamp(); err != nil {
		socket.Close()
		return Tap{}, err
	}
	return Tap{socket}, nil
}

// BatchSize is the size of batch to give Poll.
const BatchSize = 64

// Poll hands over every datagram that is waiting.
func (t Tap) Poll(batch *socket.Batch, handle func(socket.Datagram)) {
	for more := true; more; {
		datagrams := t.Receive(batch, BatchSize)
		for _, d := range datagrams {
			handle(d)
		}
		more = len(datagrams) == BatchSize
	}
}

// PortBlock is how many ports one reservation covers.
const PortBlock = 8

// ReservePorts finds PortBlock consecutive free UDP ports on loopback, below the ephemeral range, and
// returns the first. It locks the block by listening on the TCP port of that number, so no other
// caller in any process gets it until release is closed.
func ReservePorts() (first uint16, release io.Closer, err error) {
	const lowest, blocks, tries = 10_000, 2800, 1000
	for range tries {
		first = uint16(lowest + PortBlock*rand.IntN(blocks))
		lock, err := net.Listen("tcp", Loopback(first).AddrPort().String())
		if err != nil {
			continue
		}
		if portsAreFree(first) {
			return first, lock, nil
		}
		_ = lock.Close()
	}
	return 0, nil, errors.New("found no free ports on loopback")
}

func portsAreFree(first uint16) bool {
	for port := first; port < first+PortBlock; port++ {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(Loopback(port).AddrPort()))
		if err != nil {
			return false
		}
		_ = conn.Close()
	}
	return true
}
