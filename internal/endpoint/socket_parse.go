package endpoint

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// MaxDatagram is the largest UDP payload over IPv4.
const MaxDatagram = 65507

// NeedlessOptions are options of ffmpeg's that are accepted and mean nothing here.
var NeedlessOptions = []string{"fifo_size", "overrun_nonfatal", "reuse"}

// socketOptions are all that a socket's address may name. None holds a secret.
var socketOptions = append([]string{
	"iface", "localaddr", "localport", "local_port", "sources", "ttl", "dscp", "tos", "pkt_size", "buffer_size", "bitrate", "burst_bits",
}, NeedlessOptions...)

// IsSocket reports whether text has the scheme udp:// or rtp://.
func IsSocket(text string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	return found && (scheme == "udp" || scheme == "rtp")
}

// ParseSocket reads an address as ffmpeg and VLC spell it, such as
// udp://@239.1.1.1:5000?iface=eth1. It looks up no name.
func ParseSocket(text string) (Socket, error) {
	if !IsSocket(text) {
		return Socket{}, errors.New("not a network address: write udp://HOST:PORT or rtp://HOST:PORT")
	}
	// A valid address has nothing to hide, and this way no error can quote a secret.
	scheme, rest, _ := strings.Cut(strings.TrimSpace(Redact(text)), "://")
	rest, query, _ := strings.Cut(rest, "?")
	s := Socket{RTP: strings.EqualFold(scheme, "rtp"), TTL: -1}

	// VLC writes udp://@GROUP:PORT, and udp://SOURCE@GROUP:PORT for one source.
	if source, hostPort, found := strings.Cut(rest, "@"); found {
		if rest = hostPort; source != "" {
			if err := s.setOption("sources", source); err != nil {
				return s, fmt.Errorf("the source before the @: %w", err)
			}
		}
	}
	if err := s.setHostPort(strings.TrimSuffix(rest, "/")); err != nil {
		return s, err
	}
	options, err := url.ParseQuery(query)
	if err != nil {
		return s, fmt.Errorf("bad options: %w: write ?name=value&name=value", err)
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		s.Options = append(s.Options, strings.ToLower(name))
		if err := s.setOption(strings.ToLower(name), strings.Join(options[name], ",")); err != nil {
			return s, fmt.Errorf("option %q: %w", name, err)
		}
	}
	if slices.Contains(s.Options, "dscp") && slices.Contains(s.Options, "tos") {
		return s, errors.New("dscp and tos set the same byte: leave one out")
	}
	return s, s.checkFamilies()
}

// ForInput returns the address that an input listens on. As in ffmpeg, localport takes the
// place of the port, unless that is a group's. The host then names the sender, not us.
func (s Socket) ForInput() Socket {
	if s.LocalPort != 0 && !s.Host.IsMulticast() {
		if s.Port = s.LocalPort; !s.Host.IsLoopback() {
			s.Name, s.Host = "", netip.Addr{}
		}
	}
	s.LocalPort = 0
	return s
}

// WithHost returns the address once its name has been looked up.
func (s Socket) WithHost(host netip.Addr) (Socket, error) {
	s.Name, s.Host = "", host
	return s, s.checkFamilies()
}

func (s *Socket) setHostPort(hostPort string) error {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return errors.New("needs HOST:PORT, such as 127.0.0.1:5000, :5000 or [::1]:5000")
	}
	if s.Port, err = s.parsePort(port); err != nil {
		return err
	}
	switch ip, err := netip.ParseAddr(host); {
	case host == "":
	case err == nil:
		s.Interface, s.Host = ip.Zone(), ip.Unmap().WithZone("")
	case strings.EqualFold(host, "localhost"): // RFC 6761
		s.Host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case strings.Trim(host, "0123456789.") == "":
		return fmt.Errorf("%q is not an IP address: it needs four numbers from 0 to 255", host)
	default:
		s.Name = strings.ToLower(host)
	}
	return nil
}

func (s *Socket) parsePort(text string) (uint16, error) {
	number, err := strconv.ParseUint(text, 10, 16)
	switch {
	case err != nil || number == 0:
		return 0, fmt.Errorf("port %q is not a number from 1 to 65535", text)
	case s.RTP && number == 65535:
		return 0, errors.New("RTCP needs the next port up: choose a port below 65535")
	}
	return uint16(number), nil
}

func (s *Socket) setOption(name, value string) (err error) {
	switch name {
	case "iface":
		s.Interface = value
	case "localaddr":
		s.Local, err = parseIP(value)
	case "localport", "local_port":
		s.LocalPort, err = s.parsePort(value)
	case "sources":
		var sources []netip.Addr
		sources, err = parseIPs(value)
		for _, source := range sources {
			if !slices.Contains(s.Sources, source) {
				s.Sources = append(s.Sources, source)
			}
		}
	case "ttl":
		least := 1
		if s.Host.IsMulticast() || s.Name != "" {
			least = 0 // which keeps multicast on this host
		}
		s.TTL, err = parseNumber(value, least, 255)
	case "dscp":
		s.TOS, err = parseNumber(value, 0, 63)
		s.TOS <<= 2 // the low two bits are ECN's
	case "tos":
		s.TOS, err = parseNumber(value, 0, 255)
	case "pkt_size":
		s.PacketSize, err = parseNumber(value, 1, MaxDatagram)
	case "buffer_size":
		s.BufferSize, err = parseNumber(value, 1, 1<<30-1)
	case "bitrate", "burst_bits":
		return errors.New("that is ffmpeg's own pacing: leave it out, and set the rate on evenflow")
	default:
		if !slices.Contains(NeedlessOptions, name) {
			return errors.New("unknown: the options are iface, localaddr, localport, sources, ttl, dscp, tos, pkt_size and buffer_size")
		}
	}
	return err
}

func parseIP(text string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.Trim(text, "[] "))
	if err != nil {
		return ip, fmt.Errorf("%q is not an IP address", text)
	}
	return ip.Unmap().WithZone(""), nil
}

func parseIPs(list string) (ips []netip.Addr, err error) {
	for field := range strings.SplitSeq(list, ",") {
		ip, err := parseIP(field)
		if err != nil {
			return nil, err
		}
		ips = append(ips, ip)
	}
	return ips, nil
}

// parseNumber reads a decimal number or, as a TOS byte is often written, one in hexadecimal after 0x.
func parseNumber(text string, least, most int) (int, error) {
	digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x")
	base := 10
	if isHex {
		base = 16
	}
	n, err := strconv.ParseInt(digits, base, 32)
	if err != nil || int(n) < least || int(n) > most {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
	}
	return int(n), nil
}

func (s *Socket) checkFamilies() error {
	for _, ip := range append([]netip.Addr{s.Local}, s.Sources...) {
		if ip.IsValid() && s.Host.IsValid() && ip.Is4() != s.Host.Is4() {
			return fmt.Errorf("%s and %s are of different IP versions: use one throughout", s.Host, ip)
		}
	}
	return nil
}
