// Package psi reads and writes program-specific information: the tables, such as the
// PAT and PMT, that say what a transport stream holds (ISO/IEC 13818-1, 2.4.4).
package psi

import (
	"bytes"
	"encoding/binary"
	"iter"

	"evenflow/internal/mpegts"
)

// PIDs with a fixed meaning. DVB's service information has those from NITPID up to FirstFreePID.
const (
	PATPID       mpegts.PID = 0
	CATPID       mpegts.PID = 1
	NITPID       mpegts.PID = 0x10
	SDTPID       mpegts.PID = 0x11
	EITPID       mpegts.PID = 0x12
	TOTPID       mpegts.PID = 0x14
	FirstFreePID mpegts.PID = 0x20
)

// TableID says which table a section is part of.
type TableID uint8

// The tables that describe the stream they are in.
const (
	PAT TableID = 0x00
	CAT TableID = 0x01
	PMT TableID = 0x02
	NIT TableID = 0x40
	SDT TableID = 0x42

	// tot is DVB's time offset table, which has a CRC though its header is short.
	tot TableID = 0x73
)

const (
	// MaxSection is the size of the longest section of any table.
	MaxSection = 4096

	shortHeader = 3
	longHeader  = 8
	crcSize     = 4
)

// Section is a whole section with the long header, and a right CRC.
//
//	byte 0   table_id
//	1, 2     section_syntax_indicator(1) reserved(3) section_length(12)
//	3, 4     table_id_extension
//	5        reserved(2) version_number(5) current_next_indicator(1)
//	6, 7     section_number, last_section_number
//	last 4   CRC_32
type Section []byte

// TableID returns which table the section is part of.
func (s Section) TableID() TableID { return TableID(s[0]) }

// Extension returns a PMT's program_number, or the stream's or network's ID in another table.
func (s Section) Extension() uint16 { return binary.BigEndian.Uint16(s[3:]) }

// Version returns the version_number.
func (s Section) Version() uint8 { return s[5] >> 1 & 0x1f }

// Current reports whether the section applies now, and is not announcing the next version.
func (s Section) Current() bool { return s[5]&1 != 0 }

// Number returns the section_number.
func (s Section) Number() int { return int(s[6]) }

func (s Section) lastNumber() int { return int(s[7]) }

func (s Section) body() []byte { return s[longHeader : len(s)-crcSize] }

// sameContent reports whether two sections differ in nothing but their version.
func (s Section) sameContent(other Section) bool {
	return s.Extension() == other.Extension() && bytes.Equal(s[6:len(s)-crcSize], other[6:len(other)-crcSize])
}

// SetVersion rewrites the version_number, modulo 32, and the CRC.
func (s Section) SetVersion(version uint8) {
	s[5] = s[5]&0xc1 | version&0x1f<<1
	binary.BigEndian.PutUint32(s[len(s)-crcSize:], crc(s[:len(s)-crcSize]))
}

// Packets yields the packets that carry the section on a PID. Their counters are 0.
func (s Section) Packets(pid mpegts.PID) iter.Seq[mpegts.Packet] {
	return func(yield func(mpegts.Packet) bool) {
		for rest, first := []byte(s), true; len(rest) > 0; first = false {
			p := mpegts.PayloadPacket(pid, first)
			payload := p.Payload()
			if first {
				payload[0], payload = 0, payload[1:] // the pointer_field
			}
			rest = rest[copy(payload, rest):]
			if !yield(p) {
				return
			}
		}
	}
}

// hash/crc32 has only the bit-reversed form of this polynomial.
var crcTable = func() (table [256]uint32) {
	for i := range table {
		sum := uint32(i) << 24
		for range 8 {
			sum = sum<<1 ^ sum>>31*0x04c11db7
		}
		table[i] = sum
	}
	return table
}()

// crc returns the CRC_32 of Annex A. Over a whole section it is 0.
func crc(b []byte) uint32 {
	sum := ^uint32(0)
	for _, c := range b {
		sum = sum<<8 ^ crcTable[byte(sum>>24)^c]
	}
	return sum
}
