package capture

import (
	"encoding/binary"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/pion/stun/v4"

	"evenflow/internal/mpegts"
	"evenflow/rtp"
)

const (
	// deepestTunnel is how many may lie one inside another.
	deepestTunnel = 4

	// Linux used its own port for VXLAN before IANA gave one.
	vxlanPort, linuxVXLANPort = 4789, 8472

	ethernetTypeERSPAN3 layers.EthernetType = 0x22eb
)

// tunnels holds the layers that carry one packet inside another.
type tunnels struct {
	gre    layers.GRE
	erspan layers.ERSPANII
	vxlan  layers.VXLAN
	turn   stun.Message
	// padded has room for the length that any PPPoE header gives, as gopacket refuses a packet that the capture cut short.
	padded [8 + largestDatagram]byte
}

// stripGRE returns what a GRE packet carries, and its type.
func (t *tunnels) stripGRE(packet []byte) (kind layers.EthernetType, inner []byte, err error) {
	const (
		ethernet                     = layers.EthernetTypeTransparentEthernetBridging
		erspan3Header, platformExtra = 12, 8
	)
	if err := t.gre.DecodeFromBytes(packet, gopacket.NilDecodeFeedback); err != nil {
		return 0, nil, err
	}
	switch kind, inner = t.gre.Protocol, t.gre.Payload; {
	case kind == layers.EthernetTypeERSPAN && !t.gre.SeqPresent: // type I has no header of its own
		return ethernet, inner, nil
	case kind == layers.EthernetTypeERSPAN:
		err = t.erspan.DecodeFromBytes(inner, gopacket.NilDecodeFeedback)
		return ethernet, t.erspan.Payload, err
	case kind == ethernetTypeERSPAN3 && len(inner) >= erspan3Header+platformExtra: // gopacket has no layer for it
		return ethernet, inner[erspan3Header+platformExtra*int(inner[erspan3Header-1]&1):], nil
	}
	return kind, inner, nil
}

// stripVXLAN returns the Ethernet frame in a datagram, or nil if it is not VXLAN.
func (t *tunnels) stripVXLAN(d *Datagram) []byte {
	const onlyHasID = "\x08\x00\x00\x00"
	if port := d.To.Port(); port != vxlanPort && port != linuxVXLANPort ||
		t.vxlan.DecodeFromBytes(d.Data, gopacket.NilDecodeFeedback) != nil || string(d.Data[:4]) != onlyHasID && !t.vxlan.GBPExtension {
		return nil
	}
	return t.vxlan.Payload
}

// stripLabels returns the IP packet after MPLS labels or a PPPoE header, or nil. gopacket's layers for those cannot be reused.
func (t *tunnels) stripLabels(kind layers.EthernetType, packet []byte) []byte {
	const longestHeaders = 128
	copy(t.padded[:longestHeaders], packet)
	ip := gopacket.NewPacket(t.padded[:], kind, gopacket.DecodeOptions{Lazy: true, NoCopy: true}).NetworkLayer()
	if ip == nil {
		return nil
	}
	headers := len(t.padded) - cap(ip.LayerContents())
	return packet[min(headers, len(packet)):]
}

// stripTURN makes a datagram the RTP or RTCP that it relays, if it is a ChannelData message or an indication of RFC 8656.
func (t *tunnels) stripTURN(d *Datagram) {
	const channelHeader = 4
	if len(d.Data) < channelHeader+rtp.HeaderSize || d.Data[0]&0x80 != 0 {
		return
	}
	var inner []byte
	size := int(binary.BigEndian.Uint16(d.Data[2:]))
	switch padding := d.Size - channelHeader - size; {
	case d.Data[0] == mpegts.SyncByte && d.Size%mpegts.PacketSize == 0:
	case d.Data[0]&0x40 != 0 && padding >= 0 && padding < 4:
		inner = d.Data[channelHeader:min(channelHeader+size, len(d.Data))]
	case stun.IsMessage(d.Data):
		if t.turn.Raw = d.Data; t.turn.Decode() == nil && t.turn.Type.Class == stun.ClassIndication {
			inner, _ = t.turn.Get(stun.AttrData)
			size = len(inner)
		}
	}
	if _, isRTP := rtp.ParseHeader(inner); isRTP || rtp.IsRTCP(inner) {
		d.Size, d.Data, d.Cut = size, inner, len(inner) < size
	}
}
