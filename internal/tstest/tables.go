package tstest

import (
	"bytes"
	"encoding/binary"
)

// tables is what a stream's PATs and PMTs say.
type tables struct {
	pids     map[uint16]bool  // that carry tables
	places   map[uint16][]int // of each PAT, and each PMT, by its programme's number
	pmtPIDs  map[uint16]uint16
	listed   map[uint16][2]int // from and to which place the PAT has a programme
	services []*listedStream
}

// listedStream is a PID, for as long as a PMT lists it in one way.
type listedStream struct {
	Listing
	programme, pcrPID uint16
	from, to          int // places
}

func checksum(b []byte) uint32 {
	sum := ^uint32(0)
	for _, c := range b {
		sum ^= uint32(c) << 24
		for range 8 {
			sum = sum<<1 ^ sum>>31*0x04c11db7
		}
	}
	return sum
}

func (s *Stream) readTables(fault func(c Check, pid uint16, place int)) *tables {
	t := &tables{pids: map[uint16]bool{0: true, 1: true, 0x10: true, 0x11: true}, places: map[uint16][]int{}, pmtPIDs: map[uint16]uint16{}, listed: map[uint16][2]int{}}
	open, held := map[uint16][]byte{}, map[[3]uint16][]byte{}
	// read takes the whole sections from the start of a PID's open bytes.
	read := func(p *packet) {
		for b := open[p.pid]; len(b) >= 3 && b[0] != 0xff && len(b) >= 3+int(binary.BigEndian.Uint16(b[1:])&0xfff); b = open[p.pid] {
			section := b[:3+binary.BigEndian.Uint16(b[1:])&0xfff]
			open[p.pid] = b[len(section):]
			if len(section) < 12 || checksum(section) != 0 {
				fault(CRCError, p.pid, p.place)
				continue
			}
			key := [3]uint16{p.pid, uint16(section[0]), uint16(section[6])}
			if section[0] > 0 {
				key[2] += binary.BigEndian.Uint16(section[3:]) << 4
			}
			if last := held[key]; last != nil && last[5] == section[5] && !bytes.Equal(last, section) {
				fault(SameVersion, p.pid, p.place)
			}
			held[key] = section
			t.readSection(p, section, s.length)
		}
	}
	for i := range s.packets {
		p := &s.packets[i]
		if !t.pids[p.pid] || len(p.payload) == 0 || p.repeats {
			continue
		}
		if !p.follows {
			delete(open, p.pid)
		}
		pointer := len(p.payload)
		rest := p.payload
		if p.starts {
			pointer = min(1+int(p.payload[0]), len(p.payload))
			rest = p.payload[1:pointer]
		}
		if len(open[p.pid]) > 0 {
			open[p.pid] = append(open[p.pid], rest...)
			read(p)
		}
		if p.starts {
			open[p.pid] = bytes.Clone(p.payload[pointer:])
			read(p)
		}
	}
	return t
}

func (t *tables) readSection(p *packet, section []byte, end int) {
	body := section[8 : len(section)-4]
	switch number := binary.BigEndian.Uint16(section[3:]); {
	case section[0] == 0 && p.pid == 0:
		t.places[0] = append(t.places[0], p.place)
		present := map[uint16]bool{}
		for ; len(body) >= 4; body = body[4:] {
			if number := binary.BigEndian.Uint16(body); number != 0 {
				pid := binary.BigEndian.Uint16(body[2:]) & 0x1fff
				present[number], t.pids[pid], t.pmtPIDs[number] = true, true, pid
				if t.listed[number][1] != end {
					t.listed[number] = [2]int{p.place, end}
				}
			}
		}
		for number, during := range t.listed {
			if !present[number] && during[1] == end {
				t.listed[number] = [2]int{during[0], p.place}
				t.list(number, 0, nil, p.place, end)
			}
		}
	case section[0] == 2 && len(body) >= 4:
		var streams []Listing
		for rest := body[min(4+int(binary.BigEndian.Uint16(body[2:])&0xfff), len(body)):]; len(rest) >= 5; {
			size := min(5+int(binary.BigEndian.Uint16(rest[3:])&0xfff), len(rest))
			streams, rest = append(streams, Listing{rest[0], binary.BigEndian.Uint16(rest[1:]) & 0x1fff, rest[5:size]}), rest[size:]
		}
		from := p.place
		if len(t.places[number]) == 0 && t.listed[number][0] == t.places[0][0] { // the first holds from the start
			from = 0
		}
		t.places[number] = append(t.places[number], p.place)
		t.list(number, binary.BigEndian.Uint16(body)&0x1fff, streams, from, end)
	}
}

// list makes the given streams a programme's from a place on.
func (t *tables) list(programme, pcrPID uint16, streams []Listing, from, end int) {
	kept := map[uint16]bool{}
	for _, old := range t.services {
		if old.programme != programme || old.to != end {
			continue
		}
		old.to = from
		for _, l := range streams {
			if l.PID == old.PID && l.Type == old.Type && pcrPID == old.pcrPID {
				old.to, kept[l.PID] = end, true
			}
		}
	}
	for _, l := range streams {
		if !kept[l.PID] {
			t.services = append(t.services, &listedStream{l, programme, pcrPID, from, end})
		}
	}
}

// has reports whether the stream has a descriptor with the given tag.
func (l *Listing) has(tag byte) bool {
	for d := l.Descriptors; len(d) >= 2; d = d[min(2+int(d[1]), len(d)):] {
		if d[0] == tag {
			return true
		}
	}
	return false
}
