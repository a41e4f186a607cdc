//go:build !linux

package socket

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// backlog is how many datagrams wait between a socket's reader and the pacing thread.
const backlog = 4096

// Socket is a UDP socket on package net. A goroutine reads it.
type Socket struct {
	conn    *net.UDPConn
	wakeup  *timer.Wakeup
	reading sync.Once
	waiting chan Datagram
	drops   atomic.Uint64
}

func bind(at netip.AddrPort, _ *net.Interface, confined bool) (*net.UDPConn, error) {
	if confined && !at.Addr().IsValid() {
		return nil, errors.New("iface works for unicast on Linux only: give the interface's address instead")
	}
	return net.ListenUDP(network(at.Addr()), net.UDPAddrFromAddrPort(at))
}

func adopt(conn *net.UDPConn, _ *net.Interface, _ bool) (*Socket, error) {
	wakeup, err := timer.NewWakeup()
	return &Socket{conn: conn, wakeup: wakeup, waiting: make(chan Datagram, backlog)}, err
}

// Source returns what to watch for input.
func (s *Socket) Source() timer.Source {
	s.reading.Do(func() { go s.read() })
	return s.wakeup.Source()
}

func (s *Socket) read() {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := s.conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		select {
		case s.waiting <- Datagram{bytes.Clone(buffer[:n]), netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), pacer.Time(time.Now().UnixNano())}:
			s.wakeup.Signal()
		default:
			s.drops.Add(1)
		}
	}
}

// Stamp has arrivals timed, here by the reading goroutine and so less exactly.
func (s *Socket) Stamp() error {
	s.Source()
	return nil
}

// Port returns the local port.
func (s *Socket) Port() uint16 { return s.conn.LocalAddr().(*net.UDPAddr).AddrPort().Port() }

// Close closes the socket.
func (s *Socket) Close() { _ = s.conn.Close() }

// Stage does nothing here.
func (s *Socket) Stage([]byte, netip.AddrPort) {}

// Send sends one datagram.
func (s *Socket) Send(_ pacer.Time, data []byte, to netip.AddrPort) error {
	_, err := s.conn.WriteToUDPAddrPort(data, to)
	return err
}

// Bounced returns 0: this system does not tell an unconnected socket of ICMP errors.
func (s *Socket) Bounced() pacer.Time { return 0 }

// Receive returns up to limit waiting datagrams, without blocking.
func (s *Socket) Receive(b *Batch, limit int) []Datagram {
	s.wakeup.Clear()
	got := b.datagrams[:min(limit, len(b.datagrams), len(s.waiting))]
	for i := range got {
		got[i] = <-s.waiting
	}
	if len(s.waiting) > 0 {
		s.wakeup.Signal()
	}
	return got
}

// SetReceiveBuffer asks for a receive buffer of another size. Unlike other methods, it may be called at any time.
func (s *Socket) SetReceiveBuffer(size int) { _ = s.conn.SetReadBuffer(size) } // the system may cap it

// ReceiveBuffer returns 0: the size granted is not known here.
func (s *Socket) ReceiveBuffer() int { return 0 }

// SendBuffer returns 0: the size granted is not known here.
func (s *Socket) SendBuffer() int { return 0 }

// KernelDrops returns how many datagrams the pacing thread was too slow to take.
// The system's own drops are not known here.
func (s *Socket) KernelDrops() uint64 { return s.drops.Load() }

// Batch is the memory that Receive fills. Sockets read by one thread can share it.
type Batch struct{ datagrams []Datagram }

// NewBatch returns room for n datagrams.
func NewBatch(n int) *Batch { return &Batch{make([]Datagram, n)} }

// NonBlocking returns conn as it is: here a write may wait for room.
func NonBlocking(conn *net.UDPConn) net.PacketConn { return conn }
