// Package mpegts is the syntax of an MPEG transport stream (ISO/IEC 13818-1): its packets,
// their clocks, and how to find them in bytes. Nothing here allocates for a packet.
package mpegts

import "encoding/binary"

const (
	// PacketSize is the size of a transport packet.
	PacketSize = 188
	// NullPID marks stuffing.
	NullPID PID = 0x1fff
	// SyncByte starts every packet.
	SyncByte = 0x47
)

// PID names the stream that a packet belongs to.
type PID uint16

// Packet is a transport packet (section 2.4.3). Its methods work in place.
//
//	byte 0   sync, 0x47
//	1, 2     error(1) unit start(1) priority(1) PID(13)
//	3        scrambling(2) has adaptation field(1) has payload(1) continuity counter(4)
//	4        adaptation field length
//	5        discontinuity(1) random access(1) priority(1) has PCR(1) other flags(4)
//	6 to 11  PCR: base(33) reserved(6) extension(9)
type Packet [PacketSize]byte

const (
	hasAdaptation = 0x20
	hasPayload    = 0x10

	discontinuityFlag = 0x80
	pcrFlag           = 0x10
	pcrFieldLength    = 7 // the flags and the PCR
)

// PID returns the packet's PID.
func (p *Packet) PID() PID { return PID(binary.BigEndian.Uint16(p[1:])) & NullPID }

// TransportError reports whether a demodulator marked the packet as in error.
func (p *Packet) TransportError() bool { return p[1]&0x80 != 0 }

// PayloadUnitStart reports whether a PES packet or a section starts in the packet.
func (p *Packet) PayloadUnitStart() bool { return p[1]&0x40 != 0 }

// Scrambled reports whether the payload is encrypted.
func (p *Packet) Scrambled() bool { return p[3]&0xc0 != 0 }

// HasPayload reports whether the packet has a payload, and so advances its counter.
func (p *Packet) HasPayload() bool { return p[3]&hasPayload != 0 }

// Counter returns the continuity counter.
func (p *Packet) Counter() uint8 { return p[3] & 0x0f }

// SetCounter sets the continuity counter, modulo 16.
func (p *Packet) SetCounter(n uint8) { p[3] = p[3]&0xf0 | n&0x0f }

// flags returns the adaptation field's flags, or 0 unless the field has at least the given length.
func (p *Packet) flags(length uint8) uint8 {
	if p[3]&hasAdaptation == 0 || p[4] < length || p[4] > PacketSize-5 || p.TransportError() {
		return 0
	}
	return p[5]
}

// Discontinuity reports whether the discontinuity indicator is set.
func (p *Packet) Discontinuity() bool { return p.flags(1)&discontinuityFlag != 0 }

// SetDiscontinuity sets or clears the discontinuity indicator. To set it, the packet must have a PCR.
func (p *Packet) SetDiscontinuity(set bool) {
	if set {
		p[5] |= discontinuityFlag
	} else if p.Discontinuity() {
		p[5] &^= discontinuityFlag
	}
}

// Stuffed reports whether the adaptation field ends in stuffing, as in the last packet of most PES packets.
func (p *Packet) Stuffed() bool {
	return p[3]&hasAdaptation != 0 && (p[4] == 0 || p.flags(1) == 0 || p[4+min(p[4], PacketSize-5)] == 0xff && (!p.HasPCR() || p[4] > pcrFieldLength))
}

// HasPCR reports whether the packet has a programme clock reference.
func (p *Packet) HasPCR() bool { return p.flags(pcrFieldLength)&pcrFlag != 0 }

// PCR returns the packet's programme clock reference, if it has one.
func (p *Packet) PCR() (Ticks, bool) {
	if !p.HasPCR() {
		return 0, false
	}
	field := binary.BigEndian.Uint64(p[4:])
	return Ticks(field>>15&(1<<33-1))*TicksPerStamp + Ticks(field&0x1ff), true
}

// RemovePCR puts stuffing in place of the PCR of a packet that has one.
func (p *Packet) RemovePCR() {
	field := p[6 : 5+p[4]]
	copy(field[copy(field, field[6:]):], NullPacket[4:])
	p[5] &^= pcrFlag
}

// SetPCR rewrites the PCR of a packet that has one.
func (p *Packet) SetPCR(t Ticks) {
	if t %= wrap; t < 0 {
		t += wrap
	}
	const kept = 0xffff<<48 | 0x3f<<9 // the two bytes before it, and the reserved bits
	field := binary.BigEndian.Uint64(p[4:])&kept | uint64(t/TicksPerStamp)<<15 | uint64(t%TicksPerStamp)
	binary.BigEndian.PutUint64(p[4:], field)
}

// Payload returns what follows the header and the adaptation field.
func (p *Packet) Payload() []byte {
	switch {
	case !p.HasPayload():
		return nil
	case p[3]&hasAdaptation == 0:
		return p[4:]
	}
	return p[min(5+int(p[4]), PacketSize):]
}

// wellFormed reports whether the start of b could be a packet's header.
func wellFormed(b []byte) bool {
	null := b[1] == 0x1f && b[2] == 0xff && b[3] < 0x10 // some multiplexers leave the rest of its header zero
	return b[0] == SyncByte && (null || b[3]&(hasAdaptation|hasPayload) != 0 && (b[3]&hasAdaptation == 0 || b[4] <= PacketSize-5))
}

// NullPacket is stuffing.
var NullPacket = stuffed(SyncByte, 0x1f, 0xff, hasPayload)

// PCRPacket returns a packet with room for a PCR and nothing else. It must repeat the counter of the PID's last packet.
func PCRPacket(pid PID, counter uint8) Packet {
	p := NullPacket
	p[1], p[2], p[3], p[4], p[5] = byte(pid>>8), byte(pid), hasAdaptation|counter&0x0f, PacketSize-5, pcrFlag
	return p
}

// PayloadPacket returns a packet whose payload is all stuffing, for the caller to fill.
func PayloadPacket(pid PID, unitStart bool) Packet {
	p := NullPacket
	p[1], p[2] = byte(pid>>8), byte(pid)
	if unitStart {
		p[1] |= 0x40
	}
	return p
}

func stuffed(header ...byte) (p Packet) {
	for i := copy(p[:], header); i < PacketSize; i++ {
		p[i] = 0xff
	}
	return p
}
