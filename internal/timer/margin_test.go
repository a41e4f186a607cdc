package timer

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestMarginSettlesJustAboveTheHostsLateness(t *testing.T) {
	for _, worst := range []time.Duration{20 * time.Microsecond, 80 * time.Microsecond} {
		random := rand.New(rand.NewPCG(1, 2))
		var m Margin
		missed := 0
		for i := range 40_000 {
			late := time.Duration(random.Int64N(int64(worst)))
			if i >= 20_000 && late > m.For(Normal, false) {
				missed++
			}
			m.Observe(late)
		}
		if got := m.For(Normal, false); missed > 200 || got > worst*5/4 {
			t.Errorf("wake-ups up to %v late: margin %v, and %d of 20000 missed", worst, got, missed)
		}
	}
}

func TestMarginDoesNotChaseStalls(t *testing.T) {
	var m Margin
	for i := range 40_000 {
		m.Observe(5*time.Microsecond + time.Duration(i%20/19)*10*time.Millisecond)
	}
	if got := m.For(Normal, false); got != leastMargin {
		t.Fatalf("margin %v", got)
	}
}

func TestMarginIsCappedOnASlowHost(t *testing.T) {
	var m Margin
	for range 1000 {
		m.Observe(2 * widestMargin)
	}
	if m.For(Normal, false) != widestMargin || m.For(Eco, false) != 0 {
		t.Fatalf("normal %v, eco %v", m.For(Normal, false), m.For(Eco, false))
	}
}
