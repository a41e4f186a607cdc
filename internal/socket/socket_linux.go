package socket

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"evenflow/internal/timer"
	"evenflow/pacer"
)

// bounceInterval is how often a sender listens for ICMP errors while they keep
// coming. Each one costs a failed send.
const bounceInterval = 500 * time.Millisecond

// Socket is a non-blocking UDP socket, for use by one goroutine at a time.
type Socket struct {
	fd     int
	port   uint16
	ipv6   bool
	scope  uint32 // the interface of link-local peers
	sender bool
	stamps bool
	staged bool

	hearsErrors bool
	bounced     pacer.Time // when a send was last answered by an ICMP error
	hearAgain   pacer.Time

	drops     uint64
	lastDrops uint32
}

// adopt takes a socket from Go's poller, which would wake a thread for each datagram.
func adopt(conn *net.UDPConn, device *net.Interface, sender bool) (*Socket, error) {
	defer conn.Close()
	local := conn.LocalAddr().(*net.UDPAddr).AddrPort()
	s := &Socket{port: local.Port(), sender: sender}
	if device != nil {
		s.scope = uint32(device.Index)
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	if controlErr := raw.Control(func(fd uintptr) { s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); controlErr != nil || err != nil {
		return nil, errors.Join(controlErr, err)
	}
	family, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	s.ipv6 = family == unix.AF_INET6
	return s, nil
}

// Source returns what to watch for input.
func (s *Socket) Source() timer.Source { return timer.Source(s.fd) }

// Port returns the local port.
func (s *Socket) Port() uint16 { return s.port }

// Close closes the socket.
func (s *Socket) Close() { _ = unix.Close(s.fd) }

// Stage does the larger part of a Send ahead of time: the kernel finds the route
// and copies the data, then holds it (MSG_MORE). What is left for Send is short,
// and its length varies far less. The next call must be Send, with the same arguments.
func (s *Socket) Stage(data []byte, to netip.AddrPort) {
	if len(data) == 0 {
		return
	}
	errno := s.sendTo(data, to, unix.MSG_MORE)
	if s.staged = errno == 0; !s.staged && s.hearsErrors && !isFull(errno) {
		s.noteError(timer.Now(), errno)
	}
}

// Send sends one datagram, or fails at once.
func (s *Socket) Send(now pacer.Time, data []byte, to netip.AddrPort) error {
	rest := data
	if s.staged {
		rest, s.staged = nil, false
	}
	errno := s.sendTo(rest, to, 0)
	if errno != 0 && s.hearsErrors && !isFull(errno) {
		// It may be the answer to an earlier datagram, in which case this one was not sent.
		s.noteError(now, errno)
		errno = s.sendTo(data, to, 0)
	}
	if s.sender && !s.hearsErrors && now >= s.hearAgain {
		s.hearErrors(true)
	}
	switch {
	case errno == 0:
		return nil
	case isFull(errno):
		return ErrFull
	}
	return errno
}

func isFull(errno unix.Errno) bool { return errno == unix.EAGAIN || errno == unix.ENOBUFS }

// Bounced returns when the destination last said that nothing listens there, or 0.
func (s *Socket) Bounced() pacer.Time { return s.bounced }

func (s *Socket) noteError(now pacer.Time, errno unix.Errno) {
	if errno == unix.ECONNREFUSED || errno == unix.EHOSTUNREACH {
		s.bounced = now
	}
	s.hearErrors(false) // which also empties the socket's error queue
	s.hearAgain = now.Add(bounceInterval)
}

// hearErrors sets IP_RECVERR. Without it Linux hides from an unconnected socket
// both ICMP errors and datagrams dropped by the interface's queue.
func (s *Socket) hearErrors(on bool) {
	level, option, value := unix.IPPROTO_IP, unix.IP_RECVERR, int32(0)
	if s.ipv6 {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_RECVERR
	}
	if s.hearsErrors = on; on {
		value = 1
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(s.fd), uintptr(level), uintptr(option), uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
}

func (s *Socket) sendTo(data []byte, to netip.AddrPort, flags uintptr) unix.Errno {
	var name unix.RawSockaddrInet6 // large enough for either version
	size := uintptr(unix.SizeofSockaddrInet6)
	if s.ipv6 {
		name.Family, name.Addr, name.Scope_id = unix.AF_INET6, to.Addr().As16(), s.scope
	} else {
		v4 := (*unix.RawSockaddrInet4)(unsafe.Pointer(&name))
		v4.Family, v4.Addr, size = unix.AF_INET, to.Addr().As4(), unix.SizeofSockaddrInet4
	}
	binary.BigEndian.PutUint16(portBytes(&name), to.Port())
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)),
		flags|unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(&name)), size)
	return errno
}

func portBytes(name *unix.RawSockaddrInet6) []byte { return (*[2]byte)(unsafe.Pointer(&name.Port))[:] }
