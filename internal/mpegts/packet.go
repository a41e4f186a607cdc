// Package mpegts turns an MPEG transport stream (ISO/IEC 13818-1) into one of
// constant rate whose clocks agree with its bytes.
//
// A packet passes three stages, all inside a [Shaper]:
//
//   - intake.go queues it, and judges whether its PCR continues a time base.
//   - dating.go gives it the time that it had in the source.
//   - mux.go sends it in the last slot that lets every packet keep its time.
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

func (p *Packet) setCounter(n uint8) { p[3] = p[3]&0xf0 | n&0x0f }

// flags returns the adaptation field's flags, or 0 unless the field has at least the given length.
func (p *Packet) flags(length uint8) uint8 {
	if p[3]&hasAdaptation == 0 || p[4] < length || p[4] > PacketSize-5 || p.TransportError() {
		return 0
	}
	return p[5]
}

// Discontinuity reports whether the discontinuity indicator is set.
func (p *Packet) Discontinuity() bool { return p.flags(1)&discontinuityFlag != 0 }

// PCR returns the packet's programme clock reference, if it has one.
func (p *Packet) PCR() (Ticks, bool) {
	if p.flags(pcrFieldLength)&pcrFlag == 0 {
		return 0, false
	}
	field := binary.BigEndian.Uint64(p[4:])
	return Ticks(field>>15&(1<<33-1))*ticksPerStamp + Ticks(field&0x1ff), true
}

// setPCR rewrites the PCR of a packet that has one.
func (p *Packet) setPCR(t Ticks) {
	if t %= wrap; t < 0 {
		t += wrap
	}
	const kept = 0xffff<<48 | 0x3f<<9 // the two bytes before it, and the reserved bits
	field := binary.BigEndian.Uint64(p[4:])&kept | uint64(t/ticksPerStamp)<<15 | uint64(t%ticksPerStamp)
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

// DTS returns the decoding time of the audio or video frame that starts in the
// packet (section 2.4.3.6). That is its PTS if it has no DTS.
//
//	byte 0 to 2   start code, 00 00 01
//	3             stream id
//	6             '10' and flags(6)
//	7             has PTS(1) has DTS(1) other flags(6)
//	9 to 13       PTS
//	14 to 18      DTS
func (p *Packet) DTS() (Ticks, bool) {
	if !p.PayloadUnitStart() || p.Scrambled() || p.TransportError() {
		return 0, false
	}
	pes := p.Payload()
	if len(pes) < 14 || string(pes[:3]) != "\x00\x00\x01" || !isMedia(pes[3]) || pes[6]&0xc0 != 0x80 || pes[7]&0x80 == 0 {
		return 0, false
	}
	stamp := pes[9:]
	if pes[7]&0x40 != 0 {
		if stamp = pes[14:]; len(stamp) < 5 {
			return 0, false
		}
	}
	// 33 bits, in groups of 3, 15 and 15 that each end in a marker bit.
	value := Ticks(stamp[0]>>1&7)<<30 | Ticks(binary.BigEndian.Uint16(stamp[1:])>>1)<<15 | Ticks(binary.BigEndian.Uint16(stamp[3:])>>1)
	return value * ticksPerStamp, true
}

// isMedia reports whether a PES stream id is for audio or video. AC-3 and Opus
// go as private stream 1, VC-1 and TrueHD as an extended stream.
func isMedia(id uint8) bool { return id >= 0xc0 && id <= 0xef || id == 0xbd || id == 0xfd }

// wellFormed reports whether the start of b could be a packet's header.
func wellFormed(b []byte) bool {
	null := b[1] == 0x1f && b[2] == 0xff && b[3] < 0x10 // some multiplexers leave the rest of its header zero
	return b[0] == SyncByte && (null || b[3]&(hasAdaptation|hasPayload) != 0 && (b[3]&hasAdaptation == 0 || b[4] <= PacketSize-5))
}

var nullPacket = stuffed(SyncByte, 0x1f, 0xff, hasPayload)

// pcrPacket returns a packet that carries only a PCR. It repeats the counter of
// the PID's last packet, as one without payload must.
func pcrPacket(pid PID, counter uint8, pcr Ticks) Packet {
	p := nullPacket
	p[1], p[2], p[3], p[4], p[5] = byte(pid>>8), byte(pid), hasAdaptation|counter, PacketSize-5, pcrFlag
	p.setPCR(pcr)
	return p
}

func stuffed(header ...byte) (p Packet) {
	for i := copy(p[:], header); i < PacketSize; i++ {
		p[i] = 0xff
	}
	return p
}
