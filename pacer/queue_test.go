package pacer

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestQueueKeepsItsClockPastSlowWorkAndDrainsOnClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var began [1000]time.Duration
		var finished atomic.Int64
		q := NewQueue(Config{Rate: Per(200, time.Second), Capacity: 1000}, func(i int) {
			began[i] = time.Since(start)
			time.Sleep(time.Minute)
			finished.Add(1)
		})
		for i := range began {
			if err := q.Submit(i, 1); err != nil {
				t.Fatal(err)
			}
		}
		if err := q.Submit(0, 2); !errors.Is(err, ErrFull) || time.Since(start) != 0 {
			t.Fatalf("got %v after %v, want ErrFull at once", err, time.Since(start))
		}
		q.Close()
		for i, at := range began {
			if want := time.Duration(i) * 5 * ms; at != want {
				t.Fatalf("item %d began at %v, want %v", i, at, want)
			}
		}
		if err := q.Submit(0, 1); !errors.Is(err, ErrClosed) || finished.Load() != 1000 {
			t.Fatalf("after Close: %v, with %d finished", err, finished.Load())
		}
	})
}

func TestQueueBoundsWorkThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		release := make(chan struct{})
		q := NewQueue(Config{Rate: Per(1, time.Microsecond), Capacity: 2 * MaxRunning}, func(int) {
			started.Add(1)
			<-release
		})
		for i := range MaxRunning + 5 {
			_ = q.Submit(i, 1)
		}
		time.Sleep(time.Hour)
		if started.Load() != MaxRunning {
			t.Errorf("%d calls are running, want %d", started.Load(), MaxRunning)
		}
		close(release)
		q.Close()
	})
}
