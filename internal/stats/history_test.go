package stats

import (
	"testing"
	"time"

	"evenflow/pacer"
)

func TestConstantOutputIsLevelHoweverFarApartItsDatagrams(t *testing.T) {
	for _, rate := range []pacer.Bitrate{100e3, 400e3, 526_400, 8e6} {
		var ring HistoryRing
		var h History
		takes, now := rate.Rate().TimeFor(1316), pacer.Time(time.Hour)
		for end := now.Add(5 * time.Second); now < end; now = now.Add(takes) {
			ring.AddOutput(now, 1316, takes)
		}
		ring.Report(now, &h)
		for i, bytes := range h.Out {
			if want := int(rate.Rate().SizeIn(HistoryBin)); int(bytes) < want-3 || int(bytes) > want+3 {
				t.Fatalf("at %v, bin %d has %d bytes, want %d", rate, i, bytes, want)
			}
		}
	}
}
