package cbr

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/mpegts"
	"evenflow/internal/testkit"
	_ "evenflow/internal/testkit/seed"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

func TestNoFrameIsLaterThanInTheSourceNorASecondEarlier(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := pacer.Bitrate(rapid.IntRange(400_000, 3_000_000).Draw(t, "rate"))
		p := tstest.NewProgramme(256)
		p.PCREvery = rapid.IntRange(1, 6).Draw(t, "PCR every")
		p.Clock = rapid.SampledFrom([]int64{0, tstest.Wrap - 2*tstest.Second}).Draw(t, "clock")
		peak, peakAt := rapid.IntRange(1, 7).Draw(t, "peak frames"), rapid.IntRange(0, 40).Draw(t, "peak at")
		data := slices.Concat(frames(p, 121, func(i int) int {
			if i%60 >= peakAt && i%60 < peakAt+peak {
				return packetsAt(3 * rate)
			}
			return packetsAt(rate / 3)
		})...)
		r := newRig(rapid.SampledFrom([]Input{File, Pipe}).Draw(t, "input"), rate)
		r.put(data)
		out, source := r.finish().clean(t, data)

		slot, ours := rate.Rate().TimeFor(mpegts.PacketSize), out.Margins()
		for i, theirs := range source.Margins() {
			if gain := ours[i] - theirs; gain < -time.Microsecond || gain > time.Second+slot {
				t.Fatalf("frame %d has a margin of %v, and %v in the source", i, ours[i], theirs)
			} else if quiet := i%60 >= peakAt+peak+6 && i%60 < peakAt+30 && i%60 < 58; quiet && gain > 6*slot+binTime.Duration() {
				t.Fatalf("frame %d is %v early with no peak ahead", i, gain)
			}
		}
		if a := tstest.AccuracyOf(out.Clocks[256], int64(rate)); a.Error > 38 || math.Abs(a.PPM) > 0.01 || out.Breaks > 0 {
			t.Fatalf("PCRs: %+v, with %d breaks", a, out.Breaks)
		}
	})
}

func TestDatagramsLeaveAtExactlyTheRate(t *testing.T) {
	const rate = 19_392_658
	r := newRig(File, rate).play(frames(tstest.NewProgramme(256), 100, steady(10))).finish()
	for i, at := range r.times {
		if off := at.Sub(r.times[0]) - pacer.Bitrate(rate).Rate().TimeFor(pacer.Size(i*7*mpegts.PacketSize)); off.Abs() > 40 {
			t.Fatalf("datagram %d is %v off", i, off)
		}
	}
}

func TestLowestRateStillKeepsItsPCRs(t *testing.T) {
	data := frames(tstest.NewProgramme(256), 200, steady(1))
	newRig(File, MinRate).play(data).finish().clean(t, slices.Concat(data...))
}

func TestProgrammesKeepTheirOwnClocks(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		a, b, c := tstest.NewProgramme(256), tstest.NewProgramme(512), tstest.NewProgramme(768)
		b.Clock, b.PPM, b.Scrambled = 7777*tstest.Second, 55, true
		c.Clock, c.PPM, c.PCRPID = 5, -28, 769
		a.PCREvery, b.PCREvery, c.PCREvery = 1, 1, 1
		var data [][]byte
		for range 25 * 120 {
			data = append(data, tstest.Nulls(c.Frame(b.Frame(a.Frame(nil, 3), 3), 3), 2))
		}
		r := newRig(input, pacer.Mbps).play(data).finish()
		out, _ := r.clean(t, slices.Concat(data...))
		for pid, want := range map[uint16]float64{256: 0, 512: 55, 769: -28} {
			if got := tstest.AccuracyOf(out.Clocks[pid], 1e6).PPM; math.Abs(got-want) > 0.5 || out.Breaks > 0 {
				t.Errorf("PID %d runs at %.2f ppm, want %v; %d breaks", pid, got, want, out.Breaks)
			}
		}
	})
}

func TestSecondClockIsFollowedThroughNoiseForHours(t *testing.T) {
	a, b := tstest.NewProgramme(256), tstest.NewProgramme(512)
	b.Clock, b.PPM = 7777*tstest.Second, 200
	r := newRig(Network, 500*pacer.Kbps)
	r.watch = func([]byte) {}
	for i := range 25 * 3600 * 2 {
		r.put(b.Frame(a.Frame(nil, 1+i*i%7), 1+i*i%5)) // sizes that make its dates noisy
		r.wait(tstest.FrameInterval)
	}
	first, other, now := r.tracks.find(256).own.onAir, r.tracks.find(512).own.onAir, r.mux.position()
	lag := (Ticks(b.Clock) - other.offsetAt(now)) - (Ticks(a.Clock) - first.offsetAt(now))
	if s := r.Stats(); lag.Abs() > 40*millisecond || math.Abs(other.frequency-200e-6) > 10e-6 || s.Breaks+s.LateFrames > 0 {
		t.Fatalf("it lags by %v at %.1f ppm: %+v", lag.Duration(), other.frequency*1e6, s)
	}
}

