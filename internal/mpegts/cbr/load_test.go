package cbr

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestLoadsOutlookIsThatOfCountingEveryPacket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l load
		var bins []Ticks
		var now Ticks
		l.setCost(millisecond)
		for range 200 {
			switch rapid.IntRange(0, 9).Draw(t, "what") {
			case 0:
				l.setCost(Ticks(rapid.IntRange(1, 20).Draw(t, "cost")) * millisecond)
			case 1, 2, 3:
				if len(bins) > 0 {
					i := rapid.IntRange(0, len(bins)-1).Draw(t, "leaves")
					l.change(bins[i], -1)
					bins = slices.Delete(bins, i, i+1)
				}
			default:
				bins = append(bins, now&^(binTime-1)+Ticks(rapid.IntRange(-20, 200).Draw(t, "bin"))*binTime)
				l.add(bins[len(bins)-1], now)
			}
			now += Ticks(rapid.IntRange(0, 100).Draw(t, "step")) * millisecond
			l.trim(now)
			want := outlook{latest: now + loadView, horizon: always}
			for i, bin := range slices.Sorted(slices.Values(bins)) {
				start := bin - Ticks(i)*l.cost
				if want.latest = min(want.latest, start); start <= now {
					want.horizon = bin + binTime
				}
			}
			if got := l.at(now); now >= l.scanned+binTime && (want.latest <= now || got.horizon != always) {
				t.Fatalf("it did not look again: %+v, want %+v", got, want)
			}
			if l.scan(now); l.outlook != want {
				t.Fatalf("%+v, want %+v", l.outlook, want)
			}
		}
	})
}
