package tstest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"time"
)

// Check is something that can be wrong with a stream.
type Check string

// The checks of ETSI TR 101 290 at priorities 1 and 2, those of the decoder's buffers, and those of a join.
// A stream that loses sync cannot be read at all.
const (
	PATError         Check = "PAT_error"
	ContinuityError  Check = "Continuity_count_error"
	PMTError         Check = "PMT_error"
	PIDError         Check = "PID_error"
	TransportError   Check = "Transport_error"
	CRCError         Check = "CRC_error"
	PCRRepetition    Check = "PCR_repetition_error"
	PCRDiscontinuity Check = "PCR_discontinuity_indicator_error"
	PCRAccuracy      Check = "PCR_accuracy_error"
	PTSError         Check = "PTS_error"
	CATError         Check = "CAT_error"

	TransportOverflow Check = "transport buffer overflow"
	BufferOverflow    Check = "main buffer overflow"
	LateFrame         Check = "late frame"
	LongWait          Check = "Data_delay_error"

	SameVersion Check = "a table changes under one version"
	Unlisted    Check = "a packet passes a change of its PMT"
)

// Fault is one failure of a check.
type Fault struct {
	Check Check
	PID   uint16
	At    time.Duration // from the start of the stream
}

// Verdict is what a receiver makes of a stream.
type Verdict struct {
	Faults []Fault
	// Margins are each PID's least time from a frame's last byte to its decoding.
	Margins map[uint16]time.Duration
	// Fullest is the most that each PID's main buffer held, over its size.
	Fullest map[uint16]float64
	Length  time.Duration
}

// Counts returns how many faults there are of each check on each PID, whose At is then 0.
func (v *Verdict) Counts() map[Fault]int {
	counts := map[Fault]int{}
	for _, f := range v.Faults {
		counts[Fault{Check: f.Check, PID: f.PID}]++
	}
	return counts
}

// Count returns how many faults there are of the given checks.
func (v *Verdict) Count(checks ...Check) (n int) {
	for _, f := range v.Faults {
		if slices.Contains(checks, f.Check) {
			n++
		}
	}
	return n
}

// Only returns the verdict with the faults that keep reports true for.
func (v *Verdict) Only(keep func(Fault) bool) *Verdict {
	only := *v
	only.Faults = slices.DeleteFunc(slices.Clone(v.Faults), func(f Fault) bool { return !keep(f) })
	return &only
}

// Err sums up the faults, or is nil.
func (v *Verdict) Err() error {
	var lines []string
	for kind, n := range v.Counts() {
		all := v.Only(func(f Fault) bool { return f.Check == kind.Check && f.PID == kind.PID }).Faults
		lines = append(lines, fmt.Sprintf("%s on PID %d: %d, from %.3f to %.3f s", kind.Check, kind.PID, n, all[0].At.Seconds(), all[n-1].At.Seconds()))
	}
	if slices.Sort(lines); len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%s", strings.Join(lines, "\n"))
}

// timeline gives packets their time of arrival by one PID's PCRs, in seconds. It runs on across a discontinuity at the last rate.
type timeline struct {
	pcrs  []PCR
	times []float64
}

func newTimeline(pcrs []PCR, fault func(Check, int)) *timeline {
	t := &timeline{pcrs: pcrs, times: make([]float64, len(pcrs))}
	steps, perPacket := make([]float64, len(pcrs)), 0.0
	for i := 1; i < len(pcrs); i++ {
		steps[i] = float64(apart(pcrs[i].Value, pcrs[i-1].Value)) / Second
	}
	usual := slices.Sorted(slices.Values(steps))[len(steps)/2]
	jumps := func(i int) bool { return pcrs[i].Breaks || steps[i] <= 0 || steps[i] > 10*usual+0.5 }
	for i := len(pcrs) - 1; i > 0; i-- {
		if !jumps(i) {
			perPacket = steps[i] / float64(pcrs[i].Place-pcrs[i-1].Place)
		}
	}
	for i := 1; i < len(pcrs); i++ {
		packets := float64(pcrs[i].Place - pcrs[i-1].Place)
		if !pcrs[i].Breaks && (steps[i] < 0 || steps[i] > 0.1) {
			fault(PCRDiscontinuity, pcrs[i].Place)
		}
		if !jumps(i) {
			perPacket = steps[i] / packets
		}
		if t.times[i] = t.times[i-1] + packets*perPacket; packets*perPacket > 0.1+1e-6 && !(pcrs[i].Breaks && packets*perPacket > 1) { // or it had left
			fault(PCRRepetition, pcrs[i].Place)
		}
	}
	return t
}

// before returns the last PCR at or before a place, or the first.
func (t *timeline) before(place int) int {
	return max(sort.Search(len(t.pcrs), func(i int) bool { return t.pcrs[i].Place > place })-1, 0)
}

