package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/mpegts"
	"evenflow/internal/words"
	"evenflow/pacer"
)

// A plain UDP flow with fewer than fewestPackets is treated as stray traffic, and marked as minor.
const fewestPackets = 20

// Finish returns the result. The analyzer cannot be used afterwards.
func (a *Analyzer) Finish() *Result {
	a.classifyRest()
	r := &a.result
	var steps int64
	var longest time.Duration
	for _, f := range a.flows {
		r.Flows = append(r.Flows, f.finish(a))
		steps += f.clock.Steps
		longest = max(longest, f.longest)
	}
	slices.SortStableFunc(r.Flows, func(x, y *Flow) int { return cmp.Compare(y.Bytes, x.Bytes) })
	if !slices.ContainsFunc(r.Flows, func(f *Flow) bool { return !f.Minor }) {
		for _, f := range r.Flows {
			f.Minor = false
		}
	}
	nameFlows(r.Flows)
	r.findCollisions()
	for _, f := range r.Flows {
		f.Verdict = verdict(f)
	}
	if steps > 0 {
		r.warnf("timestamps step back %s; those gaps are left out", words.Times(steps))
	}
	if longest > time.Hour {
		r.warnf("a flow is silent for %v; if that is the capture's clock stepping, its mean rate is wrong", longest.Round(time.Minute))
	}
	if n := r.Skipped[tooManyFlows]; n > 0 {
		r.Unmeasured = fmt.Errorf("there are more flows than can be measured at once (%d, half of them plain UDP), so %d packets were left out: choose with --flow", MaxFlows, n)
	} else if a.transports > MaxTransportStreams {
		r.Unmeasured = fmt.Errorf("there are %d transport streams, and only the first %d are looked into: choose with --flow", a.transports, MaxTransportStreams)
	}
	if r.Unmeasured != nil {
		r.warnf("%v", r.Unmeasured)
	}
	return r
}

func (r *Result) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// findCollisions finds transport streams that a receiver would get mixed together.
func (r *Result) findCollisions() {
	const leastOverlap = 100 * time.Millisecond // an encoder's last packets may cross its successor's first
	end := func(f *Flow) pacer.Time { return f.Start.Add((f.Seconds * 1000).Duration()) }
	byDestination := map[netip.AddrPort][]*Flow{}
	for _, f := range r.Flows {
		if f.To == nil || !f.IsTS() {
			continue
		}
		for _, other := range byDestination[*f.To] {
			if overlap := min(end(f), end(other)).Sub(max(f.Start, other.Start)); *other.From != *f.From && overlap > leastOverlap {
				if other.CollidesWith == nil {
					other.CollidesWith = f.From
					r.warnf("%v and %v collide: both send a transport stream to %v for %v, so stop one, or give each a port", other.From, f.From, f.To, meter.Round(overlap))
				}
				f.CollidesWith = other.From
				break
			}
		}
		byDestination[*f.To] = append(byDestination[*f.To], f)
	}
}

// classifyRest assigns the packets that are still held back to flows, starting with the busiest pairs.
func (a *Analyzer) classifyRest() {
	pairs := slices.Concat(slices.Collect(maps.Values(a.settled)), slices.Collect(maps.Values(a.young)), slices.Collect(maps.Values(a.old)))
	slices.SortFunc(pairs, func(x, y *pair) int {
		return cmp.Or(cmp.Compare(y.sniffed, x.sniffed), x.from.Compare(y.from), x.to.Compare(y.to))
	})
	for _, c := range pairs {
		for i := len(c.pending) - 1; i > 0; i = min(i, len(c.pending)) - 1 {
			if p := c.pending[i]; p.mayBeRTP && c.sequentialSteps(&p) > 0 {
				a.openSource(c, RTP, p.ssrc)
			}
		}
		for len(c.pending) > 0 {
			a.releaseOldest(c)
		}
	}
}

// nameFlows gives each flow the shortest --flow selector that matches no other flow.
func nameFlows(flows []*Flow) {
	choices := func(f *Flow) []string {
		to, both := fmt.Sprint("to=", f.To), fmt.Sprintf("from=%v,to=%v", f.From, f.To)
		if !f.SSRC.Known() {
			return []string{to, both}
		}
		ssrc := fmt.Sprintf("0x%08X", uint32(f.SSRC))
		return []string{ssrc, to, both, both + "," + ssrc}
	}
	users := map[string]int{}
	for _, f := range flows {
		for _, choice := range choices(f) {
			users[choice]++
		}
	}
	for _, f := range flows {
		for _, choice := range choices(f) {
			if f.To != nil && (f.Selector == "" || users[f.Selector] > 1) {
				f.Selector = choice
			}
		}
	}
}

