package meter

import "math"

// fitMemory is how far x has to move for a sample to lose most of its weight: ten minutes, in seconds.
const fitMemory = 600.0

// Fit is a least-squares line, such as through one clock's readings of another. The zero value has no samples.
type Fit struct {
	weight, last float64
	meanX, meanY float64
	xx, xy, yy   float64
}

// Add adds a sample, and lets the earlier ones fade.
func (f *Fit) Add(x, y float64) { f.add(1/(1+max(x-f.last, 0)/fitMemory), x, y) }

// AddEvenly adds a sample that counts as much as each earlier one.
func (f *Fit) AddEvenly(x, y float64) { f.add(1, x, y) }

func (f *Fit) add(kept, x, y float64) {
	f.weight, f.last = f.weight*kept+1, x
	dx, dy := x-f.meanX, y-f.meanY
	share := 1 / f.weight
	f.meanX += dx * share
	f.meanY += dy * share
	f.xx = f.xx*kept + dx*dx*(1-share)
	f.xy = f.xy*kept + dx*dy*(1-share)
	f.yy = f.yy*kept + dy*dy*(1-share)
}

// Weight returns how many samples count.
func (f *Fit) Weight() float64 { return f.weight }

// Slope returns the line's slope.
func (f *Fit) Slope() float64 { return f.xy / f.xx }

// Scatter returns the standard deviation of the samples about the line, or infinity if there are too few to tell.
func (f *Fit) Scatter() float64 {
	const fewest = 5
	if f.weight < fewest || f.xx == 0 {
		return math.Inf(1)
	}
	return math.Sqrt(max(f.yy-f.xy*f.xy/f.xx, 0) / (f.weight - 2))
}

// SlopeError returns the standard error of the slope, or infinity.
func (f *Fit) SlopeError() float64 { return f.Scatter() / math.Sqrt(f.xx) }

// At returns the value at x of the line through the samples' mean with the given slope.
func (f *Fit) At(x, slope float64) float64 { return f.meanY + slope*(x-f.meanX) }
