package mpegts

import "encoding/binary"

// PES is the start of a packetized elementary stream packet (section 2.4.3.6).
//
//	byte 0 to 2   packet_start_code_prefix, 00 00 01
//	3             stream_id
//	4, 5          PES_packet_length
//	6             '10' and flags(6)
//	7             has PTS(1) has DTS(1) other flags(6)
//	8             PES_header_data_length
//	9 to 13       PTS
//	14 to 18      DTS
type PES struct {
	StreamID uint8
	// Size is that of the whole PES packet, or 0 if that is not given, as video need not.
	Size int
	// DTS is the decoding time of the first frame that starts in it, if HasDTS. That is its PTS if it has no other.
	DTS    Ticks
	HasDTS bool
	// Data is what follows the header in this transport packet.
	Data []byte
}

// IsVideo reports whether the stream_id is one of video.
func (p *PES) IsVideo() bool { return p.StreamID&0xf0 == 0xe0 }

// IsAudio reports whether the stream_id is one of MPEG audio or AAC.
func (p *PES) IsAudio() bool { return p.StreamID&0xe0 == 0xc0 }

// IsExtended reports whether it is the extended_stream_id, which VC-1 and TrueHD use.
func (p *PES) IsExtended() bool { return p.StreamID == 0xfd }

// PES returns the PES packet that starts in p, if the whole of its header is there and can be read.
func (p *Packet) PES() (pes PES, ok bool) {
	const fixedSize, stampSize = 9, 5
	if !p.PayloadUnitStart() || p.Scrambled() || p.TransportError() {
		return pes, false
	}
	b := p.Payload()
	if len(b) < fixedSize || string(b[:3]) != "\x00\x00\x01" || b[6]&0xc0 != 0x80 || len(b) < fixedSize+int(b[8]) {
		return pes, false
	}
	pes.StreamID, pes.Data = b[3], b[fixedSize+int(b[8]):]
	if length := int(binary.BigEndian.Uint16(b[4:])); length > 0 {
		pes.Size = 6 + length
	}
	if stamps := b[7] >> 6; stamps >= 2 && b[8] >= stampSize*(stamps-1) {
		// 33 bits, in groups of 3, 15 and 15 that each end in a marker bit.
		s := b[fixedSize+stampSize*(stamps-2):]
		value := Ticks(s[0]>>1&7)<<30 | Ticks(binary.BigEndian.Uint16(s[1:])>>1)<<15 | Ticks(binary.BigEndian.Uint16(s[3:])>>1)
		pes.DTS, pes.HasDTS = value*TicksPerStamp, true
	}
	return pes, true
}

// DTS returns the decoding time of the audio, video or subtitles that start in the packet.
func (p *Packet) DTS() (Ticks, bool) {
	const privateStream1 = 0xbd // AC-3, Opus, teletext and subtitles
	if !p.PayloadUnitStart() {
		return 0, false
	}
	pes, _ := p.PES()
	return pes.DTS, pes.HasDTS && (pes.IsVideo() || pes.IsAudio() || pes.IsExtended() || pes.StreamID == privateStream1)
}