func (f *flow) finish(a *Analyzer) *Flow {
	f.arrivals.Finish()
	// A transport stream file has no arrival times. Its times come from its PCRs, and show only how
	// its rate varies.
	arrived, length := f.pair != nil, f.now.Sub(0)
	spaced, judged := arrived && f.gapCount > 0, arrived && f.arrivals.Judged
	r := &Flow{
		Input: a.result.Name, Kind: f.kind, SSRC: knownIf(f.isRTP(), f.ssrc),
		Packets: f.packets, Bytes: int64(f.bytes), Cut: f.cut, Seconds: knownIf(arrived || length > 0, length.Seconds()),
		Lost: knownIf(f.isRTP(), f.sequence.Lost), Duplicates: knownIf(f.isRTP() || f.repeated > 0, f.sequence.Duplicates+f.repeated), Restarts: knownIf(f.isRTP(), f.sequence.Restarts), Reordered: knownIf(f.isRTP(), f.sequence.Reordered),
		Gap: Gaps{
			Min: knownIf(spaced, millis(f.least)), Mean: knownIf(spaced, millis(length)/Figure(f.gapCount)),
			Percentiles: percentiles(spaced, f.gaps),
		},
		GapError:    percentiles(judged, f.arrivals.Spacing.Errors),
		Clumped:     knownIf(judged, 100*float64(f.arrivals.Spacing.Clumped)/float64(f.packets-1)),
		DelayFactor: knownIf(judged, millis(f.arrivals.DelayFactor)),
		LossRate:    knownIf(f.isRTP() || arrived && f.monitor != nil && f.cut == 0, f.maxMissed),
		PayloadType: knownIf(f.isRTP(), f.timing.payloadType), ClockRate: Unknown, Jitter: Jitter{Unknown, Unknown}, TimestampJumps: Unknown,
		Unnumbered: f.stuck, Start: f.start, Series: f.series,
	}
	// A histogram rounds up, so use the exact maximum and cap the percentiles at it.
	r.Gap.Max = knownIf(spaced, millis(f.longest))
	r.Gap.P50, r.Gap.P90, r.Gap.P99 = min(r.Gap.P50, r.Gap.Max), min(r.Gap.P90, r.Gap.Max), min(r.Gap.P99, r.Gap.Max)
	burst := f.arrivals.Burst
	r.Burst = Burst{knownIf(judged, burst.Packets), knownIf(judged, burst.Bytes), knownIf(judged, millis(burst.Duration))}

	r.Rate.Mean = knownIf(length > 0, pacer.BitrateOf(f.bytes-f.last, length))
	for i, peak := range []*Figure{&r.Rate.Peak1ms, &r.Rate.Peak10ms, &r.Rate.Peak100ms, &r.Rate.Peak1s} {
		rate, known := f.arrivals.Peak(i)
		*peak = knownIf(known && length >= meter.PeakWindows[i] && (arrived || i >= 2), rate)
	}
	if arrived {
		r.From, r.To = &f.pair.from, &f.pair.to
	}
	if f.kind == UDP {
		if f.pair.protocolVotes > 0 {
			r.Protocol = f.pair.protocol
		}
		r.Minor = r.Protocol != "" || f.packets < fewestPackets
	}
	if f.isRTP() {
		if j, source := f.timing.jitter(a, f.pair.addresses); j != nil {
			r.ClockRate, r.ClockSource, r.TimestampJumps = Figure(j.ClockRate), source, Figure(j.jumps)
			r.Jitter = Jitter{knownIf(spaced, millis(j.Mean())), knownIf(spaced, millis(j.Max()))}
		}
	}
	if f.monitor != nil && f.cut == 0 {
		r.TS = f.transport(r.Rate.Mean)
		if !arrived {
			r.Packets, r.Bytes = r.TS.Packets, r.TS.Packets*mpegts.PacketSize
		}
	}
	return r
}

func percentiles(known bool, h meter.Durations) Percentiles {
	p := h.Percentiles()
	known = known && p.Count > 0
	return Percentiles{knownIf(known, millis(p.P50)), knownIf(known, millis(p.P90)), knownIf(known, millis(p.P99)), knownIf(known, millis(p.Max))}
}
