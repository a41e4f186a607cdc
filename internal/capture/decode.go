package capture

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// The results of decoding a frame. All but the first two are reasons for skipping it.
const (
	decoded      = ""
	reassembling = "reassembling"

	notIP     = "not IP"
	notUDP    = "not UDP"
	malformed = "headers cut short or malformed"
)

const (
	udpHeader = 8

	// Raw IP also goes by these numbers, in files from BSD and from OpenBSD.
	linkTypeRawBSD, linkTypeRawOpenBSD layers.LinkType = 12, 14
)

// decoder finds the datagram in a frame. It reuses its layers, so it allocates only for MPLS and PPPoE.
type decoder struct {
	ethernet  layers.Ethernet
	vlan      layers.Dot1Q
	cooked    layers.LinuxSLL
	cooked2   layers.LinuxSLL2
	ipv4      layers.IPv4
	ipv6      layers.IPv6
	fragments reassembler
	tunnels
}

// ipPayload is what follows the IP headers.
type ipPayload struct {
	from, to netip.Addr
	protocol layers.IPProtocol
	data     []byte
	size     int // on the wire

	fragment bool
	id       uint32
	offset   int
	more     bool
}

func (d *decoder) decode(link layers.LinkType, frame []byte, into *Datagram, text func([]byte)) string {
	kind, packet, reason := d.stripLink(link, frame)
	for depth := 0; reason == decoded && depth <= deepestTunnel; depth++ {
		var p ipPayload
		if packet, reason = d.stripToIP(kind, packet); reason != decoded {
			return reason
		}
		if !d.stripIP(packet, &p) {
			return malformed
		}
		isIPInIP := p.protocol == layers.IPProtocolIPv4 || p.protocol == layers.IPProtocolIPv6
		switch {
		case p.protocol == layers.IPProtocolTCP && text != nil && len(p.data) > 20:
			text(p.data[min(int(p.data[12]>>4)*4, len(p.data)):])
			return notUDP
		case p.protocol != layers.IPProtocolUDP && p.protocol != layers.IPProtocolGRE && !isIPInIP:
			return notUDP
		case p.fragment && !d.fragments.add(into.At, &p):
			return reassembling
		case isIPInIP:
			kind, packet = layers.EthernetTypeIPv4, p.data
		case p.protocol == layers.IPProtocolGRE:
			var err error
			if kind, packet, err = d.stripGRE(p.data); err != nil {
				return malformed
			}
		default:
			if reason = readUDP(&p, into); reason != decoded {
				return reason
			}
			if kind, packet = layers.EthernetTypeTransparentEthernetBridging, d.stripVXLAN(into); packet == nil {
				d.stripTURN(into)
				return decoded
			}
		}
	}
	return cmp.Or(reason, malformed)
}

func readUDP(p *ipPayload, into *Datagram) string {
	if len(p.data) < udpHeader {
		return malformed
	}
	length := int(binary.BigEndian.Uint16(p.data[4:]))
	if length < udpHeader || length > p.size {
		return malformed
	}
	into.From, into.To = netip.AddrPortFrom(p.from, binary.BigEndian.Uint16(p.data)), netip.AddrPortFrom(p.to, binary.BigEndian.Uint16(p.data[2:]))
	into.Size, into.Data = length-udpHeader, p.data[udpHeader:min(length, len(p.data))]
	into.Cut = len(into.Data) < into.Size
	return decoded
}

// stripLink returns what follows a link's header, and its type. An Ethernet frame is returned whole, as a tunnel's would be.
func (d *decoder) stripLink(link layers.LinkType, frame []byte) (kind layers.EthernetType, packet []byte, reason string) {
	var err error
	switch link {
	case layers.LinkTypeEthernet:
		kind, packet = layers.EthernetTypeTransparentEthernetBridging, frame
	case layers.LinkTypeLinuxSLL:
		err = d.cooked.DecodeFromBytes(frame, gopacket.NilDecodeFeedback)
		kind, packet = d.cooked.EthernetType, d.cooked.Payload
	case layers.LinkTypeLinuxSLL2:
		err = d.cooked2.DecodeFromBytes(frame, gopacket.NilDecodeFeedback)
		kind, packet = d.cooked2.ProtocolType, d.cooked2.Payload
	case layers.LinkTypeNull, layers.LinkTypeLoop:
		// Skip the address family, whose value and byte order differ between systems. The IP header's
		// version field gives the same information.
		kind, packet = layers.EthernetTypeIPv4, frame[min(4, len(frame)):]
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6, linkTypeRawBSD, linkTypeRawOpenBSD:
		kind, packet = layers.EthernetTypeIPv4, frame
	default:
		return 0, nil, fmt.Sprintf("link type %d, which is not supported", link)
	}
	if err != nil {
		return 0, nil, malformed
	}
	return kind, packet, decoded
}

