package rtp

import (
	"encoding/binary"

	"github.com/pion/rtcp"
	pion "github.com/pion/rtp"
)

const (
	// MaxPadding is the most that one packet can carry.
	MaxPadding = 255
	// FillerSize is the size of a packet of nothing but padding.
	FillerSize = HeaderSize + MaxPadding

	// fillerMemory is how many sequence numbers back a late packet or a NACK is still mapped rightly.
	fillerMemory = 1 << 13
	// mostDisorder is that of RFC 3550, appendix A.1.
	mostDisorder = 100
)

// Filler inserts padding-only packets into one source's RTP, and renumbers the
// media around them. A gap in the source's numbers stays a gap. It cannot serve
// SRTP, whose sequence numbers are authenticated.
type Filler struct {
	last    Packet // the header of the highest packet so far
	started bool
	video   bool // two packets have shared a timestamp
	frames  int
	added   uint32
	packet  [FillerSize]byte

	// shifts has the shift of each of the source's numbers, and sources the
	// source's number for each of ours; for filler, that of the packet before.
	shifts, sources [fillerMemory]uint16
	missing         [fillerMemory]bool
	restart         restartDetector
}

// SSRC returns the source being filled, if there is one yet.
func (f *Filler) SSRC() (ssrc uint32, ok bool) { return f.last.SSRC, f.started }

// Pass renumbers a packet in place. One with another SSRC starts a new source.
func (f *Filler) Pass(packet []byte) {
	p, ok := ParseHeader(packet)
	if !ok {
		return
	}
	// A packet from far back fits only if it was missing.
	fits := int16(p.Sequence-f.last.Sequence) >= -mostDisorder || f.missing[p.Sequence%fillerMemory]
	if f.restart.observe(p.Sequence, fits) || !f.started || p.SSRC != f.last.SSRC {
		*f = Filler{started: true, last: p}
		f.last.Sequence--
	}
	if ahead := p.Sequence - f.last.Sequence; int16(ahead) > 0 || int16(ahead) <= -fillerMemory {
		for n := p.Sequence - min(ahead, fillerMemory) + 1; n != p.Sequence+1; n++ {
			f.shifts[n%fillerMemory], f.sources[(n+uint16(f.added))%fillerMemory] = uint16(f.added), n
			f.missing[n%fillerMemory] = n != p.Sequence
		}
		if f.frames == 0 || p.Timestamp != f.last.Timestamp {
			f.frames++
		} else {
			f.video = true
		}
		f.last = p
	}
	binary.BigEndian.PutUint16(packet[2:], p.Sequence+f.shifts[p.Sequence%fillerMemory])
}

// BetweenFrames reports whether filler may go now. Some depacketizers fail on
// padding inside a video frame, which ends with the marker. Audio does not use
// the marker so, but each of its packets has a new timestamp.
func (f *Filler) BetweenFrames() bool {
	const enoughToTell = 3
	return f.last.Marker || !f.video && f.frames >= enoughToTell
}

// Fill returns the next filler, with the last frame's timestamp. It is valid until the next call.
func (f *Filler) Fill() []byte {
	f.added++
	header := pion.Header{
		Version: version, Padding: true, PayloadType: f.last.PayloadType,
		SequenceNumber: f.last.Sequence + uint16(f.added), Timestamp: f.last.Timestamp, SSRC: f.last.SSRC,
	}
	f.sources[header.SequenceNumber%fillerMemory] = f.last.Sequence
	_, _ = header.MarshalTo(f.packet[:]) // fails only for want of room
	f.packet[FillerSize-1] = MaxPadding
	return f.packet[:]
}

// CorrectRTCP rewrites a compound in place to match (RFC 3550, section 6.4, and
// RFC 4585, section 6.2.1). The sender's report gains the filler in its packet
// count; its octet count leaves padding out. What receivers say of our sequence
// numbers is put back into the source's.
func (f *Filler) CorrectRTCP(compound []byte) {
	const reportBlock = 24
	be := binary.BigEndian
	ours := func(b []byte) bool { return f.started && be.Uint32(b) == f.last.SSRC }
	for size, ok := firstRTCP(compound); ok; size, ok = firstRTCP(compound) {
		p, count := compound[:size], int(compound[0]&0x1f)
		compound = compound[size:]
		blocks := p[min(8, size):]
		switch kind := rtcp.PacketType(p[1]); {
		case kind == rtcp.TypeSenderReport && size >= 28:
			if blocks = p[28:]; ours(p[4:]) {
				be.PutUint32(p[20:], be.Uint32(p[20:])+f.added)
			}
		case kind == rtcp.TypeTransportSpecificFeedback && uint8(count) == rtcp.FormatTLN && size >= 12 && ours(p[8:]):
			for entry := p[12:]; len(entry) >= 4; entry = entry[4:] {
				f.correctNACK(entry)
			}
			continue
		case kind != rtcp.TypeReceiverReport:
			continue
		}
		for ; count > 0 && len(blocks) >= reportBlock; count, blocks = count-1, blocks[reportBlock:] {
			if highest := be.Uint32(blocks[8:]); ours(blocks) {
				// The shift is known modulo 2^16, and is not far behind the whole of it.
				shift := uint16(highest) - f.sources[uint16(highest)%fillerMemory]
				be.PutUint32(blocks[8:], highest-(f.added-uint32(uint16(f.added)-shift)))
			}
		}
	}
}

// correctNACK maps a lost number and the mask of the sixteen after it.
func (f *Filler) correctNACK(entry []byte) {
	first, mask := binary.BigEndian.Uint16(entry), uint32(binary.BigEndian.Uint16(entry[2:]))<<1|1
	start, corrected := f.sources[first%fillerMemory], uint32(0)
	for i := range uint16(17) {
		source := f.sources[(first+i)%fillerMemory]
		if mask>>i&1 == 0 || source+f.shifts[source%fillerMemory] != first+i {
			continue // not lost, or filler
		}
		if corrected == 0 {
			start = source
		}
		corrected |= 1 << (source - start)
	}
	binary.BigEndian.PutUint16(entry, start)
	binary.BigEndian.PutUint16(entry[2:], uint16(corrected>>1))
}
