package socket

import (
	"net"

	"golang.org/x/sys/unix"
)

// NonBlocking returns conn with a WriteTo that drops a datagram where it would
// have waited, so that one peer's full queue cannot hold up the others.
func NonBlocking(conn *net.UDPConn) net.PacketConn { return nonBlocking{conn, conn} }

type nonBlocking struct {
	net.PacketConn // hides the other ways to write
	conn           *net.UDPConn
}

func (c nonBlocking) WriteTo(data []byte, to net.Addr) (int, error) {
	raw, err := c.conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	peer, errno := to.(*net.UDPAddr).AddrPort(), unix.Errno(0)
	err = raw.Control(func(fd uintptr) {
		s := Socket{fd: int(fd), ipv6: c.LocalAddr().(*net.UDPAddr).IP.To4() == nil}
		errno = s.sendTo(data, peer, 0)
	})
	if err == nil && errno != 0 {
		return 0, errno
	}
	return len(data), err
}
