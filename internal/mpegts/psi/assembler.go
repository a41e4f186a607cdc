package psi

import (
	"encoding/binary"

	"evenflow/internal/mpegts"
)

// mostPieces is how many packets a section may be spread over. 24 are enough for the longest.
const mostPieces = 32

// Assembler joins one PID's packets into sections. The zero value is ready to use.
type Assembler struct {
	// Corrupt counts the sections whose CRC was wrong.
	Corrupt int

	section []byte             // what has come
	pieces  [mostPieces][]byte // where that is in the packets
	count   int
}

// Open returns how many packets hold the start of a section that has not ended yet.
func (a *Assembler) Open() int { return a.count }

// Reset forgets the open section, as after a lost packet.
func (a *Assembler) Reset() { a.section, a.count = a.section[:0], 0 }

// Put takes the PID's next packet, and calls each with every good section that ends in it. If each
// reports that it has changed the section, the change is made in the packets too. For that, the
// packets of an open section must stay where they are.
func (a *Assembler) Put(p *mpegts.Packet, each func(Section) (changed bool)) {
	payload := p.Payload()
	switch {
	case len(payload) == 0:
	case p.TransportError() || p.Scrambled():
		a.Reset()
	case !p.PayloadUnitStart():
		if a.count > 0 {
			a.add(payload, each)
		}
	default:
		pointer := min(1+int(payload[0]), len(payload))
		if a.count > 0 {
			a.add(payload[1:pointer], each)
		}
		a.Reset()
		const stuffing = 0xff
		for rest := payload[pointer:]; len(rest) > 0 && rest[0] != stuffing; {
			rest = a.add(rest, each)
		}
	}
}

// add appends bytes to the open section, and returns those that follow its end.
func (a *Assembler) add(b []byte, each func(Section) bool) (rest []byte) {
	before := len(a.section)
	a.section = append(a.section, b...)
	size := MaxSection
	if len(a.section) >= shortHeader {
		size = shortHeader + int(binary.BigEndian.Uint16(a.section[1:])&0xfff)
	}
	if size > MaxSection || a.count == mostPieces {
		a.Reset()
		return b[min(size-before, len(b)):]
	}
	used := min(size-before, len(b))
	a.pieces[a.count] = b[:used]
	a.count++
	if len(a.section) < size {
		return nil
	}
	s := Section(a.section[:size])
	isLong := size >= longHeader+crcSize && s[1]&0x80 != 0
	if (isLong || s.TableID() == tot) && crc(s) != 0 {
		a.Corrupt++
	} else if isLong && each(s) {
		for _, piece := range a.pieces[:a.count] {
			s = s[copy(piece, s):]
		}
	}
	a.Reset()
	return b[used:]
}
