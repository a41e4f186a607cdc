package mpegts

import (
	"bytes"
	"slices"
)

// strides are the sizes that packets come in: plain, after M2TS's 4-byte
// timestamp, and before a 16-byte trailer.
var strides = [...]int{PacketSize, 192, 204}

const (
	// Sync is believed after syncRun packets in a row, or fewer where the input starts or ends.
	syncRun    = 6
	headerSize = 5

	// MaxWrite is the most that a Framer takes at once.
	MaxWrite = 1 << 16
	// MostHeld is the most that a Framer keeps between writes.
	MostHeld = (syncRun + 2) * 204
)

// Framer finds packets in bytes that may be cut anywhere, and may have gaps or garbage.
type Framer struct {
	// Stride is the size of the packets last found, or 0.
	Stride int
	// Garbage counts the bytes that were in no packet.
	Garbage uint64
	// SyncLosses counts how often packets stopped following one another.
	SyncLosses uint64

	buffer  []byte
	held    int // bytes in buffer, left over from the last write
	trailer int // bytes still to skip before the next packet
	padding int // that the last padded datagram ended with
	skipped int // since the last packet, or -1 before the first
	locked  bool
	begun   bool // something has been consumed since the input began
	known   [(NullPID + 1) / 8]uint8
}

// NewFramer returns a framer at the start of its input.
func NewFramer() *Framer { return &Framer{buffer: make([]byte, MostHeld+MaxWrite), skipped: -1} }

// Skipped returns how many bytes lie between the packet that is being emitted and the one before it.
func (f *Framer) Skipped() int { return max(f.skipped, 0) }

// Write takes up to MaxWrite bytes, and emits the packets that they complete.
// If lossy, they are a datagram, and bytes may be missing between this write and the last.
func (f *Framer) Write(b []byte, lossy bool, emit func(*Packet)) {
	if lossy && f.held == 0 && f.trailer == 0 && f.isPadded(b) {
		f.padding, f.Stride, f.locked = len(b)%PacketSize, PacketSize, true
		b = b[:len(b)-f.padding]
	}
	seam := 0
	if f.held > 0 {
		if lossy {
			seam = f.held
		}
		b = f.buffer[:f.held+copy(f.buffer[f.held:], b)]
	}
	f.held = copy(f.buffer, f.scan(b, seam, false, emit))
}

// isPadded reports whether a datagram is whole packets and then a few other bytes, as some senders add.
func (f *Framer) isPadded(b []byte) bool {
	count, padding := len(b)/PacketSize, len(b)%PacketSize
	if padding == 0 || count == 0 || f.locked && f.Stride != PacketSize {
		return false
	}
	for p := range slices.Chunk(b[:count*PacketSize], PacketSize) {
		if !wellFormed(p) {
			return false
		}
	}
	// One packet alone might have a trailer of its own, or be a sync byte in the middle of another.
	return padding == f.padding || b[count*PacketSize] != SyncByte && (count > 1 || !slices.Contains(strides[:], len(b)) && f.knows((*Packet)(b).PID()))
}

// Flush emits what can be made of the bytes in hand, and starts afresh.
func (f *Framer) Flush(emit func(*Packet)) {
	f.Garbage += uint64(len(f.scan(f.buffer[:f.held], 0, true, emit)))
	f.held, f.trailer, f.padding, f.skipped, f.locked, f.begun = 0, 0, 0, -1, false, false
}

