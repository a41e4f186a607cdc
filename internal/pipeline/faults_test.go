package pipeline_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/settings"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
	"evenflow/internal/testkit"
	"evenflow/pacer"
	"evenflow/rtp"
)

// faulty is a stream of packets at 2 Mb/s, whose thread can be stopped.
type faulty struct{ *wire }

const datagramTime = 4 * time.Millisecond // 1000 bytes at the rate

func newFaulty(t *testing.T) faulty {
	return faulty{newWire(t, func(c *settings.Config) { c.Mode = stats.Packets })}
}

// play offers datagrams evenly at a share of the rate. While stopped says so, nothing is read or sent.
func (f faulty) play(length time.Duration, percent time.Duration, stopped func(elapsed time.Duration) bool) {
	const step = 100 * time.Microsecond
	offered := time.Duration(0)
	for elapsed := time.Duration(0); elapsed < length; elapsed += step {
		for ; offered*datagramTime*100/percent <= elapsed; offered++ {
			f.send(1, make([]byte, 1000))
		}
		if stopped != nil && stopped(elapsed) {
			f.Stall(step)
		} else {
			f.Run(step)
		}
	}
}

// recovered checks that no burst was ever sent, that all is accounted for, and that the delay is down again.
func (f faulty) recovered(delay time.Duration) stats.Stream {
	f.t.Helper()
	for i := 1; i < len(f.out); i++ {
		if gap := f.gap(i); gap*105 < datagramTime*100 {
			f.t.Fatalf("gap %d is %v", i, gap)
		}
	}
	s := f.Stats()
	if s.Delay > delay || s.MostQueued > 250_000 || f.received != uint64(len(f.out))+s.Queued.Datagrams+s.Dropped.Total() {
		f.t.Fatalf("%d came and %d left: %+v", f.received, len(f.out), s)
	}
	return s
}

func TestProcessStoppedForAWhile(t *testing.T) {
	for _, stop := range []time.Duration{200 * time.Millisecond, 10 * time.Second} {
		f := newFaulty(t)
		f.play(stop+15*time.Second, 90, func(elapsed time.Duration) bool { return elapsed > time.Second && elapsed < time.Second+stop })
		if s := f.recovered(datagramTime); (s.Dropped.Total() > 0) != (stop > time.Second) {
			t.Errorf("stopped for %v: %d dropped", stop, s.Dropped.Total())
		}
	}
}

func TestPausedInputEarnsNoBurst(t *testing.T) {
	f := newFaulty(t)
	f.play(time.Second, 90, nil)
	f.Run(5 * time.Second)
	f.play(100*time.Millisecond, 500, nil)
	f.play(10*time.Second, 90, nil)
	f.recovered(datagramTime)
}

func TestQueueRecoversFromTwiceTheRate(t *testing.T) {
	f := newFaulty(t)
	f.play(10*time.Second, 200, nil)
	f.play(11*time.Second, 90, nil)
	if s := f.recovered(datagramTime); s.Dropped[stats.Overflow] < 2240 || s.Dropped[stats.Overflow] > 2260 {
		t.Errorf("%d dropped, want the nine seconds' worth that the buffer could not hold", s.Dropped[stats.Overflow])
	}
}

func TestStallEachSecondAtExactlyTheRateAddsNoDelay(t *testing.T) {
	f := newFaulty(t)
	f.play(20*time.Millisecond, 200, nil) // so that something is always waiting
	f.play(time.Minute, 100, func(elapsed time.Duration) bool { return elapsed%time.Second < 3*time.Millisecond })
	if s := f.recovered(30 * time.Millisecond); s.Dropped.Total() > 0 {
		t.Errorf("%d dropped", s.Dropped.Total())
	}
}

func TestFloodsAllocateNothingAndAreAccountedFor(t *testing.T) {
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 65507)
	source := probe.NewEncoder(pacer.Mbps, 1, rtp.HeaderSize)
	floods := map[string]func() []byte{
		"empty": func() []byte { return nil }, "one byte": func() []byte { return noise[:1] }, "huge": func() []byte { return noise },
		"random": func() []byte { _, _ = random.Read(noise[:1500]); return noise[:int(noise[0])*5] },
		"new SSRCs": func() (packet []byte) {
			source.Frame(func(p []byte) { packet = p })
			_, _ = random.Read(packet[8:])
			return packet
		},
	}
	for name, next := range floods {
		for _, change := range []func(*settings.Config){nil, func(c *settings.Config) { c.Mode = stats.TS }, func(c *settings.Config) { c.Fill, c.Urgent = true, []shape.Urgent{{Value: 96}} }} {
			var w *wire
			allocates := testkit.Allocates(func() func() {
				w = newWire(t, change)
				w.forgets = true
				flood := func() {
					for range 3000 {
						w.send(1, next())
						w.Run(20 * time.Microsecond)
					}
				}
				for range 20 { // the queue takes its memory as it fills
					flood()
				}
				return flood
			})
			if s, left := w.Stats(), w.count; allocates || w.received != left-s.Filler+s.Unpacked+s.Queued.Datagrams+s.Dropped.Total() {
				t.Errorf("%s in %s mode: allocates is %v; %d came, %d left, %d wait, and dropped are %v", name, s.Mode, allocates, w.received, left, s.Queued.Datagrams, s.Dropped)
			}
		}
	}
}
