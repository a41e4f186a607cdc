// Package socket opens UDP sockets that the pacing thread can use without blocking
// or allocating, and answers questions about this machine's network.
package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"evenflow/internal/endpoint"
)

const lookupTimeout = 5 * time.Second

// Resolve looks up the address's host, if that is a name. It prefers IPv4, as
// ffmpeg listens there when it is given no host.
func Resolve(ctx context.Context, a endpoint.Socket) (endpoint.Socket, error) {
	if a.Name == "" {
		return a, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", a.Name)
	if err != nil {
		// The resolver's own text names its server and a new port at each try.
		cause := "the name server does not answer"
		if fault, ok := errors.AsType[*net.DNSError](err); ok && fault.IsNotFound {
			cause = "there is no such name"
		}
		return a, fmt.Errorf("cannot find host %q, as %s: check its spelling, or give an IP address", a.Name, cause)
	}
	return a.WithHost(ips[max(0, slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() }))].Unmap())
}

// deviceOf returns the interface that iface or localaddr names, or nil if neither does.
func deviceOf(a endpoint.Socket) (*net.Interface, error) {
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

// InterfaceIndex returns the index of the interface that a names, or 0 if it
// names none. An interface that is missing or down is an error.
func InterfaceIndex(a endpoint.Socket) (int, error) {
	device, err := deviceOf(a)
	switch {
	case device == nil:
		return 0, err
	case device.Flags&net.FlagUp == 0:
		return device.Index, fmt.Errorf("interface %q is down", device.Name)
	}
	return device.Index, nil
}

// Feeds reports whether what is sent to output would arrive at input. It reports
// false while the name of either has still to be looked up, unless it is the same name.
func Feeds(output, input endpoint.Socket) bool {
	switch {
	case !output.SharesPort(input):
		return false
	case output.Name != "" || input.Name != "":
		return output.Name == input.Name && !onTwoInterfaces(output, input)
	case output.Host.IsMulticast():
		return output.Host == input.Host && !onTwoInterfaces(output, input)
	case input.ListensOnAll():
		return reachesThisHost(output.Host) && (output.Host.Is4() || !input.Bound().Is4())
	}
	return output.Host == input.Bound()
}

func onTwoInterfaces(a, b endpoint.Socket) bool {
	mine, _ := deviceOf(a) // opening the socket reports a bad one
	theirs, _ := deviceOf(b)
	return mine != nil && theirs != nil && mine.Index != theirs.Index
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
