package analysis

import (
	"fmt"
	"strings"

	"evenflow/internal/meter"
	"evenflow/pacer"
)

const (
	// A flow is even if a receiver needs to buffer no more than evenPackets packets, or evenMillis
	// milliseconds.
	evenPackets = 3
	evenMillis  = 1
	// It is bursty if burstyPercent of its packets are clumped.
	burstyPercent = 10

	// pcrTolerance is the PCR accuracy that ISO/IEC 13818-1 requires, in nanoseconds. An error over
	// variableBeyond is taken to mean a variable-rate stream, not inaccurate PCRs.
	pcrTolerance   = 500
	variableBeyond = 1e5
	// pcrInterval is the limit that many receivers apply, in milliseconds.
	pcrInterval = 40
)

// Variable reports whether the PCRs are so far from their byte positions that the rate is not meant to be constant.
func (c Clock) Variable() bool { return c.Accuracy > variableBeyond }

// verdict sums up a flow in one sentence.
func verdict(f *Flow) string {
	sentence := spacingVerdict(f)
	if faults := faultsOf(f); len(faults) > 0 {
		sentence += "; also, " + strings.Join(faults, ", and ")
	}
	return sentence + "."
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
		return fmt.Sprintf("Bursty: up to %.0f packets come back to back, so a receiver needs %v of buffer where even spacing would need %v",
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

func faultsOf(f *Flow) (faults []string) {
	note := func(count Figure, what string) {
		if count > 0 {
			faults = append(faults, fmt.Sprintf(what, count))
		}
	}
	note(f.Lost, "packets are lost (%.0f)")
	note(f.Duplicates, "packets come twice (%.0f)")
	note(f.Reordered, "packets are out of order (%.0f)")
	note(f.Restarts, "the sequence starts over (%.0f), which may hide loss")
	if f.TS == nil {
		return faults
	}
	note(Figure(f.TS.SyncErrors), "there are sync errors (%.0f)")
	note(Figure(f.TS.ContinuityErrors), "there are continuity errors (%.0f)")
	var inaccuracy, interval Figure
	for _, c := range f.TS.Clocks {
		if c.Accuracy > pcrTolerance && !c.Variable() {
			inaccuracy = max(inaccuracy, c.Accuracy)
		}
		if c.Interval > pcrInterval {
			interval = max(interval, c.Interval)
		}
	}
	note(inaccuracy, "PCRs are up to %.0f ns off")
	note(interval, "PCRs are up to %.1f ms apart")
	return faults
}