// stripToIP removes any Ethernet header, VLAN tags, MPLS labels and PPPoE.
func (d *decoder) stripToIP(kind layers.EthernetType, packet []byte) (ip []byte, reason string) {
	const oldQinQ = 0x9100
	var err error
	if kind == layers.EthernetTypeTransparentEthernetBridging {
		err = d.ethernet.DecodeFromBytes(packet, gopacket.NilDecodeFeedback)
		kind, packet = d.ethernet.EthernetType, d.ethernet.Payload
	}
	for err == nil && (kind == layers.EthernetTypeDot1Q || kind == layers.EthernetTypeQinQ || kind == oldQinQ) {
		err = d.vlan.DecodeFromBytes(packet, gopacket.NilDecodeFeedback)
		kind, packet = d.vlan.Type, d.vlan.Payload
	}
	if err == nil && (kind == layers.EthernetTypeMPLSUnicast || kind == layers.EthernetTypeMPLSMulticast || kind == layers.EthernetTypePPPoESession) {
		if kind, packet = layers.EthernetTypeIPv4, d.stripLabels(kind, packet); packet == nil {
			return nil, notIP
		}
	}
	switch {
	case err != nil || len(packet) == 0:
		return nil, malformed
	case kind != layers.EthernetTypeIPv4 && kind != layers.EthernetTypeIPv6, packet[0]>>4 != 4 && packet[0]>>4 != 6:
		return nil, notIP
	}
	return packet, decoded
}

func (d *decoder) stripIP(packet []byte, p *ipPayload) bool {
	if packet[0]>>4 == 6 {
		return d.stripIPv6(packet, p)
	}
	ip := &d.ipv4
	if ip.DecodeFromBytes(packet, gopacket.NilDecodeFeedback) != nil {
		return false
	}
	p.from, p.to = netip.AddrFrom4([4]byte(ip.SrcIP)), netip.AddrFrom4([4]byte(ip.DstIP))
	p.protocol, p.data, p.size = ip.Protocol, ip.Payload, int(ip.Length)-4*int(ip.IHL)
	p.id, p.offset, p.more = uint32(ip.Id), 8*int(ip.FragOffset), ip.Flags&layers.IPv4MoreFragments != 0
	p.fragment = p.more || p.offset > 0
	return true
}

// stripIPv6 also walks the extension headers (RFC 8200, section 4), for which
// gopacket has no decoder that can be reused.
func (d *decoder) stripIPv6(packet []byte, p *ipPayload) bool {
	const header, least = 40, 8
	ip := &d.ipv6
	if ip.DecodeFromBytes(packet, gopacket.NilDecodeFeedback) != nil {
		return false
	}
	p.from, p.to = netip.AddrFrom16([16]byte(ip.SrcIP)), netip.AddrFrom16([16]byte(ip.DstIP))
	p.protocol, p.size = ip.NextHeader, int(ip.Length)
	p.data = packet[header:min(header+p.size, len(packet))]
	for !p.fragment {
		length := least
		switch next := p.protocol; {
		case next != layers.IPProtocolIPv6HopByHop && next != layers.IPProtocolIPv6Routing &&
			next != layers.IPProtocolIPv6Destination && next != layers.IPProtocolIPv6Fragment:
			return true
		case len(p.data) < least:
			return false
		case next == layers.IPProtocolIPv6Fragment:
			field := binary.BigEndian.Uint16(p.data[2:])
			p.fragment, p.id, p.offset, p.more = true, binary.BigEndian.Uint32(p.data[4:]), int(field&^7), field&1 != 0
		default:
			length += 8 * int(p.data[1])
		}
		p.protocol, p.data, p.size = layers.IPProtocol(p.data[0]), p.data[min(length, len(p.data)):], p.size-length
	}
	return true
}
