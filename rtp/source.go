package rtp

import (
	"math/rand/v2"

	pion "github.com/pion/rtp"
)

// HeaderSize is the size of an RTP header with no CSRC or extension.
const HeaderSize = 12

// Source writes the headers of one RTP stream.
type Source struct {
	header pion.Header
	epoch  uint32
}

// NewSource returns a source with a random SSRC, first sequence number and
// timestamp origin (RFC 3550, section 5.1).
func NewSource(payloadType uint8) *Source {
	return &Source{
		header: pion.Header{Version: version, PayloadType: payloadType, SSRC: rand.Uint32(), SequenceNumber: uint16(rand.Uint32())},
		epoch:  rand.Uint32(),
	}
}

// Stamp writes the next header over the first [HeaderSize] bytes of packet.
func (s *Source) Stamp(packet []byte, timestamp uint32, marker bool) {
	s.header.SequenceNumber++
	s.header.Timestamp, s.header.Marker = s.epoch+timestamp, marker
	_, _ = s.header.MarshalTo(packet[:HeaderSize]) // fails only for want of room
}