// scan emits the packets in b, and returns the bytes that it cannot judge yet.
func (f *Framer) scan(b []byte, seam int, last bool, emit func(*Packet)) []byte {
	at := min(f.trailer, len(b))
	f.trailer -= at
	for len(b)-at >= PacketSize {
		if !f.locked || !wellFormed(b[at:]) {
			skip, stride := f.hunt(b[at:], last)
			f.discard(skip)
			if at += skip; stride == 0 {
				break
			}
			f.Stride, f.locked = stride, true
		}
		next := at + f.Stride
		if next < len(b) && (b[next] != SyncByte || next+headerSize <= len(b) && !wellFormed(b[next:])) {
			// The next packet is not where it should be. This one is cut short if
			// that starts inside it, spliced if it lies across a loss, and itself
			// garbage if its PID is new.
			skip, stride := f.hunt(b[at+1:], last)
			if stride == 0 && skip < PacketSize && !last {
				break
			}
			if stride != 0 && skip+1 < PacketSize || at < seam && seam < at+PacketSize || f.begun && !f.knows((*Packet)(b[at:]).PID()) {
				f.discard(1 + skip)
				at += 1 + skip
				continue
			}
			next = at + PacketSize
		}
		p := (*Packet)(b[at:])
		f.known[p.PID()/8] |= 1 << (p.PID() % 8)
		f.begun = true
		emit(p)
		f.skipped = 0
		at, f.trailer = min(next, len(b)), max(next-len(b), 0)
	}
	return b[at:]
}

func (f *Framer) discard(n int) {
	if n == 0 || !f.begun && n == 4 { // M2TS starts with a timestamp
		return
	}
	if f.locked {
		f.SyncLosses++
	}
	if f.skipped >= 0 {
		f.skipped += n
	}
	f.Garbage += uint64(n)
	f.locked, f.begun = false, true
}

// hunt returns how many bytes precede the first packet, and the stride from
// there. With a stride of 0, it returns how many bytes hold no packet for sure.
func (f *Framer) hunt(b []byte, last bool) (skip, stride int) {
	for ; ; skip++ {
		found := bytes.IndexByte(b[skip:], SyncByte)
		if found < 0 {
			return len(b), 0
		}
		skip += found
		rest := b[skip:]
		undecided := false
		for _, stride := range strides {
			run, cut := syncsIn(rest, stride)
			atStart := !f.begun && (skip == 0 || skip == 4 && stride == 192)
			switch {
			case run == syncRun && (atStart || f.plausible(rest, stride, run)):
				return skip, stride
			case cut && last && len(rest) >= PacketSize && (atStart || f.plausible(rest, stride, run)):
				return skip, stride
			}
			undecided = undecided || cut && !last
		}
		if undecided {
			return skip, 0
		}
	}
}

// syncsIn counts the headers in a row, up to syncRun. cut is set if b ended the count.
func syncsIn(b []byte, stride int) (run int, cut bool) {
	for ; run < syncRun; run++ {
		if run*stride+headerSize > len(b) {
			return run, true
		}
		if !wellFormed(b[run*stride:]) {
			break
		}
	}
	return run, false
}

// plausible tells real headers from a 0x47 that recurs in payloads. Real ones
// have PIDs that were seen before, or counters that count.
func (f *Framer) plausible(b []byte, stride, run int) bool {
	good, bad := weigh(b, stride, run, f.knows)
	return bad <= 1 && 2*good >= run || bad == 0 && good >= 2
}

func (f *Framer) knows(pid PID) bool { return f.known[pid/8]&(1<<(pid%8)) != 0 }

// weigh counts the headers in a run that speak for its being real, and against.
func weigh(b []byte, stride, run int, known func(PID) bool) (good, bad int) {
	var pids [syncRun]PID
	var counters [syncRun]uint8
	for i := range run {
		var p Packet
		copy(p[:headerSize], b[i*stride:])
		pid := p.PID()
		earlier := slices.Index(pids[:i], pid)
		switch {
		case !p.HasPayload() && pid != NullPID && p[4] != PacketSize-5,
			earlier >= 0 && pid != NullPID && p.HasPayload() && p.Counter() != (counters[earlier]+1)%16:
			bad++
		case earlier >= 0 || known(pid):
			good++
		}
		pids[i], counters[i] = pid, p.Counter()
		if earlier >= 0 {
			counters[earlier] = p.Counter()
		}
	}
	return good, bad
}
