package socket

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"evenflow/pacer"
)

// ErrFull is returned for a send that finds the way out congested.
var ErrFull = errors.New("the send buffer is full")

// Datagram is one received datagram. Data is valid until its Batch is used again.
type Datagram struct {
	Data []byte
	From netip.AddrPort
	// Arrived is the wall-clock time of arrival, in nanoseconds since 1970, if
	// the socket was asked to Stamp.
	Arrived pacer.Time
}

// Listen opens an input, joins its group if it has one, and asks for a receive
// buffer of the given size.
func Listen(a Address, bufferSize int) (*Socket, error) {
	device, err := a.device()
	if err != nil {
		return nil, err
	}
	conn, err := bind(netip.AddrPortFrom(a.bound(), a.Port), device, a.Interface != "" && !a.Host.IsMulticast())
	if err != nil {
		return nil, explainBind(a, err)
	}
	_ = conn.SetReadBuffer(bufferSize) // the system may cap it: ReceiveBuffer tells
	if a.Host.IsMulticast() {
		if err := join(conn, a, device); err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("cannot join group %s: %w: name an interface that is up with ?iface=NAME", a.Host, err)
		}
	}
	return adopt(conn, device, false)
}

func explainBind(a Address, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("port %d is in use: stop the program that listens there, or choose another port", a.Port)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%s is not an address of this machine: an input names where to listen, so write :%d for every address", a.bound(), a.Port)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("not allowed to listen on port %d: choose one from 1024 up", a.Port)
	}
	return fmt.Errorf("cannot listen on port %d: %w", a.Port, err)
}

// multicaster is what the IPv4 and IPv6 packages have in common.
type multicaster interface {
	JoinGroup(*net.Interface, net.Addr) error
	JoinSourceSpecificGroup(device *net.Interface, group, source net.Addr) error
	SetMulticastInterface(*net.Interface) error
}

func multicastOf(conn *net.UDPConn, a Address) multicaster {
	if a.Host.Is4() {
		return ipv4.NewPacketConn(conn)
	}
	return ipv6.NewPacketConn(conn)
}

func join(conn *net.UDPConn, a Address, device *net.Interface) error {
	member, group := multicastOf(conn, a), &net.UDPAddr{IP: a.Host.AsSlice()}
	if len(a.Sources) == 0 {
		return member.JoinGroup(device, group)
	}
	for _, source := range a.Sources {
		if err := member.JoinSourceSpecificGroup(device, group, &net.UDPAddr{IP: source.AsSlice()}); err != nil {
			return err
		}
	}
	return nil
}

// Dial opens a socket that sends to a, from the given port or, if that is 0, any.
// It is not connected, so it outlives a change of route or local address.
func Dial(a Address, port uint16) (*Socket, error) {
	device, err := a.device()
	if err == nil && device == nil && !a.AwaitsRoute {
		err = checkRoute(a)
	}
	if err != nil {
		return nil, err
	}
	conn, err := bind(netip.AddrPortFrom(a.source(), port), device, a.Interface != "")
	if err != nil {
		return nil, fmt.Errorf("cannot open a socket to send from: %w", err)
	}
	if err := setSendOptions(conn, a, device); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("cannot apply its options: %w", err)
	}
	return adopt(conn, device, true)
}

// checkRoute asks whether there is a way to a. Connecting sends nothing.
func checkRoute(a Address) error {
	conn, err := net.DialUDP(network(a.Host), nil, net.UDPAddrFromAddrPort(a.AddrPort()))
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w: add a route, or name the interface with ?iface=NAME", a.Host, errors.Unwrap(err))
	}
	return conn.Close()
}

// DialPair opens the two sockets of an RTP sender. They are on neighbouring
// ports, as receivers send their reports to the port above the one media came from.
func DialPair(a Address) (media, control *Socket, err error) {
	const tries = 100
	for range tries {
		if media, err = Dial(a, 0); err != nil {
			return nil, nil, err
		}
		if port := media.Port(); port%2 == 0 {
			if control, err = Dial(a.Above(1), port+1); err == nil {
				return media, control, nil
			}
		}
		media.Close()
	}
	return nil, nil, errors.Join(errors.New("found no two free neighbouring ports to send RTP and RTCP from"), err)
}

// source returns the address to send from. A socket that sends to loopback is
// not open to the network.
func (a Address) source() netip.Addr {
	switch {
	case a.Local.IsValid():
		return a.Local
	case a.Host.IsLoopback() && a.Host.Is4():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case a.Host.IsLoopback():
		return netip.IPv6Loopback()
	case a.Host.Is4():
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

func setSendOptions(conn *net.UDPConn, a Address, device *net.Interface) error {
	v4, v6 := ipv4.NewPacketConn(conn), ipv6.NewPacketConn(conn)
	setClass, setTTL, setMulticastTTL := v4.SetTOS, v4.SetTTL, v4.SetMulticastTTL
	if a.Host.Is6() {
		setClass, setTTL, setMulticastTTL = v6.SetTrafficClass, v6.SetHopLimit, v6.SetMulticastHopLimit
	}
	var errs []error
	if a.Host.IsMulticast() {
		setTTL = setMulticastTTL
		if device != nil {
			errs = append(errs, multicastOf(conn, a).SetMulticastInterface(device))
		}
	}
	if a.TTL >= 0 {
		errs = append(errs, setTTL(a.TTL))
	}
	if a.DSCP > 0 {
		errs = append(errs, setClass(a.DSCP<<2)) // the low two bits are ECN's
	}
	if a.BufferSize > 0 {
		errs = append(errs, conn.SetWriteBuffer(a.BufferSize))
	}
	return errors.Join(errs...)
}

// network names the IP version of an address for package net. With no address it is both.
func network(ip netip.Addr) string {
	if ip.Is4() {
		return "udp4"
	}
	return "udp"
}
