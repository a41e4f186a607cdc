package mpegts

import (
	"evenflow/internal/ring"
	"evenflow/pacer"
)

// maxMarks is how many reference PCRs may wait to be used for dating.
const maxMarks = 1024

// timeline is the queue of packets, which it puts on one unbroken time scale.
//
// One PCR PID is the reference. Its PCRs are marks, and packets between two
// marks are dated by their place. Every PCR PID then has an offset from the
// timeline, which jumps only where its time base breaks.
type timeline struct {
	queue  ring.Queue[entry]
	dated  int   // how many at the front of queue have a date
	taken  int64 // how many have ever left queue
	index  int64 // the next packet's place in the source, nulls included
	tracks tracks
	marks  ring.Ring[int64] // counted as taken is

	intake
	dating
}

// entry is a queued packet.
type entry struct {
	packet  Packet
	flags   entryFlags
	epoch   uint8  // which of its PID's time bases a PCR is in
	dropped uint16 // packets just before it that found the queue full
	index   int64
	arrived pacer.Time
	pcr     Ticks // unwrapped

	date     Ticks // its time in the source
	offset   Ticks // of its PID's clock, if it has a PCR
	deadline Ticks // its frame's DTS, if timed
	work     Ticks // the output time that all earlier packets need
}

type entryFlags uint8

const (
	hasPCR    entryFlags = 1 << iota
	hasDTS               // it starts a frame whose DTS follows on from the last
	repeated             // its PCR is the same as the last
	broken               // its PCR starts a new time base
	succeeds             // its PID replaces the PCR PIDs before it
	timed                // deadline is a DTS
	undecided            // its PCR is a mark that may yet prove to be a break
)

func (e *entry) is(f entryFlags) bool { return e.flags&f != 0 }

func (t *timeline) init() {
	t.marks = ring.New[int64](maxMarks)
	t.tracks.all = make([]track, 0, maxTracks)
}

// place returns where in the queue a mark is.
func (t *timeline) place(mark int64) int { return int(mark - t.taken) }

// head returns the oldest packet if it is dated, or else nil.
func (t *timeline) head() *entry {
	if t.dated == 0 {
		return nil
	}
	return t.queue.At(0)
}

func (t *timeline) pop() {
	t.queue.PopFront()
	t.dated--
	t.taken++
}

// discard empties the queue, and returns how many packets it held.
func (t *timeline) discard() int {
	n := t.queue.Len()
	t.queue.Truncate(0)
	t.marks.Truncate(0)
	t.taken += int64(n)
	t.dated, t.span.left, t.doubt = 0, 0, doubt{}
	return n
}
