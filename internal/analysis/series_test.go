package analysis

import (
	"testing"
	"time"

	"evenflow/pacer"
)

func TestBurstAtTheEndIsNoHigherThanTheSameBurstBefore(t *testing.T) {
	s := newSeries()
	for frame := range 200 {
		for packet := range 8 {
			s.add(pacer.Time(time.Duration(frame)*40960*time.Microsecond+time.Duration(packet)*10*time.Microsecond), -1, 1200)
		}
	}
	var before float64
	last := len(s.Bins) - 1
	for bin := range last {
		before = max(before, s.Rate(bin))
	}
	if got := s.Rate(last); got == 0 || got > 1.1*before {
		t.Errorf("the last bin has %.0f b/s, and the others up to %.0f", got, before)
	}
}
