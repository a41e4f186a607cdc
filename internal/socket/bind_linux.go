package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// bind opens a socket on an address. If confined, it uses only the given device.
func bind(at netip.AddrPort, device *net.Interface, confined bool) (*net.UDPConn, error) {
	configure := func(fd int) error {
		// By default a socket hears every group that any socket on the host has
		// joined. Each option fails harmlessly on a socket of the other IP version.
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_ALL, 0)
		if confined {
			return os.NewSyscallError("bind to "+device.Name, unix.BindToDevice(fd, device.Name))
		}
		return nil
	}
	if at.Addr().Is6() && device != nil {
		confined = confined || at.Addr().IsMulticast() || at.Addr().IsLinkLocalUnicast()
	}
	if at.Addr().IsMulticast() {
		return bindGroup(at, configure)
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = configure(int(fd)) }), err)
	}}
	conn, err := config.ListenPacket(context.Background(), network(at.Addr()), net.UDPAddrFromAddrPort(at).String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

// bindGroup binds to the group's own address. Package net would bind to the
// wildcard, and let in unicast that is sent to the same port.
func bindGroup(at netip.AddrPort, configure func(fd int) error) (*net.UDPConn, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: int(at.Port()), Addr: at.Addr().As16()})
	if at.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Port: int(at.Port()), Addr: at.Addr().As4()}
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), at.String())
	defer file.Close()
	// Other programs may listen to the same group.
	if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), configure(fd)); err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, address); errors.Is(err, unix.EINVAL) {
		return nil, fmt.Errorf("%s is local to a link: name the interface with ?iface=NAME", at.Addr())
	} else if err != nil {
		return nil, err
	}
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}
