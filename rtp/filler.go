package rtp

import (
	"encoding/binary"

	"github.com/pion/rtcp"
	pion "github.com/pion/rtp"
)

const (
	// MaxPadding is the most padding that one packet can carry, in bytes.
	MaxPadding = 255
	// FillerSize is the size of a packet of nothing but padding.
	FillerSize = HeaderSize + MaxPadding

	// fillerMemory is how many recent sequence numbers are remembered, for renumbering late packets
	// and NACKs.
	fillerMemory = 1 << 13
	// maxMisorder is MAX_MISORDER of RFC 3550, appendix A.1: how far back a packet may be and still
	// count as reordered.
	maxMisorder = 100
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

	// These are indexed by sequence number modulo fillerMemory. shifts gives what to add to an input
	// number to get the output number, and sources maps an output number back to the input number (for
	// filler, that of the media packet before it). missing marks the input numbers that were skipped.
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
	// A packet more than maxMisorder behind belongs to this sequence only if its number was skipped.
	fits := int16(p.Sequence-f.last.Sequence) >= -maxMisorder || f.missing[p.Sequence%fillerMemory]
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

// BetweenFrames reports whether filler may be sent now. Some depacketizers fail on padding inside a
// video frame, so video must wait for the marker bit. Audio does not mark the end of a frame, and is
// recognised by every packet having a new timestamp.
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

// CorrectRTCP rewrites a compound RTCP packet in place to match the renumbering (RFC 3550, section
// 6.4, and RFC 4585, section 6.2.1). A sender report's packet count gains the filler packets; its
// octet count excludes padding, so it stays. Sequence numbers in report blocks and NACKs are mapped
// back to the source's.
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
			blocks = p[28:]
			if ours(p[4:]) {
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
				// The tables give the shift only modulo 2^16, but this field has 32 bits. The full
				// shift is at most a little less than f.added, which supplies the upper bits.
				shift := uint16(highest) - f.sources[uint16(highest)%fillerMemory]
				be.PutUint32(blocks[8:], highest-(f.added-uint32(uint16(f.added)-shift)))
			}
		}
	}
}

// correctNACK maps one NACK entry, a lost sequence number and a bitmask of the 16 after it, back to
// the source's numbers.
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
