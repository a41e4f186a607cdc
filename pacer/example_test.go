package pacer_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"evenflow/pacer"
)

// A hundred goroutines offer a database far more writes than it can take. The
// queue holds 1000, releases 200 a second, and refuses the rest at once.
func ExampleQueue() {
	var written, accepted, refused atomic.Int64
	queue := pacer.NewQueue(
		pacer.Config{Rate: pacer.Per(200, time.Second), Capacity: 1000},
		func(string) {
			time.Sleep(100 * time.Millisecond) // twenty gaps long, yet the next write starts on time
			written.Add(1)
		})

	var clients sync.WaitGroup
	for client := range 100 {
		clients.Go(func() {
			for row := range 50 {
				err := queue.Submit(fmt.Sprintf("INSERT INTO t VALUES (%d, %d)", client, row), 1)
				if errors.Is(err, pacer.ErrFull) {
					refused.Add(1)
				} else {
					accepted.Add(1)
				}
			}
		})
	}
	clients.Wait()
	queue.Close() // takes the five seconds that 1000 writes need

	fmt.Println("answered:", accepted.Load()+refused.Load())
	fmt.Println("overflowed:", refused.Load() > 0)
	fmt.Println("every accepted write was made:", written.Load() == accepted.Load())
	// Output:
	// answered: 5000
	// overflowed: true
	// every accepted write was made: true
}

// Four packets arrive together at a bucket with room for three.
func ExampleBucket() {
	bucket := pacer.NewBucket[string](pacer.Config{Rate: (8 * pacer.Mbps).Rate(), Capacity: 3000})
	for _, packet := range []string{"a", "b", "c", "d"} {
		if err := bucket.Push(0, packet, 1000); err != nil {
			fmt.Println(packet, "is refused:", err)
		}
	}
	for bucket.Len() > 0 {
		now := bucket.Due() // a real driver would sleep until then
		packet, _ := bucket.Pop(now)
		fmt.Println(packet, "leaves at", time.Duration(now))
	}
	// Output:
	// d is refused: pacer: the bucket is full
	// a leaves at 0s
	// b leaves at 1ms
	// c leaves at 2ms
}

// Allow two requests at once, and one a second in the long run.
func ExampleMeter() {
	meter := pacer.NewMeter(pacer.Per(1, time.Second), 2)
	for _, at := range []time.Duration{0, 0, 0, 999 * time.Millisecond, time.Second} {
		fmt.Println(at, meter.Allow(pacer.Time(at), 1))
	}
	// Output:
	// 0s true
	// 0s true
	// 0s false
	// 999ms false
	// 1s true
}

func ExampleParseBitrate() {
	rate, _ := pacer.ParseBitrate("19.39 Mbit/s")
	fmt.Println(int64(rate), rate.Rate().TimeFor(1316))
	// Output: 19390000 542.96µs
}

// Two flows offer a packet at the same moment to a link that they share.
func ExampleLink() {
	rate := (8 * pacer.Mbps).Rate()
	link := pacer.NewLink[string](pacer.Config{Rate: rate})
	link.Offer(&pacer.Member[string]{Flow: "backup", Rate: rate}, 0, 1500, pacer.Low)
	link.Offer(&pacer.Member[string]{Flow: "news", Rate: rate}, 0, 1000, pacer.High)
	for link.Due() != pacer.Never {
		now, flow := link.Due(), link.Peek().Flow
		wait := link.Pop(now) // which the flow passes to its own Line.Hold
		fmt.Println(flow, "waited", wait.Held)
	}
	// Output:
	// news waited 0s
	// backup waited 1ms
}
