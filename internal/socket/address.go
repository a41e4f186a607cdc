// Package udp reads addresses as ffmpeg and VLC spell them, and opens sockets
// that the pacing thread can use without blocking or allocating.
package socket

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxDatagram is the largest UDP payload over IPv4.
const MaxDatagram = 65507

const (
	// defaultMulticastTTL is ffmpeg's.
	defaultMulticastTTL = 16
	lookupTimeout       = 5 * time.Second
)

// Address is a parsed udp:// or rtp:// address.
type Address struct {
	RTP  bool
	Host netip.Addr // not valid if the address names only a port
	Port uint16

	Interface  string       // iface
	Local      netip.Addr   // localaddr
	Sources    []netip.Addr // sources
	TTL        int          // ttl, or -1 for the system's
	DSCP       int          // dscp
	PacketSize int          // pkt_size, or 0
	BufferSize int          // buffer_size, or 0

	// AwaitsRoute lets an output open while there is no route to it.
	AwaitsRoute bool

	// Options names all that were given.
	Options []string
	// Needless names the options of ffmpeg's that were given and mean nothing here.
	Needless []string
}

// IsAddress reports whether text has one of this package's schemes.
func IsAddress(text string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "://")
	return strings.Contains(text, "://") && (scheme == "udp" || scheme == "rtp")
}

// Parse reads an address such as udp://@239.1.1.1:5000?iface=eth1, and looks up its host.
func Parse(text string) (Address, error) {
	if !IsAddress(text) {
		return Address{}, errors.New("not a network address: write udp://HOST:PORT or rtp://HOST:PORT")
	}
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	rest, query, _ := strings.Cut(rest, "?")
	a := Address{RTP: strings.EqualFold(scheme, "rtp"), TTL: -1}

	// VLC writes udp://@GROUP:PORT, and udp://SOURCE@GROUP:PORT for one source.
	if source, hostPort, found := strings.Cut(rest, "@"); found {
		if rest = hostPort; source != "" {
			if err := a.setOption("sources", source); err != nil {
				return a, fmt.Errorf("the source before the @: %w", err)
			}
		}
	}
	if err := a.setHostPort(strings.TrimSuffix(rest, "/")); err != nil {
		return a, err
	}
	if a.Host.IsMulticast() {
		a.TTL = defaultMulticastTTL
	}
	options, err := url.ParseQuery(query)
	if err != nil {
		return a, fmt.Errorf("bad options: %w: write ?name=value&name=value", err)
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		a.Options = append(a.Options, strings.ToLower(name))
		if err := a.setOption(strings.ToLower(name), strings.Join(options[name], ",")); err != nil {
			return a, fmt.Errorf("option %q: %w", name, err)
		}
	}
	return a, a.checkFamilies()
}

func (a *Address) setHostPort(hostPort string) error {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return errors.New("needs HOST:PORT, such as 127.0.0.1:5000, :5000 or [::1]:5000")
	}
	number, err := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || number == 0:
		return fmt.Errorf("port %q is not a number from 1 to 65535", port)
	case a.RTP && number == 65535:
		return errors.New("RTCP needs the next port up: choose a port below 65535")
	}
	a.Port = uint16(number)
	if host == "" {
		return nil
	}
	if a.Host, err = lookup(host); err != nil {
		return err
	}
	a.Interface, a.Host = a.Host.Zone(), a.Host.WithZone("")
	return nil
}

// lookup prefers IPv4, as ffmpeg listens there when it is given no host.
func lookup(host string) (netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap(), nil
	}
	if strings.Trim(host, "0123456789.") == "" {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address: it needs four numbers from 0 to 255", host)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("cannot find host %q: check its spelling, or give an IP address (%w)", host, err)
	}
	return ips[max(0, slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() }))].Unmap(), nil
}

func (a *Address) setOption(name, value string) (err error) {
	switch name {
	case "iface":
		a.Interface = value
	case "localaddr":
		a.Local, err = parseIP(value)
	case "sources":
		for field := range strings.SplitSeq(value, ",") {
			source, err := parseIP(field)
			if err != nil {
				return err
			}
			if !slices.Contains(a.Sources, source) {
				a.Sources = append(a.Sources, source)
			}
		}
	case "ttl":
		least := 1
		if a.Host.IsMulticast() {
			least = 0 // which keeps it on this host
		}
		a.TTL, err = parseNumber(value, least, 255)
	case "dscp":
		a.DSCP, err = parseNumber(value, 0, 63)
	case "pkt_size":
		a.PacketSize, err = parseNumber(value, 1, MaxDatagram)
	case "buffer_size":
		a.BufferSize, err = parseNumber(value, 1, 1<<30-1)
	case "fifo_size", "overrun_nonfatal", "reuse":
		a.Needless = append(a.Needless, name)
	case "bitrate", "burst_bits":
		return errors.New("that is ffmpeg's own pacing: leave it out, and set the rate on evenflow")
	default:
		return errors.New("unknown: the options are iface, localaddr, sources, ttl, dscp, pkt_size and buffer_size")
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

func parseNumber(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
	}
	return n, nil
}

func (a *Address) checkFamilies() error {
	for _, ip := range append([]netip.Addr{a.Local}, a.Sources...) {
		if ip.IsValid() && a.Host.IsValid() && ip.Is4() != a.Host.Is4() {
			return fmt.Errorf("%s and %s are of different IP versions: use one throughout", a.Host, ip)
		}
	}
	return nil
}

// AddrPort returns the host and port.
func (a Address) AddrPort() netip.AddrPort { return netip.AddrPortFrom(a.Host, a.Port) }

// Above returns the same address, n ports up.
func (a Address) Above(n uint16) Address {
	a.Port += n
	return a
}

// Accepts reports whether the source filter lets a sender through.
func (a *Address) Accepts(sender netip.Addr) bool {
	return len(a.Sources) == 0 || slices.Contains(a.Sources, sender)
}
