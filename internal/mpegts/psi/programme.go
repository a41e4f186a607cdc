package psi

import (
	"encoding/binary"
	"iter"
	"slices"

	"evenflow/internal/mpegts"
)

// Programme is one entry of a PAT.
type Programme struct {
	Number uint16
	PMTPID mpegts.PID
}

// MaxProgrammes is how many of a PAT's programmes are followed: all that one section can list.
const MaxProgrammes = 253

// Programmes returns what a PAT lists, but for entries whose PID cannot carry a PMT.
func (t *Table) Programmes() (all []Programme) {
	for _, s := range t.Sections {
		if s == nil {
			continue
		}
		for entry := range slices.Chunk(s.body(), 4) {
			if len(entry) < 4 || len(all) == MaxProgrammes {
				break
			}
			// Number 0 is the NIT's.
			if p := (Programme{binary.BigEndian.Uint16(entry), pidAt(entry[2:])}); p.Number != 0 && p.PMTPID >= NITPID && p.PMTPID != mpegts.NullPID {
				all = append(all, p)
			}
		}
	}
	return all
}

// ProgrammeMap is the content of a PMT.
type ProgrammeMap struct {
	PCRPID  mpegts.PID
	Streams []Stream
}

// Stream is an elementary stream in a PMT.
type Stream struct {
	PID         mpegts.PID
	Type        uint8 // the stream_type
	Descriptors Descriptors
	// ECMPIDs carry the keys of this stream, or of its whole programme.
	ECMPIDs []mpegts.PID
}

// Identify looks a stream up by its stream_type, or else by the first descriptor that is known:
// by its tag or, for a registration_descriptor, by its format_identifier.
func Identify[T comparable](s *Stream, byType, byTag map[uint8]T, byFormat map[string]T) T {
	const registration = 0x05
	var unknown T
	found := byType[s.Type]
	for tag, content := range s.Descriptors.All() {
		switch {
		case found != unknown:
		case tag == registration && len(content) >= 4:
			found = byFormat[string(content[:4])]
		default:
			found = byTag[tag]
		}
	}
	return found
}

// ProgrammeMap returns the content of a PMT, up to where it stops making sense. It is a copy.
func (s Section) ProgrammeMap() (m ProgrammeMap) {
	body := slices.Clone(s.body())
	if len(body) < 4 {
		return ProgrammeMap{PCRPID: mpegts.NullPID}
	}
	m.PCRPID = pidAt(body)
	shared, rest := cutDescriptors(body[2:])
	for len(rest) >= 5 {
		stream := Stream{Type: rest[0], PID: pidAt(rest[1:])}
		stream.Descriptors, rest = cutDescriptors(rest[3:])
		stream.ECMPIDs = append(shared.ecmPIDs(), stream.Descriptors.ecmPIDs()...)
		m.Streams = append(m.Streams, stream)
	}
	return m
}

func pidAt(b []byte) mpegts.PID { return mpegts.PID(binary.BigEndian.Uint16(b)) & mpegts.NullPID }

// cutDescriptors splits b after the descriptors whose 12-bit length it starts with.
func cutDescriptors(b []byte) (d Descriptors, rest []byte) {
	end := min(2+int(binary.BigEndian.Uint16(b)&0xfff), len(b))
	return b[2:end], b[end:]
}

// Descriptors is a descriptor loop: tag, length and content, over and over.
type Descriptors []byte

// All yields each descriptor's tag and content.
func (d Descriptors) All() iter.Seq2[uint8, []byte] {
	return func(yield func(uint8, []byte) bool) {
		for rest := d; len(rest) >= 2 && len(rest) >= 2+int(rest[1]); rest = rest[2+int(rest[1]):] {
			if !yield(rest[0], rest[2:2+int(rest[1])]) {
				return
			}
		}
	}
}

func (d Descriptors) ecmPIDs() (pids []mpegts.PID) {
	const caDescriptor = 0x09
	for tag, content := range d.All() {
		if tag == caDescriptor && len(content) >= 4 {
			pids = append(pids, pidAt(content[2:]))
		}
	}
	return pids
}
