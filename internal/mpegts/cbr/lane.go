package cbr

import (
	"slices"

	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/tstd"
	"evenflow/internal/ring"
	"evenflow/pacer"
)

const (
	// maxEarly is how long before its target a packet may go. More would delay the picture on tuning in.
	maxEarly = second
	// Audio has no peaks of its own, and moving it further would leave its time stamps too far apart.
	maxEarlyAudio = 100 * millisecond
)

// entry is a packet in a lane. Its times are on the source's time scale.
type entry struct {
	arrived pacer.Time
	source  Ticks // its time in the source
	// It has room in the decoder from release, is wanted at target, and is late after deadline.
	release, target, deadline Ticks
	decode                    Ticks // of its frame, if it is timed
	work                      Ticks // the time that the lane's packets before it take
	flags                     entryFlags
	// step is how far the continuity counter moves with it.
	step uint8
	// The packet is last as it is read last, and memory is quickest to read in order.
	packet mpegts.Packet
}

type entryFlags uint8

const (
	timed     entryFlags = 1 << iota
	duplicate            // of the packet before it
	withdrawn            // it is not to be sent
	flagsPCR             // its PCR has the discontinuity_indicator, though it goes on from the last
	inserted             // it is not the source's
	prompt               // it is of a light lane with frames, and so will go at about its target
)

// promptWithin is how soon after its target such an entry has gone.
const promptWithin = 50 * millisecond

// outBy returns the latest that the entry will take its slot, if it is not late.
func (e *entry) outBy() Ticks {
	if e.is(prompt) {
		return min(e.deadline, e.target+promptWithin)
	}
	return e.deadline
}

func (e *entry) is(f entryFlags) bool { return e.flags&f != 0 }

// class is what a lane's packets give way to.
type class uint8

const (
	light class = iota // audio, subtitles, the PAT and the PMT: few, and first to go
	data               // as light, until so much comes that it falls behind
	bulk               // video, and scrambled packets of any unknown kind
)

// treatment is how a lane's packets are sent. It follows from what they carry.
type treatment struct {
	class class
	early Ticks // how long before their target they may go
	pace  tstd.Pace
}

// treatedSpan is the treatment of the entries before a place.
type treatedSpan struct {
	treatment
	end int64
}

// lane is the queue of one PID. Its packets leave in order.
type lane struct {
	track *track // nil for the lane that untracked PIDs share
	clock *clock // set instead if its entries begin time bases

	entries ring.Queue[entry]
	repeats ring.Queue[entry] // tables of ours, which go ahead of the entries
	waits   ring.Queue[dependency]
	left    int64 // how many entries have left
	ready   int64 // how many may: the rest are a section that has not ended
	work    Ticks

	byTarget, byDeadline backlog

	treatment               // of the head
	newest    treatment     // of the entries that are added now
	older     []treatedSpan // while it holds entries from before its content changed
	buffer    *tstd.TransportBuffer
	// The decoder's limits were raised for entries before these places. Those before
	// unheld have no release time, and those before unforced never overflow a buffer to be in time.
	unheld, unforced int64

	// These are kept up to date for the mux's search. head is nil if there is nothing to send.
	head *entry
	// From due on, the lane must send to meet its targets, and from urgent on, its deadlines.
	due, urgent Ticks

	active    bool  // it is among the mux's
	lateFrame Ticks // the last to be counted as late
	overloadLane
}

// dependency keeps the entries from one place on from leaving until another lane has sent so many.
type dependency struct {
	from  int64
	on    *lane
	count int64
}

// lanePools holds the memory that lanes share, so that together they take no more than they hold at once.
type lanePools struct {
	entries ring.Pool[entry]
	slack   ring.Pool[slack]
}

func (p *lanePools) newLane() *lane {
	l := &lane{buffer: new(tstd.TransportBuffer), lateFrame: always}
	l.entries.Pool, l.repeats.Pool, l.byTarget.tightest.Pool, l.byDeadline.tightest.Pool = &p.entries, &p.entries, &p.slack, &p.slack
	return l
}

// pushed returns how many entries the lane has had.
func (l *lane) pushed() int64 { return l.left + int64(l.entries.Len()) }

