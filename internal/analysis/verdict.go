package analysis

import (
	"fmt"
	"slices"
	"strings"

	"evenflow/internal/meter"
	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/words"
	"evenflow/pacer"
)

const (
	// A flow is even if a receiver needs to buffer no more than evenPackets packets, or evenMillis
	// milliseconds.
	evenPackets = 3
	evenMillis  = 1
	// It is bursty if burstyPercent of its packets are clumped.
	burstyPercent = 10

	// pcrInterval is the limit that many receivers apply, in milliseconds.
	pcrInterval = 40
)

// Variable reports whether the PCRs are so far from their byte positions that the rate is not meant to be constant.
func (c Clock) Variable() bool { return c.Accuracy > Figure(monitor.VariableBeyond) && !c.hasOutliers }

// fault is something wrong with a flow, other than its spacing.
type fault struct {
	name, detail string
	cure         string // whether pacing would cure it
}

func cureIf(curable bool) string {
	if curable {
		return "Pacing would cure that"
	}
	return "Pacing would not cure that: mend it upstream"
}

// verdict sums up a flow: its worst fault and whether pacing would cure that, then its other faults, and then its spacing.
func verdict(f *Flow) string {
	const mostNamed = 4
	spacing, faults := spacingVerdict(f), faultsOf(f)
	if f.TS != nil && slices.ContainsFunc(f.TS.Clocks, func(c Clock) bool { return c.Interval > pcrInterval }) {
		spacing += fmt.Sprintf("; PCRs are over %d ms apart, which some receivers refuse", pcrInterval)
	}
	if len(faults) == 0 {
		return spacing + "."
	}
	text := fmt.Sprintf("%s: %s. %s.", faults[0].name, faults[0].detail, faults[0].cure)
	var others []string
	for _, other := range faults[1:] {
		if other.name != faults[0].name && !slices.Contains(others, other.name) {
			others = append(others, other.name)
		}
	}
	if len(others) > mostNamed {
		others = append(others[:mostNamed-1], fmt.Sprint(len(others)-mostNamed+1, " more"))
	}
	if len(others) > 0 {
		text += " Other faults: " + strings.Join(others, ", ") + "."
	}
	return text + " " + spacing + "."
}

func spacingVerdict(f *Flow) string {
	buffer := meter.Round(f.DelayFactor.Duration())
	switch {
	case f.From == nil:
		return fileVerdict(f)
	case !f.DelayFactor.Known() || f.Packets < 3:
		return "There is too little of this flow to judge its spacing"
	case f.DelayFactor <= max(evenPackets*f.Gap.Mean, evenMillis) && f.Clumped < burstyPercent:
		return fmt.Sprintf("Even: a receiver needs %v of buffer, and perfect spacing would need %v", buffer, meter.Round(f.Gap.Mean.Duration()))
	case f.Gap.Min > f.Gap.Mean*3/4 && f.Gap.Max < f.Gap.Mean*5/4:
		return fmt.Sprintf("Steady: a packet comes every %v, but the bit rate varies, so a constant-rate receiver needs %v of buffer",
			meter.Round(f.Gap.Mean.Duration()), buffer)
	case f.Clumped == 0:
		return fmt.Sprintf("Paced: no packets are clumped, but the flow pauses or changes its rate, so a constant-rate receiver needs %v of buffer", buffer)
	case f.Clumped >= burstyPercent:
		return fmt.Sprintf("Bursty: up to %.0f packets come back to back, so a receiver needs %v of buffer, which pacing would cut to %v",
			f.Burst.Packets, buffer, meter.Round(f.Gap.Mean.Duration()))
	}
	return fmt.Sprintf("Uneven: few packets are clumped, but the flow pauses or changes its rate, so a constant-rate receiver needs %v of buffer", buffer)
}

func fileVerdict(f *Flow) string {
	rate := pacer.Bitrate(f.Rate.Mean).Approx()
	switch {
	case len(f.TS.Clocks) == 0 || !f.TS.Clocks[0].Accuracy.Known():
		return "There are too few PCRs to tell whether the rate is constant"
	case f.TS.Clocks[0].Variable():
		return "The rate is variable, at a mean of " + rate + ", so a modulator needs it made constant"
	}
	return "The rate is constant, at " + rate
}

// faultsOf returns a flow's faults, the worst first.
func faultsOf(f *Flow) (faults []fault) {
	note := func(count Figure, name, detail string, curable bool) {
		if count > 0 {
			faults = append(faults, fault{name, detail, cureIf(curable)})
		}
	}
	packets := func(n Figure) string { return words.Count(int64(n), "packet") }
	if f.CollidesWith != nil {
		note(1, "Collision", fmt.Sprintf("%v sends another transport stream to the same port at the same time", f.CollidesWith), false)
	}
	// The relay takes a transport stream out of its RTP, and puts it back in order.
	unwrapped := f.Kind == TSInRTP
	note(f.Lost, "Loss", packets(f.Lost)+" never came", false)
	note(f.Reordered, "Reordering", packets(f.Reordered)+" came out of order", unwrapped)
	note(Figure(f.Unnumbered), "Sequence stuck", "the RTP sequence number does not count in "+packets(Figure(f.Unnumbered)), true)
	if f.TS != nil {
		hasJoin := slices.ContainsFunc(f.TS.Clocks, func(c Clock) bool { return c.Breaks > 0 })
		for _, e := range f.TS.Errors {
			found := fault{e.Check, fmt.Sprintf("%s (%s)", e.Detail, e.Where()), cureIf(e.Curable)}
			if e.Kind == monitor.ContinuityError && hasJoin {
				found.cure = "Pacing would cure that where two sources join, but not where packets are lost"
			}
			faults = append(faults, found)
		}
	}
	note(f.Duplicates, "Duplicates", packets(f.Duplicates)+" came twice", unwrapped)
	note(f.Restarts, "Sequence restart", "the sequence starts over "+words.Times(int64(f.Restarts))+", which may hide loss", unwrapped)
	note(f.TimestampJumps, "Timestamp jump", "the RTP timestamp jumps "+words.Times(int64(f.TimestampJumps))+", which the jitter leaves out", unwrapped)
	return faults
}
