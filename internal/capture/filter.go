package capture

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"evenflow/rtp"
)

// Filter chooses datagrams: those that match all of its terms. The empty one chooses all.
type Filter []func(*Datagram) bool

// ParseFilter reads terms separated by commas. A term is an SSRC, a port, an address, or an address
// with a port. A "from=" or "to=" prefix makes a port or address match only the source or the
// destination.
func ParseFilter(text string) (f Filter, err error) {
	for term := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r == ',' || r == ' ' }) {
		match := parseTerm(term)
		if match == nil {
			return nil, fmt.Errorf("%q is no SSRC, port or address: write such as 0x1A2B3C4D, 5004, 239.1.1.1 or to=239.1.1.1:5004", term)
		}
		f = append(f, match)
	}
	return f, nil
}

func parseTerm(term string) func(*Datagram) bool {
	end, value, named := strings.Cut(term, "=")
	if !named {
		end, value = "", term
	}
	at, ssrc := parseEnd(value), parseSSRC(value)
	switch {
	case end == "from" && at != nil:
		return func(d *Datagram) bool { return at(d.From) }
	case end == "to" && at != nil:
		return func(d *Datagram) bool { return at(d.To) }
	case end == "ssrc", end == "" && at == nil:
		return ssrc
	case end == "":
		return func(d *Datagram) bool { return at(d.From) || at(d.To) || ssrc != nil && ssrc(d) }
	}
	return nil
}

func parseEnd(text string) func(netip.AddrPort) bool {
	if both, err := netip.ParseAddrPort(text); err == nil {
		return func(end netip.AddrPort) bool { return end == both }
	}
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return func(end netip.AddrPort) bool { return end.Addr() == ip }
	}
	if port, err := strconv.ParseUint(strings.TrimPrefix(text, ":"), 10, 16); err == nil {
		return func(end netip.AddrPort) bool { return end.Port() == uint16(port) }
	}
	return nil
}

func parseSSRC(text string) func(*Datagram) bool {
	ssrc, err := strconv.ParseUint(text, 0, 32)
	if err != nil {
		return nil
	}
	return func(d *Datagram) bool {
		p, ok := rtp.ParseHeader(d.Data)
		return ok && p.SSRC == uint32(ssrc)
	}
}

// Chooses reports whether a datagram matches.
func (f Filter) Chooses(d *Datagram) bool {
	for _, match := range f {
		if !match(d) {
			return false
		}
	}
	return true
}
