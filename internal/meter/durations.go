// Package meter measures a flow of datagrams. The same meters serve the live
// statistics, analyze, the demo and the benchmark. None but [Arrivals] allocates
// once it is made.
package meter

import (
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// longest is where a histogram's range ends.
const longest = time.Hour

// Resolution is the significant digits that a histogram keeps. Each one costs
// about eight times the memory.
type Resolution int

// The resolutions in use.
const (
	Coarse Resolution = 1 // within 7%, in 5 kB
	Fine   Resolution = 2 // within 1%, in 36 kB
	Finest Resolution = 3 // within 0.1%, in 270 kB
)

// Durations is a histogram of durations.
type Durations struct{ counts *hdr.Histogram }

// Percentiles summarises a set of durations. All are zero if Count is.
type Percentiles struct {
	Count                    int64
	P50, P90, P99, P999, Max time.Duration
}

// NewDurations returns an empty histogram.
func NewDurations(r Resolution) Durations { return Durations{hdr.New(1, int64(longest), int(r))} }

// Add records the absolute value of d, clamped to an hour.
func (h Durations) Add(d time.Duration) {
	_ = h.counts.RecordValue(int64(min(d.Abs(), longest))) // fails only out of range
}

// Merge adds all that other holds.
func (h Durations) Merge(other Durations) { h.counts.Merge(other.counts) }

// Empty reports whether nothing has been counted.
func (h Durations) Empty() bool { return h.counts.TotalCount() == 0 }

// Reset empties the histogram.
func (h Durations) Reset() { h.counts.Reset() }

// Percentile returns the duration at the given percentile, from 0 to 100.
func (h Durations) Percentile(percent float64) time.Duration {
	return time.Duration(h.counts.ValueAtPercentile(percent))
}

// Percentiles summarises the histogram.
func (h Durations) Percentiles() Percentiles {
	if h.Empty() {
		return Percentiles{}
	}
	return Percentiles{
		Count: h.counts.TotalCount(),
		P50:   h.Percentile(50), P90: h.Percentile(90), P99: h.Percentile(99), P999: h.Percentile(99.9),
		Max: h.Percentile(100),
	}
}

// Round keeps three significant digits, for people to read.
func Round(d time.Duration) time.Duration {
	step := time.Duration(1)
	for d.Abs()/step >= 1000 {
		step *= 10
	}
	return d.Round(step)
}
