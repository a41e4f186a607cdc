package pacer

import (
	"errors"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	_ "evenflow/internal/testkit/seed"
)

const ms = time.Millisecond

// thousandAMillisecond makes sizes easy to read as times.
var thousandAMillisecond = (8 * Mbps).Rate()

func filled(t *testing.T, c Config, packets int) *Bucket[int] {
	t.Helper()
	b := NewBucket[int](c)
	for i := range packets {
		if err := b.Push(0, i, 1000); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func TestRateIsExactOverYears(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bitrate := Bitrate(rapid.Int64Range(int64(8*Kbps), int64(10*Gbps)).Draw(t, "rate"))
		line := NewLine(Config{Rate: bitrate.Rate()})
		line.Resume(0)
		month := int64(bitrate.Rate().SizeIn(30 * 24 * time.Hour))
		total := new(big.Int)
		for _, size := range rapid.SliceOfN(rapid.OneOf(rapid.Int64Range(0, 65507), rapid.Just(month)), 100, 200).Draw(t, "sizes") {
			line.Send(line.Due(), Size(size))
			total.Add(total, big.NewInt(size))
		}
		want := total.Quo(total.Mul(total, big.NewInt(8e9)), big.NewInt(int64(bitrate)))
		if int64(line.Due()) != want.Int64() {
			t.Fatalf("line is free at %d ns, want %d", line.Due(), want)
		}
	})
}

func TestFullBucketRefusesTheNewcomer(t *testing.T) {
	b := filled(t, Config{Rate: thousandAMillisecond, Capacity: 3000}, 3)
	if err := b.Push(0, 3, 1); !errors.Is(err, ErrFull) {
		t.Fatalf("got %v, want ErrFull", err)
	}
	for want := range 3 {
		if got, _ := b.Pop(b.Due()); got != want {
			t.Fatalf("popped %d, want %d", got, want)
		}
	}
}

func TestItemLimitBoundsEmptyItems(t *testing.T) {
	b := filled(t, Config{Rate: thousandAMillisecond, Capacity: 9000, MaxItems: 2}, 2)
	if b.Fits(0, 0, Normal) {
		t.Fatal("a third item fits")
	}
}

func TestOversizeItemPassesOnlyWithoutWaiting(t *testing.T) {
	b := NewBucket[int](Config{Rate: thousandAMillisecond, Capacity: 1000})
	if err := b.Push(0, 0, 5000); err != nil {
		t.Fatal(err)
	}
	b.Pop(0)
	if b.Fits(Time(4*ms), 5000, Normal) || !b.Fits(Time(5*ms), 5000, Normal) {
		t.Fatal("an oversize item should fit exactly when the line is free")
	}
}

func TestIdleTimeEarnsOnlyTheBurstAllowance(t *testing.T) {
	for _, c := range []struct {
		burst    Size
		idle     time.Duration
		together int
	}{{0, time.Hour, 1}, {5000, time.Hour, 6}, {5000, 2 * ms, 3}} {
		b := filled(t, Config{Rate: thousandAMillisecond, Capacity: 99_000, Burst: c.burst}, 10)
		var last Time
		for b.Len() > 0 {
			last = b.Due()
			b.Pop(last)
		}
		now := last.Add(ms + c.idle)
		together := 0
		for i := range 20 {
			_ = b.Push(now, i, 1000)
		}
		for _, ok := b.Pop(now); ok; _, ok = b.Pop(now) {
			together++
		}
		if together != c.together || b.Due() != now.Add(ms) {
			t.Errorf("%+v: %d left together, and the next is due in %v", c, together, b.Due().Sub(now))
		}
	}
}

func TestLatenessIsRepaidInFullButNeverAsABurst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		line := NewLine(Config{Rate: thousandAMillisecond})
		line.Resume(0)
		stalls := rapid.SliceOfN(rapid.Int64Range(0, int64(400*ms)), 1, 20).Draw(t, "stalls")
		previous, packets := Time(-ms), len(stalls)+21*250+100
		for i := range packets {
			now := line.Due()
			if i < len(stalls) {
				now += Time(stalls[i])
			}
			if gap := now.Sub(previous); gap*105 < ms*100 {
				t.Fatalf("gap of %v is more than 5%% over the rate", gap)
			}
			line.Send(now, 1000)
			previous = now
		}
		if want := Time(time.Duration(packets)*ms + line.WrittenOff()); line.Due() != want {
			t.Fatalf("%v is still owed", line.Due().Sub(want))
		}
	})
}

func TestDebtBeyondTheLimitIsWrittenOff(t *testing.T) {
	b := filled(t, Config{Rate: thousandAMillisecond, Capacity: 9000}, 3)
	b.Pop(Time(MaxDebt))
	if b.WrittenOff() != 0 {
		t.Fatalf("wrote off %v at the limit", b.WrittenOff())
	}
	b.Pop(Time(10*time.Second + ms))
	if want := 10*time.Second - MaxDebt; b.WrittenOff() != want {
		t.Fatalf("wrote off %v, want %v", b.WrittenOff(), want)
	}
}

