package stats

import (
	"time"

	"evenflow/internal/meter"
)

// Gaps sums a stream's gap errors. It takes them from the pacing thread by swapping
// histograms with it, so that the sums and percentiles cost that thread nothing.
type Gaps struct {
	// Spare is the histogram to swap with the thread's.
	Spare meter.Durations

	second, whole meter.Durations
	secondBegan   time.Duration
	recent, total meter.Percentiles
}

// NewGaps returns sums of nothing.
func NewGaps() *Gaps {
	return &Gaps{Spare: meter.NewDurations(meter.Coarse), second: meter.NewDurations(meter.Coarse), whole: meter.NewDurations(meter.Coarse)}
}

// Report empties the histogram that has just been swapped out into the sums, and gives s their percentiles.
func (g *Gaps) Report(s *Stream) {
	if !g.Spare.Empty() {
		g.whole.Merge(g.Spare)
		g.second.Merge(g.Spare)
		g.Spare.Reset()
		g.total = g.whole.Percentiles()
	}
	if s.Uptime-g.secondBegan > 900*time.Millisecond {
		g.recent, g.secondBegan = g.second.Percentiles(), s.Uptime
		g.second.Reset()
	}
	s.GapError, s.RecentGapError = g.total, g.recent
}
