package meter

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	_ "evenflow/internal/testkit/seed"
	"evenflow/pacer"
)

func TestSpacingMeasuresOnlyWhileDataWaits(t *testing.T) {
	s := Spacing{Errors: NewDurations(Fine)}
	for _, at := range []pacer.Time{0, 100, 210, 250} {
		s.Observe(at, 100)
	}
	s.Pause()
	s.Observe(9000, 100)
	if got := s.Errors.Percentiles(); got.Count != 3 || got.P50 != 10 || got.Max != 60 || s.Clumped != 1 {
		t.Fatalf("got %+v with %d clumped", got, s.Clumped)
	}
}

func TestDemandAgreesWithTryingEveryWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delay := time.Duration(rapid.Int64Range(1e3, 1e9).Draw(t, "delay"))
		d := NewDemand()
		var before []point
		var now pacer.Time
		var want pacer.Bitrate
		for range rapid.IntRange(1, hullSize).Draw(t, "datagrams") {
			now += pacer.Time(rapid.Int64Range(0, 1e8).Draw(t, "gap"))
			before = append(before, point{now, d.Offered()})
			d.Offer(now, pacer.Size(rapid.IntRange(0, 9000).Draw(t, "size")))
			d.Require(d.Offered(), now.Add(delay))
			for _, p := range before {
				want = max(want, p.rateTo(point{now.Add(delay), d.Offered()}))
			}
		}
		if got := d.Rate(); got < want-1 || got > want+1 {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestSustainedDemandDoesNotCountOnTheBuffer(t *testing.T) {
	d := NewDemand()
	for now := pacer.Time(0); now <= pacer.Time(4*time.Second); now = now.Add(40 * time.Millisecond) {
		d.Offer(now, 65_000)
		d.Require(d.Offered(), now.Add(time.Second))
	}
	if d.Rate() > 11*pacer.Mbps || d.Sustained() != 13*pacer.Mbps {
		t.Fatalf("rate %v, sustained %v; want under 11M, and 13M", d.Rate(), d.Sustained())
	}
}
