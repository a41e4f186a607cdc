package endpoint

import (
	"net/netip"
	"slices"
)

// defaultMulticastTTL is ffmpeg's.
const defaultMulticastTTL = 16

// Socket is a parsed udp:// or rtp:// address.
type Socket struct {
	// RTP is set if it takes the port above too, for RTCP.
	RTP bool
	// Name is the host's name, while that has still to be looked up.
	Name string
	Host netip.Addr // not valid if there is a Name, or only a port
	Port uint16

	Interface  string       // iface
	Local      netip.Addr   // localaddr
	LocalPort  uint16       // localport, or 0
	Sources    []netip.Addr // sources
	TTL        int          // ttl, or -1 for the default
	TOS        int          // tos, or dscp in its upper six bits
	PacketSize int          // pkt_size, or 0
	BufferSize int          // buffer_size, or 0

	// Options names all that were given.
	Options []string
}

// AddrPort returns the host and port.
func (s Socket) AddrPort() netip.AddrPort { return netip.AddrPortFrom(s.Host, s.Port) }

// Above returns the same address, n ports up.
func (s Socket) Above(n uint16) Socket {
	if s.Port += n; s.LocalPort != 0 {
		s.LocalPort += n
	}
	return s
}

// HopLimit returns the TTL to send with, or -1 for the system's.
func (s Socket) HopLimit() int {
	if s.TTL < 0 && s.Host.IsMulticast() {
		return defaultMulticastTTL
	}
	return s.TTL
}

// Accepts reports whether the source filter lets a sender through.
func (s *Socket) Accepts(sender netip.Addr) bool {
	return len(s.Sources) == 0 || slices.Contains(s.Sources, sender)
}

// Bound returns the address that an input listens on, which is not valid if it listens on all.
func (s Socket) Bound() netip.Addr {
	if s.Host.IsValid() && !s.Host.IsUnspecified() || !s.Local.IsValid() {
		return s.Host
	}
	return s.Local
}

// Source returns the address that an output sends from. One that sends to loopback
// is not open to the network.
func (s Socket) Source() netip.Addr {
	switch {
	case s.Local.IsValid():
		return s.Local
	case s.Host.IsLoopback() && s.Host.Is4():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case s.Host.IsLoopback():
		return netip.IPv6Loopback()
	case s.Host.Is6():
		return netip.IPv6Unspecified()
	}
	return netip.IPv4Unspecified()
}

// ListensOnAll reports whether an input takes what is sent to any of the machine's addresses.
func (s Socket) ListensOnAll() bool {
	return s.Name == "" && (!s.Bound().IsValid() || s.Bound().IsUnspecified())
}

func (s Socket) lastPort() uint16 {
	if s.RTP {
		return s.Port + 1
	}
	return s.Port
}

// SharesPort reports whether two addresses have a port in common, whatever their hosts.
func (s Socket) SharesPort(other Socket) bool {
	return s.Port <= other.lastPort() && other.Port <= s.lastPort()
}

// SameDestination reports whether two outputs send to a port in common, by one way.
func (s Socket) SameDestination(other Socket) bool {
	return s.Name == other.Name && s.Host == other.Host && s.SharesPort(other) && s.Interface == other.Interface && s.Local == other.Local
}

// Clashes reports whether two inputs cannot both listen. Any number can listen to groups.
func (s Socket) Clashes(other Socket) bool {
	// A name that has not been looked up may be a group's.
	if !s.SharesPort(other) || s.Host.IsMulticast() && other.Host.IsMulticast() || s.Name != "" || other.Name != "" {
		return false
	}
	covers := func(x, y Socket) bool {
		return x.ListensOnAll() && (!x.Bound().Is4() || !y.Bound().Is6() || y.ListensOnAll())
	}
	return s.Bound() == other.Bound() || covers(s, other) || covers(other, s)
}
