// Package capture reads the UDP datagrams in pcap and pcapng files, and writes them to pcap.
package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"evenflow/pacer"
)

// Datagram is a UDP datagram in a capture.
type Datagram struct {
	At       pacer.Time // nanoseconds since 1970
	From, To netip.AddrPort
	Size     int    // of the payload on the wire
	Data     []byte // as much of it as was captured
	Cut      bool   // the snap length cut it short
}

const (
	bufferSize = 256 << 10
	// largestFrame is libpcap's largest snap length.
	largestFrame = 262144
)

// Unpack returns a buffered reader of r's content, which it decompresses if that is gzip.
func Unpack(r io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	if start, _ := buffered.Peek(3); string(start) != "\x1f\x8b\x08" {
		return buffered, nil
	}
	content, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, fmt.Errorf("its gzip header is damaged: %w", err)
	}
	return bufio.NewReaderSize(content, bufferSize), nil
}

var (
	pcapMagics = [][]byte{{0xa1, 0xb2, 0xc3, 0xd4}, {0xd4, 0xc3, 0xb2, 0xa1}, {0xa1, 0xb2, 0x3c, 0x4d}, {0x4d, 0x3c, 0xb2, 0xa1}}
	ngMagic    = []byte{0x0a, 0x0d, 0x0d, 0x0a}
)

// Is reports whether content that starts with these bytes is a capture.
func Is(start []byte) bool {
	for _, magic := range pcapMagics {
		if bytes.HasPrefix(start, magic) {
			return true
		}
	}
	return bytes.HasPrefix(start, ngMagic)
}

// Reader reads a capture.
type Reader struct {
	// Frames counts all that were read, and Skipped those that gave no datagram, by reason.
	Frames  int64
	Skipped map[string]int64

	text     func([]byte) // if set, is given each TCP payload
	next     func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error)
	decoder  decoder
	datagram Datagram
}

// NewReader reads the header of a capture, from a reader that Unpack returned.
func NewReader(content *bufio.Reader) (*Reader, error) {
	r := &Reader{Skipped: map[string]int64{}}
	if start, _ := content.Peek(12); bytes.HasPrefix(start, ngMagic) {
		ng, err := newNgReader(content)
		if err != nil {
			return nil, fmt.Errorf("its pcapng header is damaged: %w", err)
		}
		r.next = ng.next
		return r, nil
	}
	pcap, err := pcapgo.NewReader(content)
	if err != nil {
		return nil, fmt.Errorf("its pcap header is damaged: %w", err)
	}
	pcap.SetSnaplen(largestFrame) // some writers understate it, and a damaged one must not size a buffer
	r.next = func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error) {
		data, info, err := pcap.ZeroCopyReadPacketData()
		if errors.Is(err, io.EOF) && info.CaptureLength > 0 {
			err = io.ErrUnexpectedEOF // it ends after a record's header
		}
		return data, info, pcap.LinkType(), err
	}
	return r, nil
}

// Next returns the next datagram, valid until the next call. At the end it
// returns io.EOF, or an error that says how the file is cut off or damaged.
func (r *Reader) Next() (*Datagram, error) {
	for {
		frame, info, link, err := r.next()
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, r.end(fmt.Errorf("the file is cut off in the middle of frame %d", r.Frames+1))
		case errors.Is(err, io.EOF):
			return nil, r.end(io.EOF)
		case err != nil:
			return nil, r.end(fmt.Errorf("the file is damaged at frame %d: %w", r.Frames+1, err))
		}
		r.Frames++
		reason := "no timestamp"
		if at := info.Timestamp; !at.IsZero() {
			const latest = 1 << 32 // the year 2106, where pcap's seconds end
			r.datagram.At = pacer.Time(min(max(at.Unix(), 0), latest)*1e9 + int64(at.Nanosecond()))
			reason = r.decoder.decode(link, frame, &r.datagram, r.text)
		}
		switch reason {
		case decoded:
			return &r.datagram, nil
		case reassembling:
		default:
			r.Skipped[reason]++
		}
	}
}

func (r *Reader) end(err error) error {
	if n := r.decoder.fragments.abandon(); n > 0 {
		r.Skipped["fragment of an incomplete datagram"] += n
	}
	return err
}

// ngReader wraps pcapgo's reader, and peeks at each block to work around two faults in it: it scales
// binary timestamp resolutions by a rounded factor, and it trusts any length field.
type ngReader struct {
	*pcapgo.NgReader
	content *bufio.Reader // pcapgo reads through this same buffer
	order   binary.ByteOrder
}

func newNgReader(content *bufio.Reader) (r *ngReader, err error) {
	r = &ngReader{content: content, order: binary.LittleEndian}
	if start, _ := content.Peek(12); len(start) == 12 && start[8] == 0x1a {
		r.order = binary.BigEndian
	}
	r.NgReader, err = pcapgo.NewNgReader(content, pcapgo.NgReaderOptions{WantMixedLinkType: true, SkipUnknownVersion: true})
	return r, err
}

func (r *ngReader) next() (frame []byte, info gopacket.CaptureInfo, link layers.LinkType, err error) {
	units, seen, err := r.peekTimestamp()
	if err != nil {
		return nil, info, 0, err
	}
	if frame, info, err = r.ZeroCopyReadPacketData(); err != nil {
		return nil, info, 0, err
	}
	device, err := r.Interface(info.InterfaceIndex)
	if resolution := device.TimestampResolution; seen && resolution.Binary() {
		unit := uint64(1) << resolution.Exponent()
		info.Timestamp = time.Unix(int64(units/unit+device.TimestampOffset), int64(float64(units%unit)/float64(unit)*1e9+0.5))
	}
	return frame, info, device.LinkType, err
}

// peekTimestamp returns the next packet's raw timestamp, in its interface's units, without consuming
// any input. It also checks block lengths, and follows a new section's byte order.
func (r *ngReader) peekTimestamp() (units uint64, seen bool, err error) {
	const section, enhancedPacket, simplePacket, oldPacket, header = 0x0a0d0d0a, 6, 3, 2, 24
	for at := 0; ; {
		ahead, _ := r.content.Peek(at + header)
		if len(ahead) < at+header {
			return 0, false, nil
		}
		block := ahead[at:]
		kind := r.order.Uint32(block)
		if kind == section {
			r.order = binary.LittleEndian
			if block[8] == 0x1a {
				r.order = binary.BigEndian
			}
		}
		length := r.order.Uint32(block[4:])
		switch {
		case kind == enhancedPacket || kind == oldPacket:
			if captured := r.order.Uint32(block[20:]); captured > largestFrame || captured > length {
				return 0, false, fmt.Errorf("it claims %d bytes", captured)
			}
			return uint64(r.order.Uint32(block[12:]))<<32 | uint64(r.order.Uint32(block[16:])), true, nil
		case length < 12:
			return 0, false, fmt.Errorf("a block claims %d bytes", length)
		case kind == simplePacket || length > bufferSize:
			return 0, false, nil
		}
		at += int(length)
	}
}
