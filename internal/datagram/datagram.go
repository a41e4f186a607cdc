// Package datagram defines what passes from a stream's inputs, through its stages
// and its shaper, to its outputs.
package datagram

import (
	"net/netip"

	"evenflow/internal/media"
	"evenflow/pacer"
	"evenflow/rtp"
)

// MaxSize is the most data that a Datagram holds.
const MaxSize = 1 << 16

// Format says what a Datagram's data is.
type Format uint8

// The formats.
const (
	// Plain is one datagram as its sender made it: RTP or anything else.
	Plain Format = iota
	// RTCP travels on the port above the media's.
	RTCP
	// MuxedRTCP shares the media's port (RFC 5761).
	MuxedRTCP
	// TSBytes is a piece of a transport stream on its way to the shaper. It may be cut anywhere.
	TSBytes
	// TSPackets is whole transport packets from the shaper, behind an RTP header of our own.
	TSPackets
)

// IsRTCP reports whether f is either kind of RTCP.
func (f Format) IsRTCP() bool { return f == RTCP || f == MuxedRTCP }

// Join says how a piece of a transport stream relates to the piece before it.
type Join uint8

// The joins.
const (
	Follows   Join = iota // it is the next piece
	Loops                 // the file starts over here
	NewSource             // what comes from here on is another sender's
)

// Datagram is a datagram, or a piece of a byte stream. Whoever is given one copies the data that it keeps.
type Datagram struct {
	Data []byte
	// From is the sender, if the input knows it.
	From netip.AddrPort
	// Arrived is when it reached us, and Left when the shaper let it go.
	Arrived, Left pacer.Time
	Format        Format
	// Input is its input's place among the stream's inputs.
	Input uint8
	Track media.Track

	// Join and Missing describe TSBytes. Missing counts the packets known to be lost just before it.
	Join    Join
	Missing uint32
	// Timestamp is the send time of TSPackets, at 90 kHz.
	Timestamp uint32
}

// Payload returns the data that counts toward the rate. That leaves out our own
// RTP header, which only RTP outputs send.
func (d *Datagram) Payload() []byte {
	if d.Format == TSPackets {
		return d.Data[rtp.HeaderSize:]
	}
	return d.Data
}

// Bytes returns what an output sends: with our own RTP header if it carries RTP, or else without.
func (d *Datagram) Bytes(inRTP bool) []byte {
	if inRTP {
		return d.Data
	}
	return d.Payload()
}