func TestOverloadIsCountedNamedAndRecoveredFrom(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		p := tstest.NewProgramme(256)
		r := newRig(input, 2*pacer.Mbps).play(frames(p, 25*12, steady(packetsAt(3*pacer.Mbps))))
		during := r.accounted(t)
		r.play(frames(p, 25*35, steady(packetsAt(pacer.Mbps))))
		after := r.Stats()
		r.play(frames(p, 25*10, steady(packetsAt(pacer.Mbps)))).finish()

		if during.LateFrames == 0 || (during.Overflow > 0) != (input == Network) {
			t.Errorf("during the overload: %+v", during)
		}
		if needed := during.RateNeeded; input != File && (needed < 2970*pacer.Kbps || needed > 3200*pacer.Kbps) {
			t.Errorf("it asks for %v", needed)
		}
		if end := r.accounted(t); end.LateFrames != after.LateFrames || end.Discarded > 0 {
			t.Errorf("it did not recover: %+v", end)
		}
	})
}

func TestScrambledOverloadIsNotPassedOffAsGood(t *testing.T) {
	p := tstest.NewProgramme(256)
	p.Scrambled = true
	if s := newRig(File, pacer.Mbps).play(frames(p, 250, steady(40))).finish().Stats(); s.LateFrames == 0 {
		t.Fatalf("%+v", s)
	}
}

func TestSourceRateChangesNoByte(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		p := tstest.NewProgramme(256)
		var data [][]byte
		for i := range 250 {
			data = append(data, tstest.Nulls(p.Frame(nil, 1+i%60), 69-i%60))
		}
		r := newRig(input, 0, func(c *Config) { c.Buffer = 1e6 }).play(data).finish()
		const rate = 70 * 25 * packetBits
		if !bytes.Equal(r.out, slices.Concat(data...)) || r.Err() != nil || r.Stats().SourceRate != rate {
			t.Fatalf("%d bytes: %v: %+v", len(r.out), r.Err(), r.Stats())
		}
		for i := 1; i < len(r.times)-20; i++ {
			if gap := r.times[i].Sub(r.times[i-1]); (gap - 4*ms).Abs() > time.Microsecond {
				t.Fatalf("gap %d is %v", i, gap)
			}
		}
	})
}

func TestSourceRateRefusesVBRWithARateThatWorks(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		data := frames(tstest.NewProgramme(256), 250, func(i int) int { return 10 + i%25*3 })
		err := newRig(input, 0, func(c *Config) { c.Buffer = 1e6 }).play(data).finish().Err()
		if err == nil {
			t.Fatal("it was accepted")
		}
		_, advice, _ := strings.Cut(err.Error(), "such as ")
		advice, _, _ = strings.Cut(advice, ",")
		rate, err := pacer.ParseBitrate(advice)
		if err != nil || rate > 2500*pacer.Kbps || newRig(input, rate).play(data).finish().Stats().LateFrames > 0 {
			t.Fatalf("the advice %q does not work: %v", advice, err)
		}
	})
}

func TestShapingDoesNotAllocate(t *testing.T) {
	if testkit.Allocates(func() func() {
		data, r := frames(tstest.NewProgramme(256), 1001, steady(50)), newRig(Network, 4*pacer.Mbps)
		r.watch = func([]byte) {}
		return func() {
			r.play(data[:500])
			data = data[500:]
		}
	}) {
		t.Fatal("it allocates")
	}
}

func TestRateNamedForLivePeaksWorks(t *testing.T) {
	data := frames(tstest.NewProgramme(256), 400, func(i int) int { return map[bool]int{true: 150, false: 15}[i%100 >= 50 && i%100 < 70] })
	low := newRig(Network, pacer.Mbps).play(data).Stats()
	if s := newRig(Network, low.RateNeeded).play(data).finish().Stats(); low.LateFrames == 0 || s.LateFrames+s.Overflow > 0 {
		t.Fatalf("at %v: %+v", low.RateNeeded, s)
	}
}

func TestSourceRateNoticesARateThatChangesLater(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		data := frames(tstest.NewProgramme(256), 520, func(i int) int { return 20 + i/500*40 })
		if r := newRig(input, 0, func(c *Config) { c.Buffer = 1e6 }).play(data).finish(); r.Err() == nil && !r.Stats().Variable {
			t.Fatalf("%+v", r.Stats())
		}
	})
}