// at returns the entry in a place, which must not have left.
func (l *lane) at(place int64) *entry { return l.entries.At(int(place - l.left)) }

// waitFor keeps the entries to come from leaving until another lane has sent count.
func (l *lane) waitFor(on *lane, count int64) {
	if on != l && on.left < count {
		*l.waits.Push() = dependency{l.pushed(), on, count}
	}
}

// blocker returns the lane whose head has to leave next if this one's is to: itself, or one that it waits for.
func (l *lane) blocker() *lane {
	const longestChain = 8
	s := l
	for range longestChain {
		on := s.awaited()
		if on == nil {
			return s
		}
		if s = on; s.head == nil {
			return s
		}
	}
	s.waits.PopFront() // a faulty source has made them wait for each other
	return l.blocker()
}

// awaited returns a lane that the head waits for, or nil. It forgets the dependencies that have been met.
func (l *lane) awaited() *lane {
	for l.waits.Len() > 0 && l.repeats.Len() == 0 && l.waits.At(0).from <= l.left {
		if d := l.waits.At(0); d.on.left < d.count {
			return d.on
		}
		l.waits.PopFront()
	}
	return nil
}

// refresh finds the head, and when it has to go. guard allows for the slots that other lanes will take.
func (l *lane) refresh(guard Ticks) {
	if len(l.older) > 0 {
		l.treatHead()
	}
	switch {
	case l.repeats.Len() > 0:
		l.head, l.due, l.urgent = l.repeats.At(0), always, never
	case l.left == l.ready:
		l.head = nil
	default:
		l.head = l.entries.At(0)
		l.due, l.urgent = l.head.target, l.byDeadline.latest(l.head)
		if l.early > 0 {
			l.due = max(l.byTarget.latest(l.head)-guard, l.head.target-l.early)
		}
		if l.left < l.unforced {
			l.urgent = never
		}
	}
}

// treat sets the treatment of the entries to come. Unless the content has changed, it holds for those that are like them too.
func (l *lane) treat(t treatment, changed bool) {
	const mostChanges = 16
	if changed && t != l.newest && len(l.older) < mostChanges {
		l.older = append(l.older, treatedSpan{l.newest, l.pushed()})
	}
	l.newest = t
	l.treatHead()
}

func (l *lane) treatHead() {
	l.older = slices.DeleteFunc(l.older, func(s treatedSpan) bool { return s.end <= l.left })
	if l.treatment = l.newest; len(l.older) > 0 {
		l.treatment = l.older[0].treatment
	}
}

func (l *lane) addToBacklogs(place int64, e *entry) {
	l.byTarget.add(place, e.target-e.work)
	l.byDeadline.add(place, e.deadline-e.work)
}

// unready keeps the entries from a place on from leaving, and from hastening those before them.
func (l *lane) unready(from int64) {
	if from == l.ready {
		return
	}
	l.ready, l.work = from, l.at(from).work
	l.byTarget.tightest.Truncate(0)
	l.byDeadline.tightest.Truncate(0)
	for place := l.left; place < from; place++ {
		l.addToBacklogs(place, l.at(place))
	}
}

// pop removes the first entry.
func (l *lane) pop() {
	l.byTarget.remove(l.left)
	l.byDeadline.remove(l.left)
	l.entries.PopFront()
	l.left++
}

// backlog finds the latest start from which a lane, sending at its greatest pace, has each entry out by its time.
type backlog struct {
	// tightest holds the entries with less slack than any after them, so its front has the least.
	tightest ring.Queue[slack]
}

// slack is an entry's time less the work before it.
type slack struct {
	slack Ticks
	place int64
}

func (b *backlog) add(place int64, s Ticks) {
	n := b.tightest.Len()
	for n > 0 && b.tightest.At(n-1).slack >= s {
		n--
	}
	b.tightest.Truncate(n)
	*b.tightest.Push() = slack{s, place}
}

func (b *backlog) remove(place int64) {
	if b.tightest.At(0).place == place {
		b.tightest.PopFront()
	}
}

func (b *backlog) latest(head *entry) Ticks { return b.tightest.At(0).slack + head.work }
