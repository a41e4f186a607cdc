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

	"evenflow/internal/endpoint"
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
func Listen(a endpoint.Socket, bufferSize int) (*Socket, error) {
	device, err := deviceOf(a)
	if err != nil {
		return nil, err
	}
	conn, err := bind(netip.AddrPortFrom(a.Bound(), a.Port), device, a.Interface != "" && !a.Host.IsMulticast())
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

func explainBind(a endpoint.Socket, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return &endpoint.InUseError{Port: a.Port, Err: fmt.Errorf("port %d is in use: stop the program that listens there, or choose another port", a.Port)}
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%s is not an address of this machine: an input names where to listen, so write :%d for every address", a.Bound(), a.Port)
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

func multicastOf(conn *net.UDPConn, a endpoint.Socket) multicaster {
	if a.Host.Is4() {
		return ipv4.NewPacketConn(conn)
	}
	return ipv6.NewPacketConn(conn)
}

func join(conn *net.UDPConn, a endpoint.Socket, device *net.Interface) error {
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

// Dial opens a socket that sends to a, from its local port or, if that is 0, any.
// It is not connected, so it outlives a change of route or local address.
func Dial(a endpoint.Socket) (*Socket, error) {
	device, err := deviceOf(a)
	if err != nil {
		return nil, err
	}
	conn, err := bind(netip.AddrPortFrom(a.Source(), a.LocalPort), device, a.Interface != "")
	if errors.Is(err, syscall.EADDRINUSE) && a.LocalPort != 0 {
		return nil, fmt.Errorf("local port %d is in use: choose another localport", a.LocalPort)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open a socket to send from: %w", err)
	}
	if err := setSendOptions(conn, a, device); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("cannot apply its options: %w", err)
	}
	return adopt(conn, device, true)
}

// CheckRoute asks whether there is a way to a, unless that names its interface. It sends nothing.
func CheckRoute(a endpoint.Socket) error {
	if device, err := deviceOf(a); device != nil || err != nil {
		return err
	}
	conn, err := net.DialUDP(network(a.Host), nil, net.UDPAddrFromAddrPort(a.AddrPort()))
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w: add a route, or name the interface with ?iface=NAME", a.Host, errors.Unwrap(err))
	}
	return conn.Close()
}

// DialPair opens the two sockets of an RTP sender. They are on neighbouring
// ports, as receivers send their reports to the port above the one media came from.
func DialPair(a endpoint.Socket) (media, control *Socket, err error) {
	const tries = 100
	for range tries {
		if media, err = Dial(a); err != nil {
			return nil, nil, err
		}
		above := a.Above(1)
		above.LocalPort = media.Port() + 1
		if a.LocalPort != 0 || media.Port()%2 == 0 {
			if control, err = Dial(above); err == nil {
				return media, control, nil
			}
		}
		if media.Close(); a.LocalPort != 0 {
			return nil, nil, fmt.Errorf("RTCP needs the port above too: %w", err)
		}
	}
	return nil, nil, errors.Join(errors.New("found no two free neighbouring ports to send RTP and RTCP from"), err)
}

func setSendOptions(conn *net.UDPConn, a endpoint.Socket, device *net.Interface) error {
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
	if ttl := a.HopLimit(); ttl >= 0 {
		errs = append(errs, setTTL(ttl))
	}
	if a.TOS > 0 {
		errs = append(errs, setClass(a.TOS))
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
