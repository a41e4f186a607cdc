package mpegts

import "math"

const (
	// fitMemory is how many seconds it takes a sample to lose most of its weight.
	fitMemory = 600.0
	// usualOffset is how far off a clock is likely to be, before any is measured.
	usualOffset = 50e-6
	// maxSteering is the furthest that one clock is pulled to follow another.
	maxSteering = 300e-6
	// pullTime is the time constant, in seconds, with which a phase error is removed.
	pullTime = 200.0
)

// fit is a least-squares line through one clock's readings of another, in seconds.
type fit struct {
	weight, last float64
	meanX, meanY float64
	xx, xy, yy   float64
}

func (f *fit) add(x, y float64) { f.addKeeping(1/(1+max(x-f.last, 0)/fitMemory), x, y) }

// addKeeping adds a sample, and leaves the earlier ones the given share of their weight.
func (f *fit) addKeeping(kept, x, y float64) {
	f.weight, f.last = f.weight*kept+1, x
	dx, dy := x-f.meanX, y-f.meanY
	share := 1 / f.weight
	f.meanX += dx * share
	f.meanY += dy * share
	f.xx = f.xx*kept + dx*dx*(1-share)
	f.xy = f.xy*kept + dx*dy*(1-share)
	f.yy = f.yy*kept + dy*dy*(1-share)
}

// doubt returns the standard error of the slope.
func (f *fit) doubt() float64 {
	const fewest = 5
	if f.weight < fewest || f.xx == 0 {
		return math.Inf(1)
	}
	return math.Sqrt(max(f.yy-f.xy*f.xy/f.xx, 0) / (f.weight - 2) / f.xx)
}

// slope returns the frequency offset, drawn toward zero while it is in doubt.
func (f *fit) slope() float64 {
	doubt := f.doubt()
	if math.IsInf(doubt, 1) {
		return 0
	}
	return clamp(f.xy/f.xx/(1+doubt*doubt/(usualOffset*usualOffset)), maxSteering)
}

func (f *fit) at(x float64) float64 { return f.meanY + f.slope()*(x-f.meanX) }

// aim returns the frequency offset that follows a clock with the given slope and
// closes the phase error, slowly enough to stop in time at the given drift limit.
func aim(slope, phaseError, driftLimit float64) float64 {
	pull := min(math.Abs(phaseError)/pullTime, math.Sqrt(driftLimit*math.Abs(phaseError)))
	return clamp(slope+math.Copysign(pull, phaseError), maxSteering)
}

func clamp(x, limit float64) float64 { return min(max(x, -limit), limit) }
