// Package rtp has what a pacer needs to know of RTP and RTCP (RFC 3550), on top
// of github.com/pion/rtp.
package rtp

import (
	"encoding/binary"

	"github.com/pion/rtcp"
)

const version = 2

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

// SaysGoodbye reports whether an RTCP compound holds a BYE. It cannot see into SRTCP.
func SaysGoodbye(compound []byte) bool {
	for size, ok := firstRTCP(compound); ok; size, ok = firstRTCP(compound) {
		if rtcp.PacketType(compound[1]) == rtcp.TypeGoodbye {
			return true
		}
		compound = compound[size:]
	}
	return false
}
