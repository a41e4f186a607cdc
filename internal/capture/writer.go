package capture

import (
	"bytes"
	"encoding/binary"
	"io"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// FileHeader returns the start of a pcap file of Ethernet frames, timed to the nanosecond.
func FileHeader() []byte {
	var header bytes.Buffer
	_ = pcapgo.NewWriterNanos(&header).WriteFileHeader(largestFrame, layers.LinkTypeEthernet) // a buffer takes all
	return header.Bytes()
}

// RecordWriter writes the records that follow a [FileHeader].
type RecordWriter struct{ buffer gopacket.SerializeBuffer }

// NewRecordWriter returns a writer for use by one goroutine.
func NewRecordWriter() *RecordWriter { return &RecordWriter{gopacket.NewSerializeBuffer()} }

// Write writes the record of a datagram whose two addresses are of one IP version.
func (w *RecordWriter) Write(to io.Writer, d *Datagram) error {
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
	return pcapgo.NewWriterNanos(to).WritePacket(gopacket.CaptureInfo{Timestamp: time.Unix(0, int64(d.At)), CaptureLength: len(frame), Length: len(frame)}, frame)
}

// RecordSize returns the size of the record that b starts, if a RecordWriter could have
// written it, or else 0. If b is too short to tell, it returns more than len(b).
//
//	byte 0   seconds, then nanoseconds, captured length and length: 32 bits each, little-endian
//	16       Ethernet addresses, which we leave zero
//	28       EtherType
func RecordSize(b []byte) int {
	const header, addresses, leastFrame = 16, 12, 60
	if len(b) < header+addresses+2 {
		return header + leastFrame
	}
	nanoseconds, captured, length := binary.LittleEndian.Uint32(b[4:]), binary.LittleEndian.Uint32(b[8:]), binary.LittleEndian.Uint32(b[12:])
	kind := layers.EthernetType(binary.BigEndian.Uint16(b[header+addresses:]))
	if nanoseconds >= 1e9 || captured != length || length < leastFrame || length > largestFrame ||
		[addresses]byte(b[header:]) != [addresses]byte{} || kind != layers.EthernetTypeIPv4 && kind != layers.EthernetTypeIPv6 {
		return 0
	}
	return header + int(length)
}
