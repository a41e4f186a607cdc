package socket

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// device returns the interface that iface or localaddr names, or nil if neither does.
func (a Address) device() (*net.Interface, error) {
	if a.Interface == "" && (!a.Local.IsValid() || a.Local.IsUnspecified()) {
		return nil, nil
	}
	devices, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	var names []string
	for _, device := range devices {
		if device.Name == a.Interface || a.Interface == "" && hasAddress(device, a.Local) {
			return &device, nil
		}
		names = append(names, device.Name)
	}
	if a.Interface == "" {
		return nil, fmt.Errorf("localaddr %s is not an address of this machine: give the address of one of %s", a.Local, strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("there is no interface %q: this machine has %s", a.Interface, strings.Join(names, ", "))
}

func hasAddress(device net.Interface, ip netip.Addr) bool {
	addresses, _ := device.Addrs() // one that has just gone has none
	return ip.IsLoopback() && device.Flags&net.FlagLoopback != 0 ||
		slices.ContainsFunc(addresses, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip.AsSlice())
		})
}

// reachesThisHost reports whether a datagram sent to ip is delivered here:
// ip is one of our addresses, or a broadcast address of one of our networks.
func reachesThisHost(ip netip.Addr) bool {
	addresses, _ := net.InterfaceAddrs()
	return ip.IsLoopback() || net.IPv4bcast.Equal(ip.AsSlice()) ||
		slices.ContainsFunc(addresses, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && (network.IP.Equal(ip.AsSlice()) || broadcast(network).Equal(ip.AsSlice()))
		})
}

func broadcast(network *net.IPNet) net.IP {
	ip := slices.Clone(network.IP.To4())
	if ones, bits := network.Mask.Size(); bits-ones < 2 {
		return nil // a point-to-point link has none
	}
	for i := range ip {
		ip[i] |= ^network.Mask[len(network.Mask)-len(ip)+i]
	}
	return ip
}

// bound returns the address that an input listens on, which is not valid if it listens on all.
func (a Address) bound() netip.Addr {
	if a.Host.IsValid() && !a.Host.IsUnspecified() || !a.Local.IsValid() {
		return a.Host
	}
	return a.Local
}

func (a Address) listensOnAll() bool { return !a.bound().IsValid() || a.bound().IsUnspecified() }

func (a Address) lastPort() uint16 {
	if a.RTP {
		return a.Port + 1
	}
	return a.Port
}

func (a Address) sharesPort(b Address) bool { return a.Port <= b.lastPort() && b.Port <= a.lastPort() }

// Feeds reports whether what is sent to the output a would arrive at input.
func (a Address) Feeds(input Address) bool {
	switch {
	case !a.sharesPort(input):
		return false
	case a.Host.IsMulticast():
		return a.Host == input.Host && !a.onOtherInterface(input)
	case input.listensOnAll():
		return reachesThisHost(a.Host) && (a.Host.Is4() || !input.bound().Is4())
	}
	return a.Host == input.bound()
}

func (a Address) onOtherInterface(b Address) bool {
	mine, _ := a.device() // opening the socket reports a bad one
	theirs, _ := b.device()
	return mine != nil && theirs != nil && mine.Index != theirs.Index
}

// SameDestination reports whether two outputs send to a port in common, by one way.
func (a Address) SameDestination(b Address) bool {
	return a.Host == b.Host && a.sharesPort(b) && a.Interface == b.Interface && a.Local == b.Local
}

// InterfaceIndex returns the index of the interface that a names, or 0 if it
// names none. An interface that is missing or down is an error.
func (a Address) InterfaceIndex() (int, error) {
	device, err := a.device()
	switch {
	case device == nil:
		return 0, err
	case device.Flags&net.FlagUp == 0:
		return device.Index, fmt.Errorf("interface %q is down", device.Name)
	}
	return device.Index, nil
}

// Clashes reports whether two inputs cannot both listen. Any number can listen to groups.
func (a Address) Clashes(b Address) bool {
	if !a.sharesPort(b) || a.Host.IsMulticast() && b.Host.IsMulticast() {
		return false
	}
	covers := func(x, y Address) bool {
		return x.listensOnAll() && (!x.bound().Is4() || !y.bound().Is6() || y.listensOnAll())
	}
	return a.bound() == b.bound() || covers(a, b) || covers(b, a)
}

// OnWire returns the size of a payload with its UDP and IP headers, in fragments for Ethernet if need be.
func (a Address) OnWire(payload int) int {
	const udpHeader, mtu = 8, 1500
	header, size := 20, payload+udpHeader
	if a.Host.Is6() {
		if header = 40; size+header > mtu {
			header += 8
		}
	}
	return size + header*((size-1)/((mtu-header)&^7)+1)
}
