package analysis

import (
	"time"

	"evenflow/internal/mpegts/monitor"
	"evenflow/pacer"
)

const seriesBins = 1024

// Series is a flow's measurements over time, in bins that widen so that a flow of any length fits.
type Series struct {
	Width time.Duration
	Bins  []Bin
	// End is the time of the last packet.
	End time.Duration
}

// Rate returns the rate in a bin, in bits a second.
func (s *Series) Rate(bin int) float64 {
	length := min(s.End-time.Duration(bin)*s.Width, s.Width)
	bytes := s.Bins[bin].bytes
	switch {
	case length <= 0:
		return 0
	case length < s.Width && bin > 0: // alone, a sliver at the end would show any packet as a peak
		bytes, length = bytes+s.Bins[bin-1].bytes, length+s.Width
	}
	return 8 * bytes / length.Seconds()
}

// Bin sums up the packets in one stretch of time.
type Bin struct {
	// A packet's bytes are spread over the gap before it, so that a constant rate is level in bins of any width.
	bytes             float64
	Gaps              int
	Shortest, Longest time.Duration
	Level             time.Duration // the fullest that the virtual buffer was
	failed            uint16        // a bit for each check
}

// Failed reports whether a check of the transport stream failed in the bin.
func (b *Bin) Failed(c monitor.Check) bool { return b.failed>>c&1 != 0 }

func newSeries() *Series { return &Series{Width: 10 * time.Microsecond} }

// ensureBin returns the bin for a time, adding or widening bins as needed.
func (s *Series) ensureBin(at pacer.Time) *Bin {
	for at.Sub(0)/s.Width >= seriesBins {
		s.Widen()
	}
	i := int(at.Sub(0) / s.Width)
	for len(s.Bins) <= i {
		s.Bins = append(s.Bins, Bin{})
	}
	return &s.Bins[i]
}

// Widen doubles the width of the bins.
func (s *Series) Widen() {
	for i, b := range s.Bins {
		if i%2 == 0 {
			s.Bins[i/2] = b
		} else {
			s.Bins[i/2].merge(b)
		}
	}
	s.Bins, s.Width = s.Bins[:(len(s.Bins)+1)/2], 2*s.Width
}

func (b *Bin) merge(other Bin) {
	if other.Gaps > 0 && (b.Gaps == 0 || other.Shortest < b.Shortest) {
		b.Shortest = other.Shortest
	}
	b.bytes += other.bytes
	b.Gaps += other.Gaps
	b.failed |= other.failed
	b.Longest, b.Level = max(b.Longest, other.Longest), max(b.Level, other.Level)
}

func (s *Series) add(at pacer.Time, gap time.Duration, size pacer.Size) {
	from, to, last := s.End, at.Sub(0), s.ensureBin(at)
	if gap >= 0 {
		last.merge(Bin{Gaps: 1, Shortest: gap, Longest: gap})
	}
	left := float64(size)
	if s.End = to; to == 0 { // it only starts the clock
		return
	}
	for bin := from / s.Width; bin < to/s.Width; bin++ {
		share := float64(size) * float64((bin+1)*s.Width-max(bin*s.Width, from)) / float64(to-from)
		s.Bins[bin].bytes += share
		left -= share
	}
	last.bytes += left
}

func (s *Series) addFailure(e *monitor.Error, from, to time.Duration) {
	s.ensureBin(pacer.Time(to))
	for i := from / s.Width; i <= to/s.Width; i++ {
		s.Bins[i].failed |= 1 << e.Check
	}
}

func (s *Series) addLevel(at pacer.Time, level time.Duration) {
	s.ensureBin(at).merge(Bin{Level: level})
}
