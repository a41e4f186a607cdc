package psi

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"evenflow/internal/mpegts"
	_ "evenflow/internal/testkit/seed"
)

func section(id TableID, version uint8, body []byte) Section {
	s := Section(slices.Concat([]byte{byte(id), 0, 0, 0, 1, 0xc1, 0, 0}, body, make([]byte, crcSize)))
	binary.BigEndian.PutUint16(s[1:], 0xb000|uint16(len(s)-shortHeader))
	s.SetVersion(version)
	return s
}

// packed puts sections into packets with no room between them.
func packed(sections []Section) (packets []mpegts.Packet) {
	var data []byte
	var starts []int
	for _, s := range sections {
		starts, data = append(starts, len(data)), append(data, s...)
	}
	for at := 0; at < len(data); {
		const room = mpegts.PacketSize - 4
		first := slices.IndexFunc(starts, func(start int) bool { return start >= at && start < at+room })
		p := mpegts.PayloadPacket(100, first >= 0)
		payload := p.Payload()
		if first >= 0 {
			payload[0], payload = byte(starts[first]-at), payload[1:]
		}
		at += copy(payload, data[at:])
		packets = append(packets, p)
	}
	return packets
}

func assemble(packets []mpegts.Packet, each func(Section) bool) (found []Section) {
	var a Assembler
	for i := range packets {
		a.Put(&packets[i], func(s Section) bool {
			found = append(found, slices.Clone(s))
			return each != nil && each(s)
		})
	}
	return found
}

func TestCRCIsThatOfMPEG2(t *testing.T) {
	if got := crc([]byte("123456789")); got != 0x0376e6e7 { // the catalogue's check value
		t.Errorf("%#x", got)
	}
}

func TestSectionsAreFoundAndRewrittenHoweverTheyArePacked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var before, after []Section
		var spaced []mpegts.Packet
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, MaxSection-longHeader-crcSize), 1, 8).Draw(t, "sizes") {
			body := bytes.Repeat([]byte{byte(i)}, size)
			before, after = append(before, section(PMT, 1, body)), append(after, section(PMT, 2, body))
			spaced = slices.AppendSeq(spaced, before[i].Packets(100))
		}
		for _, packets := range [][]mpegts.Packet{spaced, packed(before)} {
			if got := assemble(packets, func(s Section) bool { s.SetVersion(2); return true }); !reflect.DeepEqual(got, before) {
				t.Fatalf("found %d of %d", len(got), len(before))
			}
			if got := assemble(packets, nil); !reflect.DeepEqual(got, after) {
				t.Fatalf("found %d of %d with the new version", len(got), len(after))
			}
		}
	})
}

func TestDamagedSectionCostsNoOther(t *testing.T) {
	sections := []Section{section(PMT, 0, make([]byte, 300)), section(PMT, 1, make([]byte, 300)), section(PMT, 2, make([]byte, 300))}
	flipped := packed(sections)
	flipped[2][50]++
	for name, packets := range map[string][]mpegts.Packet{"a wrong byte": flipped, "a lost packet": slices.Delete(packed(sections), 2, 3)} {
		if got := assemble(packets, nil); !reflect.DeepEqual(got, []Section{sections[0], sections[2]}) {
			t.Errorf("with %s, found %d", name, len(got))
		}
	}
}

func TestEachChangeOfContentGetsANewVersion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		var last Section
		for range 100 {
			s := section(PMT, rapid.SampledFrom([]uint8{0, 1, 31}).Draw(t, "version"), []byte{rapid.ByteRange(0, 2).Draw(t, "content")})
			table.Renumber(s)
			if changed := last == nil || !last.sameContent(s); table.Update(s) != changed || changed && last != nil && last.Version() == s.Version() || crc(s) != 0 {
				t.Fatalf("% x follows % x", s, last)
			}
			last = s
		}
	})
}

const twoStreams = "\xe1\x00\xf0\x06\x09\x04\x0b\x00\xe2\x00" + "\x1b\xe1\x00\xf0\x00" + "\x06\xe1\x01\xf0\x08\x6a\x00\x09\x04\x0b\x00\xe2\x01"

func TestProgrammeMap(t *testing.T) {
	want := ProgrammeMap{PCRPID: 256, Streams: []Stream{
		{PID: 256, Type: 0x1b, Descriptors: Descriptors{}, ECMPIDs: []mpegts.PID{512}},
		{PID: 257, Type: 0x06, Descriptors: Descriptors("\x6a\x00\x09\x04\x0b\x00\xe2\x01"), ECMPIDs: []mpegts.PID{512, 513}},
	}}
	if got := section(PMT, 0, []byte(twoStreams)).ProgrammeMap(); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v", got)
	}
}

func FuzzTables(f *testing.F) {
	f.Add([]byte(twoStreams))
	f.Add(packed([]Section{section(PAT, 0, []byte{0, 1, 0xe1, 0})})[0][:])
	f.Fuzz(func(t *testing.T, data []byte) {
		var packets []mpegts.Packet
		for b := range slices.Chunk(data, mpegts.PacketSize) {
			packets = append(packets, mpegts.NullPacket)
			copy(packets[len(packets)-1][:], b)
		}
		var table Table
		for _, s := range append(assemble(packets, table.Renumber), section(PMT, 0, data[:min(len(data), 1000)])) {
			table.Update(s)
			if crc(s) != 0 || 5*len(s.ProgrammeMap().Streams) > len(s) || len(table.Programmes()) > mostSections*MaxSection/4 {
				t.Fatalf("% x", s)
			}
		}
	})
}
