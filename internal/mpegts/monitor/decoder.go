package monitor

import (
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/tstd"
	"evenflow/internal/ring"
)

const (
	// A time stamp further than sameClock from a PCR is not on that PCR's time base.
	sameClock = 30 * mpegts.Second
	// judgedPerPacket spreads out the work that each PCR makes possible, so that no one packet takes long.
	judgedPerPacket = 4
	// A clock has stopped once it has waiting more than leastWaiting packets, and several times as many as ever lay between two PCRs.
	leastWaiting = 2048
	mostWaiting  = 1 << 18
)

// decoderTrack is a track's part of the decoder model, which follows audio and video.
type decoderTrack struct {
	checker  tstd.Checker
	isListed bool
	pcrTrack *track // that its PMT names
	// The time base that its buffers are on.
	clock    *Clock
	timeBase int64
	// The frame that was judged last, and its faults, which each count once.
	frame  mpegts.Ticks
	faults tstd.Faults
}

// decoderClock holds the packets of a clock's streams until the next PCR has given them their times.
type decoderClock struct {
	waiting  ring.Queue[waitingPacket]
	timed    int // how many of them lie between from and the next PCR
	from     reading
	pace     float64
	longest  int64 // the most packets between two PCRs
	timeBase int64 // counts the discontinuities
	spoilt   bool  // packets are missing since the last PCR
}

type waitingPacket struct {
	tstd.Demand
	place int64
	track *track
}

// model puts a packet into the decoder.
func (m *Monitor) model(tr *track, p *mpegts.Packet, stamp mpegts.Ticks, stamped bool) {
	if stamped && tr.checker.Kind() == tstd.Data && !tr.isListed {
		tr.checker.Reset(tstd.Guess(p))
	}
	c := m.clockOf(tr)
	if !tr.checker.Kind().IsMedia() || c == nil || !c.running {
		return
	}
	m.judgeWaiting(c, judgedPerPacket)
	if tr.clock != c || tr.timeBase != c.timeBase {
		tr.clock, tr.timeBase = c, c.timeBase
		tr.checker.Reset(tr.checker.Kind())
	}
	margin := stamp.Since(c.last.pcr)
	demand := tr.checker.Put(p, c.last.pcr+margin, stamped && margin.Abs() < sameClock)
	if c.spoilt = c.spoilt || int64(c.waiting.Len()-c.timed) >= min(leastWaiting+4*c.longest, mostWaiting); !c.spoilt {
		*c.waiting.Push() = waitingPacket{demand, m.Packets, tr}
	}
}

// clockOf returns the clock that a track's time stamps are on, or nil.
func (m *Monitor) clockOf(tr *track) *Clock {
	switch {
	case tr.pcrTrack != nil:
		return tr.pcrTrack.own
	case tr.own != nil:
		return tr.own
	case tr.isListed, len(m.Clocks) > 1:
		return nil
	}
	return m.reference
}

// timeWaiting takes the PCR that follows a clock's last. If step is 0 it is on another time base, and times nothing.
func (m *Monitor) timeWaiting(c *Clock, step mpegts.Ticks) {
	m.judgeWaiting(c, c.timed)
	if step == 0 {
		c.timeBase++
	} else {
		packets := m.Packets - c.last.place
		c.from, c.pace, c.longest = c.last, float64(step)/float64(packets), max(c.longest, packets)
	}
	if step == 0 || c.spoilt {
		c.waiting.Truncate(0)
	}
	c.timed, c.spoilt = c.waiting.Len(), false
}

var causeOfFault = [...]cause{transportOverflow, mainOverflow, lateFrame, longWait} // by bit

// judgeWaiting judges up to so many of the packets that have a time.
func (m *Monitor) judgeWaiting(c *Clock, limit int) {
	for ; limit > 0 && c.timed > 0; limit, c.timed = limit-1, c.timed-1 {
		w := c.waiting.At(0)
		tr, from := w.track, c.from.pcr+mpegts.Ticks(c.pace*float64(w.place-c.from.place))
		if tr.clock == c {
			m.judge(tr, &w.Demand, from, from+mpegts.Ticks(c.pace))
		}
		c.waiting.PopFront()
	}
}

func (m *Monitor) judge(tr *track, d *tstd.Demand, from, to mpegts.Ticks) {
	if d.Decode != tstd.Always {
		if margin := (d.Decode - from).Duration(); margin < m.LeastMargin || !m.HasMargin {
			m.LeastMargin, m.HasMargin = margin, true
		}
		if d.Decode != tr.frame {
			tr.frame, tr.faults = d.Decode, 0
		}
	}
	faults := tr.checker.Judge(d, from, to) &^ tr.faults
	if faults == 0 {
		return
	}
	tr.faults |= faults
	for bit, c := range causeOfFault {
		if faults>>bit&1 != 0 {
			m.fail(c, tr)
		}
	}
}
