package timer

import (
	"testing"
	"time"

	"evenflow/pacer"
)

func TestOnlyStallsThatKeepComingAreACrowd(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		stall, every time.Duration
		crowded      bool
	}{
		"a noisy host":        {4 * ms, 200 * ms, false},
		"slow sends":          {ms / 2, ms, false},
		"stopped now or then": {10 * time.Second, 20 * time.Second, false},
		"a busy encoder":      {4 * ms, 40 * ms, true},
		"a CPU quota":         {50 * ms, 100 * ms, true},
	} {
		crowding, now := NewCrowding(), pacer.Time(0)
		for range 50 {
			now = now.Add(c.every)
			crowding.Observe(now, c.stall)
		}
		if got := crowding.Crowded(now.Add(c.every / 2)); got != c.crowded || crowding.Crowded(now.Add(time.Minute)) {
			t.Errorf("%s: crowded is %v, or lasts", name, got)
		}
	}
}