func (t *timeline) at(place int) float64 {
	i := min(t.before(place), len(t.pcrs)-2)
	return t.times[i] + (t.times[i+1]-t.times[i])*float64(place-t.pcrs[i].Place)/float64(t.pcrs[i+1].Place-t.pcrs[i].Place)
}

// timeOf returns when the clock reads a time stamp that is in the packet at a place.
func (t *timeline) timeOf(stamp int64, place int) float64 {
	i := t.before(place)
	return t.times[i] + float64(apart(stamp, t.pcrs[i].Value))/Second
}

// Judge plays the stream into the standard's decoder, and makes the checks. rate is its rate in bits
// a second, or 0 if it is not constant; the accuracy of its PCRs is then not judged.
func (s *Stream) Judge(rate int64) *Verdict {
	j := &judge{Stream: s, Verdict: &Verdict{Margins: map[uint16]time.Duration{}, Fullest: map[uint16]float64{}}, timelines: map[uint16]*timeline{}, rate: rate}
	for _, pid := range slices.Sorted(maps.Keys(s.Clocks)) {
		pcrs := s.Clocks[pid]
		if len(pcrs) < 2 {
			continue
		}
		j.timelines[pid] = newTimeline(pcrs, func(c Check, place int) { j.fault(c, pid, place) })
		if j.longest == nil || len(pcrs) > len(j.longest.pcrs) {
			j.longest = j.timelines[pid]
		}
		if rate > 0 {
			j.judgeAccuracy(pid, pcrs)
		}
	}
	t := s.readTables(j.fault)
	j.judgePackets(t)
	if rate > 0 || j.longest != nil {
		j.judgeTables(t)
		for _, l := range t.services {
			j.judgeStream(l)
		}
		j.Length = seconds(j.time(s.length) - j.time(0))
	}
	slices.SortStableFunc(j.found, func(a, b placedFault) int { return cmp.Compare(a.place, b.place) })
	for _, f := range j.found {
		j.Faults = append(j.Faults, Fault{f.check, f.pid, seconds(j.time(f.place) - j.time(0))})
	}
	return j.Verdict
}

type judge struct {
	*Stream
	*Verdict
	rate      int64
	timelines map[uint16]*timeline
	longest   *timeline
	found     []placedFault
}

type placedFault struct {
	check Check
	pid   uint16
	place int
}

func seconds(s float64) time.Duration { return time.Duration(math.Round(s * 1e9)) }

func (j *judge) fault(c Check, pid uint16, place int) {
	j.found = append(j.found, placedFault{c, pid, place})
}

// time returns when a packet arrives, for checks that need no programme's clock.
func (j *judge) time(place int) float64 {
	switch {
	case j.rate > 0:
		return float64(place) * packetSize * 8 / float64(j.rate)
	case j.longest == nil:
		return 0
	}
	return j.longest.at(place)
}

// judgeAccuracy fits a line through each few seconds of PCRs, as a clock may drift.
func (j *judge) judgeAccuracy(pid uint16, pcrs []PCR) {
	for some := range slices.Chunk(pcrs, 100) {
		if AccuracyOf(some, j.rate).Error > 500 {
			j.fault(PCRAccuracy, pid, some[len(some)-1].Place)
		}
	}
}

func (j *judge) judgePackets(t *tables) {
	hasCAT, listed := len(j.Payloads[1]) > 0, map[uint16][]*listedStream{}
	for _, l := range t.services {
		listed[l.PID] = append(listed[l.PID], l)
	}
	for _, p := range j.packets {
		if !p.follows {
			j.fault(ContinuityError, p.pid, p.place)
		}
		if p.errored {
			j.fault(TransportError, p.pid, p.place)
		}
		if p.scrambled && !hasCAT {
			j.fault(CATError, p.pid, p.place)
			hasCAT = true
		}
		covers := func(l *listedStream) bool { return l.from <= p.place && p.place < l.to }
		if ever := listed[p.pid]; len(p.payload) > 0 && ever != nil && !slices.ContainsFunc(ever, covers) {
			j.fault(Unlisted, p.pid, p.place)
		}
	}
}

// judgeGaps finds the places, from one to another, that are further apart than a limit in seconds.
func (j *judge) judgeGaps(c Check, pid uint16, places []int, from, to int, limit float64) {
	for _, place := range append(slices.Clip(places), to) {
		if place >= from && place <= to {
			if j.time(place)-j.time(from) > limit {
				j.fault(c, pid, place)
			}
			from = place
		}
	}
}

func (j *judge) judgeTables(t *tables) {
	j.judgeGaps(PATError, 0, t.places[0], 0, j.length, 0.5)
	for number, during := range t.listed {
		pid := t.pmtPIDs[number]
		j.judgeGaps(PMTError, pid, t.places[number], during[0], during[1], 0.5)
		buffer := transportBuffer{size: 512, leak: 1e6}
		for _, p := range j.packets {
			if (p.pid <= 1 || p.pid == pid) && !buffer.add(j.time(p.place), j.time(p.place+1)) {
				j.fault(TransportOverflow, pid, p.place)
			}
		}
	}
}
