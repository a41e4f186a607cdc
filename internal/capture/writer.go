package capture

import (
	"io"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// Writer writes datagrams as a pcap file of Ethernet frames, timed to the nanosecond.
type Writer struct {
	pcap   *pcapgo.Writer
	buffer gopacket.SerializeBuffer
}

// NewWriter writes the file's header.
func NewWriter(w io.Writer) (*Writer, error) {
	pcap := pcapgo.NewWriterNanos(w)
	return &Writer{pcap, gopacket.NewSerializeBuffer()}, pcap.WriteFileHeader(largestFrame, layers.LinkTypeEthernet)
}

// Write writes a datagram whose two addresses are of one IP version.
func (w *Writer) Write(d *Datagram) error {
	const hops = 64
	var unknown [6]byte
	link := layers.Ethernet{SrcMAC: unknown[:], DstMAC: unknown[:], EthernetType: layers.EthernetTypeIPv4}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	if from, to := d.From.Addr().AsSlice(), d.To.Addr().AsSlice(); d.From.Addr().Is4() {
		ip = &layers.IPv4{Version: 4, TTL: hops, Protocol: layers.IPProtocolUDP, SrcIP: from, DstIP: to}
	} else {
		link.EthernetType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{Version: 6, HopLimit: hops, NextHeader: layers.IPProtocolUDP, SrcIP: from, DstIP: to}
	}
	udp := layers.UDP{SrcPort: layers.UDPPort(d.From.Port()), DstPort: layers.UDPPort(d.To.Port())}
	if err := udp.SetNetworkLayerForChecksum(ip); err != nil {
		return err
	}
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializeLayers(w.buffer, options, &link, ip, &udp, gopacket.Payload(d.Data)); err != nil {
		return err
	}
	frame := w.buffer.Bytes()
	return w.pcap.WritePacket(gopacket.CaptureInfo{Timestamp: time.Unix(0, int64(d.At)), CaptureLength: len(frame), Length: len(frame)}, frame)
}
