package cbr

import (
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/tstd"
)

const (
	// A file's new time base is read for fileJoinView before it is joined, so that each stream's first frame is seen.
	fileJoinView = 500 * millisecond
	// To let frames follow on exactly, a join is moved by at most this much.
	mostJoinAdvance = 200 * millisecond
	mostJoinDelay   = 2 * second
	// longestJoinScan is how many packets are searched for those first frames.
	longestJoinScan = 4096
)

// joinView returns how long a new time base must have run, with no other in sight, before the timeline is joined to it.
func joinView(u *urgency) Ticks {
	if u.live {
		return takeoverAfter
	}
	return fileJoinView
}

// mayJoinAtOnce reports whether a live source's new time base has no other clock to wait for.
func (t *timeline) mayJoinAtOnce(r *pcrRecord, u *urgency) bool {
	return u.live && !u.exact && (t.reference == nil || len(t.clocks) == 1 && r.clock == t.reference)
}

// planJoin plans up to a PCR that begins a time base while no clock runs on, and so says nothing of its own source time.
func (t *timeline) planJoin(r *pcrRecord, u *urgency) {
	if t.handOver(r) {
		return
	}
	if t.reference != nil {
		t.lastJoin = seam{r.index, r.mayBeLoss}
		if tail := t.countBefore(r.from); tail > 0 {
			t.guess(tail, u, true)
			return
		}
	}
	pace := t.paceAfter(r, u)
	head := Ticks(pace * float64(r.index-t.pending.At(0).index))
	at := t.frontier + Ticks(pace*float64(r.index-t.frontierIndex))
	if seamless, ok := t.seamlessTime(r); ok && seamless > at-mostJoinAdvance {
		at = min(seamless, at+mostJoinDelay)
	}
	// After a silence, the new source has the latency that it would have had at the start.
	if onTime := u.onArrival(t.pending.At(0).arrived) + head; onTime > at+suddenStep || t.joins == 0 && t.frontierIndex < 0 {
		at = onTime
	}
	base := t.open(r, at)
	t.joins++
	base.from, base.alone = t.frontierIndex, true
	t.frontier, t.frontierIndex = at-head-Ticks(pace), t.pending.At(0).index-1
	t.reference, t.lastStep = nil, 0
	t.spanToPCR(r, u)
}

// handOver plans up to the first PCR of another PID, and reports true, if that only goes on from the reference's.
func (t *timeline) handOver(r *pcrRecord) bool {
	if t.reference == nil || t.reference == r.clock || r.flagged {
		return false
	}
	at := t.reference.base.timeOf(r.pcr, t.frontier)
	if at < t.anchor.time || at > max(t.frontier, t.anchor.time+t.lastStep)+takeoverAfter {
		return false
	}
	t.open(r, at).flagged = r.clock.begun > 1
	t.spanTo(int(r.place-t.taken), reading{at, r.index, r.arrived})
	t.reference, t.anchor = r.clock, t.span.end
	return true
}

// countBefore returns how many pending packets have an index below the given one.
func (t *timeline) countBefore(index int64) (count int) {
	for count < t.pending.Len() && t.pending.At(count).index < index {
		count++
	}
	return count
}

// paceAfter returns the time for each packet up to the PCR after r, or the output's if that has not come.
func (t *timeline) paceAfter(r *pcrRecord, u *urgency) float64 {
	for i := range min(t.pcrs.Len(), longestScan) {
		if next := t.pcrs.At(i); next.clock == r.clock && next.index > r.index {
			if next.verdict == continues && next.pcr-r.pcr <= denseStep {
				return float64(next.pcr-r.pcr) / float64(next.index-r.index)
			}
			break
		}
	}
	return u.slot
}

// seamlessTime returns the earliest source time for a new time base's first PCR at which
// no stream's first frame is decoded before its last one of the old time base is over.
func (t *timeline) seamlessTime(r *pcrRecord) (at Ticks, ok bool) {
	var seen [mpegts.NullPID/64 + 1]uint64
	at = always
	for place := range min(t.pending.Len(), longestJoinScan) {
		p := &t.pending.At(place).packet
		dts, stamped := p.DTS()
		word, bit := &seen[p.PID()/64], uint64(1)<<(p.PID()%64)
		if !stamped || *word&bit != 0 {
			continue
		}
		tr, margin := t.tracks.find(p.PID()), dts.Since(r.pcr)
		if tr == nil || !tr.stream.Kind().IsMedia() || margin < -second || margin > sameClock {
			continue
		}
		*word |= bit
		if end := tr.stream.End(); end > tstd.Always/2 {
			at, ok = max(at, end-margin), true
		}
	}
	return at, ok
}
