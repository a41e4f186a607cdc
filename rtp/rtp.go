// Package rtp has what a pacer needs to know of RTP and RTCP (RFC 3550), on top
// of github.com/pion/rtp.
package rtp

import (
	"encoding/binary"

	"github.com/pion/rtcp"
)

const (
	version      = 2
	paddingBit   = 0x20
	extensionBit = 0x10

	// PayloadTypeTS is the payload type of an MPEG transport stream (RFC 2250).
	PayloadTypeTS = 33
)

// IsRTCP reports whether a datagram is RTCP or SRTCP, by the rule for a shared
// port (RFC 5761, section 4) and the length in its first header:
//
//	 0                   1                   2                   3
//	+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
//	|V=2|P|  count  | type, 192-223 |   length in words, less one   |
//	+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
func IsRTCP(datagram []byte) bool {
	_, ok := firstRTCP(datagram)
	return ok
}

// firstRTCP returns the size of the first packet of a compound.
func firstRTCP(b []byte) (size int, ok bool) {
	if len(b) < 4 || b[0]>>6 != version || b[1] < 192 || b[1] > 223 {
		return 0, false
	}
	size = 4 * (int(binary.BigEndian.Uint16(b[2:])) + 1)
	return size, size <= len(b)
}

// HasBYE reports whether an RTCP compound holds a BYE. It cannot see into SRTCP.
func HasBYE(compound []byte) bool {
	for size, ok := firstRTCP(compound); ok; size, ok = firstRTCP(compound) {
		if rtcp.PacketType(compound[1]) == rtcp.TypeGoodbye {
			return true
		}
		compound = compound[size:]
	}
	return false
}

// Packet is an RTP packet, read in place.
type Packet struct {
	Marker      bool
	PayloadType uint8
	Sequence    uint16
	Timestamp   uint32
	SSRC        uint32
	Payload     []byte // without padding
}

// ParseHeader reads the fixed header alone, which SRTP leaves in the clear and a
// short capture keeps. It reports false for RTCP and for other versions.
//
//	 0                   1                   2                   3
//	+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
//	|V=2|P|X| CSRCs |M|    type     |        sequence number        |
//	|                           timestamp                           |
//	|                             SSRC                              |
//	+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
func ParseHeader(b []byte) (p Packet, ok bool) {
	if len(b) < HeaderSize || b[0]>>6 != version || b[1] >= 192 && b[1] <= 223 {
		return p, false
	}
	return Packet{
		Marker: b[1]&0x80 != 0, PayloadType: b[1] & 0x7f, Sequence: binary.BigEndian.Uint16(b[2:]),
		Timestamp: binary.BigEndian.Uint32(b[4:]), SSRC: binary.BigEndian.Uint32(b[8:]),
	}, true
}

// Parse reads a whole packet (RFC 3550, section 5.1). Unlike pion's Unmarshal it
// checks the version and allocates nothing for bad input, so a flood of that
// cannot disturb a pacing thread.
func Parse(b []byte) (Packet, bool) {
	p, ok := ParseHeader(b)
	if !ok {
		return p, false
	}
	start, end := HeaderSize+4*int(b[0]&0x0f), len(b)
	if b[0]&extensionBit != 0 {
		start += 4
		if start <= end {
			start += 4 * int(binary.BigEndian.Uint16(b[start-2:]))
		}
	}
	if b[0]&paddingBit != 0 {
		end -= int(b[end-1])
		if end == len(b) {
			return p, false // the padding count includes its own byte, so 0 is invalid
		}
	}
	if start > end {
		return p, false
	}
	p.Payload = b[start:end]
	return p, true
}

// IsKeepAlive reports whether a datagram is empty, or is RTP with no payload. Senders use those to keep a NAT open (RFC 6263).
func IsKeepAlive(datagram []byte) bool {
	p, isRTP := Parse(datagram)
	return len(datagram) == 0 || isRTP && len(p.Payload) == 0
}
