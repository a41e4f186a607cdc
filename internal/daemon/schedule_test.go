package daemon

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestTurnsNeverCoincideAndStretchOnlyForVeryManyStreams(t *testing.T) {
	for streams, period := range map[int]time.Duration{1: time.Second, 400: time.Second, 2000: 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var r pollSchedule
			var running sync.WaitGroup
			turns := make([][]time.Time, streams)
			for i := range turns {
				running.Go(func() { turns[i] = []time.Time{<-r.next(), <-r.next(), <-r.next()} })
			}
			running.Wait()
			all := slices.SortedFunc(slices.Values(slices.Concat(turns...)), time.Time.Compare)
			for i := 1; i < len(all); i++ {
				if apart := all[i].Sub(all[i-1]); apart < pollSpacing {
					t.Fatalf("%d streams: two turns are %v apart", streams, apart)
				}
			}
			for _, own := range turns {
				if got := own[2].Sub(own[1]); got != period {
					t.Fatalf("%d streams: a turn every %v, want %v", streams, got, period)
				}
			}
		})
	}
}
