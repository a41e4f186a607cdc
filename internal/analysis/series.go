package analysis

import (
	"time"

	"evenflow/pacer"
)

const seriesBins = 1024

// Series is a flow's measurements over time, in bins that widen so that a flow of any length fits.
type Series struct {
	Width time.Duration
	Bins  []Bin
}

// Bin sums up the packets in one stretch of time.
type Bin struct {
	Bytes             pacer.Size
	Gaps              int
	Shortest, Longest time.Duration
	Level             time.Duration // the fullest that the virtual buffer was
}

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
	b.Bytes += other.Bytes
	b.Gaps += other.Gaps
	b.Longest, b.Level = max(b.Longest, other.Longest), max(b.Level, other.Level)
}

func (s *Series) add(at pacer.Time, gap time.Duration, size pacer.Size) {
	packet := Bin{Bytes: size}
	if gap >= 0 {
		packet.Gaps, packet.Shortest, packet.Longest = 1, gap, gap
	}
	s.ensureBin(at).merge(packet)
}

func (s *Series) addLevel(at pacer.Time, level time.Duration) {
	s.ensureBin(at).merge(Bin{Level: level})
}
