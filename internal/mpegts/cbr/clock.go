package cbr

import (
	"math"

	"evenflow/internal/meter"
)

// clock is one PCR PID. The stages are seconds apart in the stream, so each has its own part.
type clock struct {
	track *track
	intakeClock
	scan scanClock

	base *timeBase // that packets are being put into lanes on
	// starts is a lane of one entry for each time base: the PCR that begins it. bases are those that have yet to leave.
	starts *lane
	bases  []*timeBase
	begun  int64 // how many time bases have had their place in starts

	outputClock
}

// timeBase is a run of a clock without a discontinuity. Its PCR is the source time plus an offset, which
// changes slowly if the clock's frequency differs from that of the reference.
type timeBase struct {
	clock *clock
	// from is the index of the first packet that may be on it, and at that of its first PCR.
	from, at int64
	// ordinal is its place in the clock's starts, from 1.
	ordinal int64
	// flagged is set unless it is the first, or goes on from another PID's.
	flagged   bool
	mayBeLoss bool // see seam
	// alone is set if no clock runs on across its start, so that the output may pause there.
	alone bool
	// admitted is set once its first PCR has been put into a lane.
	admitted bool

	offset    Ticks
	phase     float64 // in ticks
	frequency float64
	since     Ticks
	drift     meter.Fit // of the source's PCRs from the source time plus offset, in seconds
	bias      float64   // the part of that which is only an error in the offset, if hasBias
	hasBias   bool
}

func (b *timeBase) offsetAt(t Ticks) Ticks {
	return b.offset + Ticks(math.Round(b.phase+b.frequency*float64(t-b.since)))
}

// timeOf returns the source time at which the clock reads stamp, that is nearest to another.
func (b *timeBase) timeOf(stamp, near Ticks) Ticks {
	t := near + stamp.Since(near+b.offset+Ticks(b.phase))
	return near + stamp.Since(near+b.offsetAt(t))
}

const (
	// usualOffset is how far off a clock is likely to be, before any is measured.
	usualOffset = 50e-6
	// maxSteering is the furthest that one clock is pulled to follow another.
	maxSteering = 300e-6
	// pullTime is the time constant, in seconds, with which a phase error is removed.
	pullTime = 200.0
)

// frequencyOf returns the frequency offset that a fit shows, drawn toward a guess while it is uncertain.
func frequencyOf(f *meter.Fit, guess float64) float64 {
	uncertainty := f.SlopeError() / usualOffset
	if math.IsInf(uncertainty, 1) {
		return guess
	}
	return clamp(guess+(f.Slope()-guess)/(1+uncertainty*uncertainty), maxSteering)
}

// aim returns the frequency offset that follows a clock of the given one and closes a
// phase error in seconds, slowly enough to stop in time at the given limit on drift.
func aim(frequency, phaseError, driftLimit float64) float64 {
	pull := min(math.Abs(phaseError)/pullTime, math.Sqrt(driftLimit*math.Abs(phaseError)))
	return clamp(frequency+math.Copysign(pull, phaseError), maxSteering)
}

func clamp(x, limit float64) float64 { return min(max(x, -limit), limit) }