func TestToleranceLetsACoarseTimerHoldTheRate(t *testing.T) {
	line := NewLine(Config{Rate: thousandAMillisecond, Tolerance: ms})
	line.Resume(0)
	sent := 0
	for now := Time(0); now <= Time(time.Second); now += Time(ms) {
		for ; line.Due() <= now; sent++ {
			line.Send(now, 100)
		}
	}
	if sent != 10_001 {
		t.Fatalf("sent %d in a second, want 10001", sent)
	}
}

func TestOverloadHoldsTheRateAndBoundsTheDelay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const capacity, largest = 50_000, 1500
		b := NewBucket[Time](Config{Rate: thousandAMillisecond, Capacity: capacity})
		var now, last Time
		var offered, refused, sent Size
		sizes := rapid.SliceOfN(rapid.IntRange(1, largest), 1, 50).Draw(t, "sizes")
		for i := range 3000 {
			size := Size(sizes[i%len(sizes)])
			offered += size
			if b.Push(now, now, size) != nil {
				refused += size
			}
			now = now.Add(thousandAMillisecond.TimeFor(size) * 10 / 13)
			for b.Due() < now {
				last = b.Due()
				if want := Time(thousandAMillisecond.TimeFor(sent)); last != want {
					t.Fatalf("byte %d left at %d, want %d", sent, last, want)
				}
				before := b.Level()
				arrived, _ := b.Pop(last)
				sent += before - b.Level()
				if delay := last.Sub(arrived); delay > thousandAMillisecond.TimeFor(capacity+largest) {
					t.Fatalf("waited %v", delay)
				}
			}
		}
		if offered != sent+refused+b.Level() || b.Level() > capacity {
			t.Fatalf("offered %d, sent %d, refused %d, holding %d", offered, sent, refused, b.Level())
		}
	})
}

func TestMeterLeaksExactlyHoweverOftenItIsAsked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := Per(Size(rapid.IntRange(1, 1000).Draw(t, "amount")), 7*ms)
		const capacity = 1 << 30
		m := NewMeter(rate, capacity)
		if !m.Allow(0, capacity) || m.Allow(0, 1) {
			t.Fatal("an empty meter should take its capacity and no more")
		}
		var now Time
		for _, step := range rapid.SliceOf(rapid.Int64Range(0, int64(ms))).Draw(t, "steps") {
			now += Time(step)
			m.Level(now)
			m.Level(now - 5) // a clock that steps back leaks nothing
		}
		if gone := rate.SizeIn(now.Sub(0)); m.Allow(now, gone+1) || !m.Allow(now, gone) {
			t.Fatalf("level is %d after %d leaked", m.Level(now), gone)
		}
	})
}

func TestCrowdedCallerKeepsTheRateWithoutClumps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const gap, packets = 100 * time.Microsecond, 60_000
		line := NewLine(Config{Rate: thousandAMillisecond})
		line.Resume(0)
		stall := time.Duration(rapid.Int64Range(int64(ms), int64(8*ms)).Draw(t, "stall"))
		every := rapid.IntRange(3, 15).Draw(t, "every") * int(stall/gap) // so 7% to 33% of the time is lost
		stop := rapid.SampledFrom([]time.Duration{0, 60 * ms}).Draw(t, "a long stop first")
		previous, lead, leastLead := Time(-gap), time.Duration(0), time.Duration(0)
		for i := range packets {
			now := line.Due()
			if i == 0 {
				now = now.Add(stop)
			} else if i%every == 0 {
				now = now.Add(stall)
			}
			// lead is how far the output is ahead of a line that runs 5% fast.
			lead += gap*100/105 - now.Sub(previous)
			if leastLead = min(leastLead, lead); now.Sub(previous) <= gap/2 || lead-leastLead > maxCatchUp {
				t.Fatalf("gap %d is %v, and %v ahead of 5%% over the rate", i, now.Sub(previous), lead-leastLead)
			}
			line.Hold(Wait{Crowded: true})
			line.Send(now, 100)
			previous = now
		}
		if debt := line.Due().Sub(line.Scheduled()); debt > catchUpDebt+2*stall || line.WrittenOff() > 0 {
			t.Fatalf("%v is owed, and %v was written off", debt, line.WrittenOff())
		}
	})
}

func TestCallerThatSeldomRunsBurstsRatherThanLosesTime(t *testing.T) {
	line := NewLine(Config{Rate: thousandAMillisecond})
	line.Resume(0)
	sent := 0
	for now := Time(0); now <= Time(10*time.Second); now += Time(30 * ms) {
		for ; line.Due() <= now; sent++ {
			line.Hold(Wait{Crowded: true})
			line.Send(now, 1000)
		}
	}
	if line.WrittenOff() > 0 || sent < 10_000-int((burstDebt+30*ms)/ms) {
		t.Fatalf("sent %d of 10000, and wrote off %v", sent, line.WrittenOff())
	}
}

func TestLongStallIsRepaidSlowlyEvenOnACrowdedCPU(t *testing.T) {
	line := NewLine(Config{Rate: thousandAMillisecond})
	line.Resume(0)
	line.Hold(Wait{Crowded: true})
	if line.Send(Time(200*ms), 1000); line.Due().Sub(Time(200*ms))*105 < ms*100 {
		t.Fatalf("the next is due at %v", line.Due())
	}
}
