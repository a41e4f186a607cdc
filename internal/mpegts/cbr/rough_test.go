package cbr

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/mpegts"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// stall holds frames back for their length, and then delivers them all at once.
func (r *rig) stall(frames [][]byte) *rig {
	r.wait(time.Duration(len(frames)) * tstest.FrameInterval)
	r.put(slices.Concat(frames...))
	return r
}

func TestStallUpstreamLosesNothingAndItsDelayIsReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, _ := service()
		data, at, length := air(b, 500, gop(pacer.Mbps)), rapid.IntRange(30, 100).Draw(t, "at"), rapid.IntRange(1, 200).Draw(t, "frames held")
		r := newRig(Input(rapid.IntRange(0, 1).Draw(t, "input")), 1300*pacer.Kbps, func(c *Config) { c.Fill = rapid.Bool().Draw(t, "fill") })
		s := r.play(data[:at]).stall(data[at : at+length]).play(data[at+length:]).Stats()
		out, _ := r.finish().compliant(t, data, tstest.PTSError, tstest.PIDError)
		stalled := time.Duration(length) * tstest.FrameInterval
		if out.Breaks > 1 || stalled < latency/2 && out.Breaks > 0 || s.LateFrames+s.Overflows > 0 {
			t.Fatalf("%d discontinuities: %+v", out.Breaks, s)
		}
		if want := latency + stalled*time.Duration(out.Breaks); (s.Delay-want).Abs() > 150*ms || (s.Latency-want).Abs() > 150*ms || s.Slips != uint64(out.Breaks) {
			t.Fatalf("want a delay of %v: %+v", want, s)
		}
	})
}

func TestSegmentsPlayWithoutAHoleOnceThePatternIsSeen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, _ := service()
		data, first := air(b, 400, gop(pacer.Mbps)), rapid.IntRange(1, 50).Draw(t, "first")
		r := newRig(Network, 1300*pacer.Kbps).stall(data[:first])
		for segment := range slices.Chunk(data[first:], rapid.IntRange(10, 100).Draw(t, "frames")) {
			r.stall(segment)
		}
		out, _ := r.finish().compliant(t, data, tstest.PTSError, tstest.PIDError)
		holes := 0
		for i := 1; i < len(r.times); i++ {
			if r.times[i].Sub(r.times[i-1]) > 10*ms {
				holes++
			}
		}
		if out.Breaks > 1 || holes > 1 {
			t.Fatalf("%d discontinuities and %d holes: %+v", out.Breaks, holes, r.Stats())
		}
	})
}

// A live slide show's multiplexer holds the sound back until the next picture, which has the only PCR.
func TestLumpsThatEndInTheirOnlyPCRLoseNothing(t *testing.T) {
	for _, frames := range []int{15, 25, 50, 125} {
		b, s := service()
		b.TableEvery = frames
		videoPID, r := s.VideoPID, newRig(Network, pacer.Mbps)
		var data [][]byte
		for lump := range 6 {
			var part []byte
			for i := range min(lump, 1)*(frames-1) + 1 {
				for p := range slices.Chunk(b.Frame(nil, 3000), mpegts.PacketSize) {
					if pid := uint16((*mpegts.Packet)(p).PID()); pid != videoPID || lump == 0 || i == frames-1 {
						part = append(part, p...)
					}
				}
			}
			data = append(data, part)
			r.put(part)
			r.wait(time.Duration(frames) * tstest.FrameInterval)
		}
		out := read(t, r.finish().out)
		r.judged(t, out, tstest.PTSError, tstest.PIDError, tstest.ContinuityError)
		if s := r.Stats(); out.Breaks > 1 || s.LateFrames+s.Overflows+s.Overflow > 0 || out.Keeps(read(t, slices.Concat(data...))) != nil {
			t.Errorf("a picture every %d frames: %d discontinuities: %+v", frames, out.Breaks, s)
		}
	}
}

func TestRadioThatComesAFewTimesASecondNeedsNoDiscontinuity(t *testing.T) {
	b, s := service()
	s.VideoPID, s.AudioFrames, b.TableEvery = 0, 15, 0
	r := newRig(Network, 250*pacer.Kbps)
	for range 200 {
		if frame := b.Frame(nil, 0); len(frame) > 0 {
			r.put(append(b.Tables(nil), frame...))
		}
		r.wait(tstest.FrameInterval)
	}
	if s := r.finish().Stats(); s.Breaks+s.LateFrames+s.Incomplete > 0 {
		t.Errorf("%+v", s)
	}
}

func TestStallOfOurOwnLosesNothing(t *testing.T) {
	for _, c := range []struct {
		input  Input
		stall  time.Duration
		breaks uint64
	}{{Network, 200 * ms, 0}, {Network, 5 * time.Second, 1}, {Pipe, 5 * time.Second, 1}, {Pipe, 20 * time.Second, 1}, {File, 10 * time.Second, 0}} {
		b, _ := service()
		held := 100 + int(c.stall/tstest.FrameInterval)
		data := air(b, held+400, gop(pacer.Mbps))
		r := newRig(c.input, 1300*pacer.Kbps).play(data[:100])
		r.now = r.now.Add(c.stall)
		r.put(slices.Concat(data[100:held]...)) // what piled up meanwhile
		s := r.play(data[held:]).Stats()
		r.finish().compliant(t, data)
		if s.Stalls != c.breaks || s.Breaks != c.breaks || c.stall == 5*time.Second && (s.Delay-c.stall-latency).Abs() > 100*ms {
			t.Errorf("%+v: %+v", c, s)
		}
		for i := 1; i < len(r.times); i++ {
			if gap := r.times[i].Sub(r.times[i-1]); gap < r.timeOf(7)*95/100 {
				t.Fatalf("%+v: a gap of %v", c, gap)
			}
		}
	}
}

func TestSourceThatLosesTimeForGoodGetsItsLatencyBack(t *testing.T) {
	for _, lost := range []time.Duration{400 * ms, 900 * ms, time.Hour} {
		b, _ := service()
		data := air(b, 400, gop(pacer.Mbps))
		r := newRig(Network, 1300*pacer.Kbps).play(data[:200])
		r.wait(lost)
		s := r.play(data[200:]).Stats()
		if r.finish().compliant(t, data, tstest.PTSError); s.Slips != 1 || s.Breaks != 1 || s.LateFrames > 0 || (s.Delay-latency).Abs() > 50*ms {
			t.Errorf("%v: %+v", lost, s)
		}
	}
}

func TestAtTheLimitOfLatencyItDiscardsOnceAndRecovers(t *testing.T) {
	for _, held := range []int{260, 470, 1000} {
		b, _ := service()
		r := newRig(Network, 1300*pacer.Kbps, func(c *Config) { c.Fill = true }).play(air(b, 100, gop(pacer.Mbps)))
		after := r.stall(air(b, held, gop(pacer.Mbps))).play(air(b, 50, gop(pacer.Mbps))).Stats()
		s := r.play(air(b, 250, gop(pacer.Mbps))).Stats()
		out := read(t, r.finish().out)
		r.judged(t, out, tstest.PTSError, tstest.PIDError)
		if s.Discards != 1 || s.Discarded == 0 || s.Discarded != after.Discarded || s.Overflow > 0 || out.Breaks == 0 || out.Breaks > 2 || s.Delay > latency+time.Second {
			t.Errorf("%d frames held: %+v", held, s)
		}
	}
}

func TestLatencyIsGivenBackAtARestartAndOtherwiseSlowly(t *testing.T) {
	b, s := service()
	r := newRig(Network, 300*pacer.Kbps)
	r.watch = func([]byte) {}
	grown := r.play(air(b, 100, steady(100))).stall(air(b, 25, steady(100))).play(air(b, 100, steady(100))).Stats()
	for range 6 * 3600 {
		r.play(air(b, 25, steady(100)))
	}
	later := r.Stats()
	if grown.Latency < 1200*ms || later.Latency > grown.Latency-300*ms || later.Steering > 30 || later.Breaks != grown.Breaks || later.Seeking {
		t.Fatalf("from %+v\nto %+v", grown, later)
	}
	r.wait(time.Second)
	s.Clock = 0
	if s := r.play(air(b, 200, steady(100))).Stats(); (s.Latency - latency).Abs() > 50*ms {
		t.Fatalf("after a restart: %+v", s)
	}
}

func TestNoSinglePCRIsBelievedAgainstTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, s := service()
		s.Scrambled = rapid.Bool().Draw(t, "scrambled")
		at, count := rapid.IntRange(3, 90).Draw(t, "at"), rapid.IntRange(1, 2).Draw(t, "in a row")
		off := rapid.SampledFrom([]int64{-70, 130, 250, -300, 900, -5800, 5800, 3_600_000}).Draw(t, "off") * tstest.Second / 1000
		data := air(b, 100, func(i int) int {
			if i == at || i == at+1 && count == 2 && max(off, -off) > tstest.Second {
				s.PCRError = off * int64(1-4*(i-at))
			}
			return 3000
		})
		r := newRig(Input(rapid.IntRange(0, 2).Draw(t, "input")), 2*pacer.Mbps).play(data).finish()
		out, v := r.compliant(t, data, tstest.CATError)
		if s := r.Stats(); out.Breaks > 0 || s.IgnoredPCRs == 0 || v.Length > 4600*ms || s.LateFrames > 0 {
			t.Fatalf("it lasts %v: %+v", v.Length, s)
		}
	})
}

func TestBadFirstPCRIsIgnored(t *testing.T) {
	for _, off := range []int64{-58, 58} {
		b, s := service()
		s.PCRError = off * tstest.Second / 10
		data := air(b, 100, steady(3000))
		r := newRig(File, 2*pacer.Mbps).play(data).finish()
		if out, v := r.compliant(t, data); out.Breaks > 0 || v.Length > 4600*ms {
			t.Errorf("it lasts %v: %+v", v.Length, r.Stats())
		}
	}
}

func TestSlideShowKeepsItsLength(t *testing.T) {
	for _, seconds := range [][]int64{{20, 20, 20, 20}, {3, 45, 2, 20, 120, 7}} {
		for _, input := range []Input{File, Network} {
			b, s := service()
			s.AudioPID, b.TableEvery = 0, 1
			r, data, length := newRig(input, 300*pacer.Kbps, func(c *Config) { c.Fill = true }), [][]byte{}, time.Duration(0)
			for _, step := range append(seconds, 0) {
				data = append(data, b.Frame(nil, 9000))
				if r.put(data[len(data)-1]); input == Network {
					r.wait(time.Duration(step) * time.Second)
				}
				s.Clock += step*tstest.Second - tstest.Second/25
				length += time.Duration(step) * time.Second
			}
			out, v := r.finish().compliant(t, data, tstest.PTSError, tstest.PIDError)
			if out.Breaks > 0 || (v.Length-length).Abs() > time.Second {
				t.Errorf("%v from input %v lasts %v: %+v", seconds, input, v.Length, r.Stats())
			}
		}
	}
}

func TestWithNoOtherClockTheBytesAreTheClock(t *testing.T) {
	b := tstest.NewBroadcast()
	var data []byte
	for i := range 1662 {
		data = tstest.Nulls(b.Section(data, 0x300, tstest.Section(0x90, uint16(i), 0, make([]byte, 500))), 1)
	}
	r := newRig(File, pacer.Mbps)
	r.put(data)
	if r.finish(); !slices.Equal(placesOf(r.out, 0x300), placesOf(data, 0x300)) {
		t.Fatalf("10 s took %v", r.length())
	}
}

func TestRateAdvisedLiveWorksAndIsNearTheLeast(t *testing.T) {
	for name, size := range map[string]func(int) int{
		"steady": gop(pacer.Mbps),
		"peaks":  func(i int) int { return map[bool]int{true: 20_000, false: 2000}[i%100 >= 50 && i%100 < 70] },
	} {
		for _, video := range []byte{tstest.H264, tstest.MPEG2Video} {
			b, s := service()
			s.VideoType, s.MPEG2Buffer = video, 100_000
			data := air(b, 1500, size)
			try := func(rate pacer.Bitrate) (Stats, bool) {
				r := newRig(Network, rate)
				r.watch = func([]byte) {}
				s := r.play(data).Stats()
				return s, s.LateFrames+s.Overflows+s.Overflow == 0
			}
			for _, low := range []pacer.Bitrate{300 * pacer.Kbps, 900 * pacer.Kbps} {
				s, enough := try(low)
				_, works := try(s.RateNeeded)
				if _, lessWorks := try(s.RateNeeded * 100 / 115); enough || !works || lessWorks {
					t.Errorf("%s, type %d, at %v: %v works is %v, and 15%% less %v", name, video, low, s.RateNeeded, works, lessWorks)
				}
			}
		}
	}
}

func TestSourceRateReplacesLostPacketsWithNulls(t *testing.T) {
	b, _ := service()
	constant := newRig(File, 4*pacer.Mbps).play(air(b, 200, gop(2*pacer.Mbps))).finish()
	rapid.Check(t, func(t *rapid.T) {
		datagrams := slices.Collect(slices.Chunk(constant.out, 7*mpegts.PacketSize))
		for range rapid.IntRange(1, 3).Draw(t, "losses") {
			at := rapid.IntRange(300, len(datagrams)-500).Draw(t, "at")
			clear(datagrams[at : at+rapid.SampledFrom([]int{1, 1, 3, 40, 250}).Draw(t, "datagrams")])
		}
		r := newRig(Network, 0, func(c *Config) { c.Buffer = 1e6 })
		for _, d := range datagrams {
			r.put(d)
			r.wait(constant.timeOf(7))
		}
		out := read(t, r.finish().out)
		if a := tstest.AccuracyOf(out.Clocks[0x100], 4e6); len(r.out) != len(constant.out) || a.Error > 500 || out.Breaks > 0 || r.Err() != nil {
			t.Fatalf("%d bytes of %d; PCRs %+v: %v, %+v", len(r.out), len(constant.out), a, r.Err(), r.Stats())
		}
		for i := 1; i < len(r.times); i++ {
			if gap := r.times[i].Sub(r.times[i-1]); (gap - constant.timeOf(7)).Abs() > 20*time.Microsecond {
				t.Fatalf("gap %d is %v", i, gap)
			}
		}
	})
}

func TestSourceRateLosesNothingToAStall(t *testing.T) {
	b, _ := service()
	constant := newRig(File, 2*pacer.Mbps).play(air(b, 300, gop(pacer.Mbps))).finish()
	for _, held := range []int{3, 15, 60} {
		var frames [][]byte
		for i := range len(constant.out) / 10_000 { // 40 ms
			frames = append(frames, constant.out[i*10_000:][:10_000])
		}
		r := newRig(Network, 0, func(c *Config) { c.Buffer = 1e6 }).play(frames[:150]).stall(frames[150 : 150+held]).play(frames[150+held:]).finish()
		out, sent := read(t, r.out), slices.Concat(frames...)
		if err := out.Keeps(read(t, sent[:len(sent)/188*188])); err != nil || (out.Breaks == 1) != (held > 3) || tstest.AccuracyOf(out.Clocks[0x100], 2e6).Error > 500 {
			t.Errorf("%d held: %v, %+v: %+v", held, err, tstest.AccuracyOf(out.Clocks[0x100], 2e6), r.Stats())
		}
	}
}

func TestClockKeepsToTheStandardFromTheFirstSecond(t *testing.T) {
	hours := 8
	if testing.Short() {
		hours = 1
	}
	random := rand.New(rand.NewPCG(3, 4))
	for name, jitter := range map[string]func(n int) float64{
		"2 ms":   func(int) float64 { return 0.002 * random.Float64() },
		"60 ms":  func(int) float64 { return 0.06 * random.Float64() },
		"wander": func(n int) float64 { return 0.03 + 0.03*math.Sin(float64(n)/25/40) },
		"steps":  func(n int) float64 { return 0.06 * float64(n/25/100%2) },
	} {
		for _, ppm := range []float64{-30, 0, 30} {
			p, r := tstest.NewProgramme(256), newRig(Network, 200*pacer.Kbps)
			r.watch = func([]byte) {}
			var frame []byte
			var last Stats
			for n, start := 0, r.now; n < 25*3600*hours; n++ {
				r.until(start + pacer.Time(1e9*(float64(n)/25/(1+ppm/1e6)+jitter(n))))
				frame = p.Frame(frame[:0], 2)
				if r.put(frame); n%250 != 0 {
					continue
				}
				s := r.Stats()
				if math.Abs(s.Steering) > 30 || math.Abs(s.Steering-last.Steering)*27 > 0.075*10 || s.Seeking || s.Breaks+s.LateFrames > 0 {
					t.Fatalf("%s at %v ppm, after %d s: from %v ppm to %+v", name, ppm, n/25, last.Steering, s)
				}
				last = s
			}
		}
	}
}

// Each fault takes a few seconds of a live source.
var faults = map[string]func(t *rapid.T, r *rig, b *tstest.Broadcast){
	"stall": func(t *rapid.T, r *rig, b *tstest.Broadcast) {
		r.stall(air(b, rapid.IntRange(1, 100).Draw(t, "frames"), gop(pacer.Mbps)))
	},
	"burst": func(t *rapid.T, r *rig, b *tstest.Broadcast) {
		r.put(slices.Concat(air(b, rapid.IntRange(1, 100).Draw(t, "frames"), gop(pacer.Mbps))...))
	},
	"pause": func(t *rapid.T, r *rig, _ *tstest.Broadcast) {
		r.wait(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * ms)
	},
	"own stall": func(t *rapid.T, r *rig, b *tstest.Broadcast) {
		held := air(b, rapid.IntRange(1, 75).Draw(t, "frames"), gop(pacer.Mbps))
		r.now = r.now.Add(time.Duration(len(held)) * tstest.FrameInterval)
		r.put(slices.Concat(held...))
	},
	"loss": func(t *rapid.T, r *rig, b *tstest.Broadcast) {
		percent, random := rapid.SampledFrom([]int{2, 30, 100}).Draw(t, "percent"), rand.New(rand.NewPCG(1, 2))
		for _, frame := range air(b, rapid.IntRange(1, 75).Draw(t, "frames"), gop(pacer.Mbps)) {
			for datagram := range slices.Chunk(frame, 7*mpegts.PacketSize) {
				if random.IntN(100) >= percent {
					r.put(datagram)
				}
			}
			r.wait(tstest.FrameInterval)
		}
	},
	"bad PCR": func(t *rapid.T, _ *rig, b *tstest.Broadcast) {
		b.Services[0].PCRError = rapid.Int64Range(-20*tstest.Second, 20*tstest.Second).Draw(t, "ticks")
	},
	"jump": func(t *rapid.T, _ *rig, b *tstest.Broadcast) {
		b.Services[0].Clock += rapid.Int64Range(-20_000, 20_000).Draw(t, "ms") * tstest.Second / 1000
	},
	"restart": func(t *rapid.T, r *rig, b *tstest.Broadcast) {
		r.wait(time.Duration(rapid.IntRange(0, 2000).Draw(t, "ms")) * ms)
		*b = *tstest.NewBroadcast(tstest.NewService(uint16(rapid.IntRange(1, 2).Draw(t, "number"))))
		if rapid.Bool().Draw(t, "from another port") {
			r.Detach()
		}
	},
	"overload": func(t *rapid.T, r *rig, b *tstest.Broadcast) {
		r.play(air(b, rapid.IntRange(1, 150).Draw(t, "frames"), steady(bytesAt(rapid.SampledFrom([]pacer.Bitrate{1700e3, 5e6}).Draw(t, "rate")))))
	},
}

func TestOutputIsCleanSoonAfterAnyMixOfFaults(t *testing.T) {
	names := slices.Sorted(maps.Keys(faults))
	rapid.Check(t, func(t *rapid.T) {
		b, _ := service()
		r := newRig(Network, 1400*pacer.Kbps, func(c *Config) { c.Fill = rapid.Bool().Draw(t, "fill") })
		for range rapid.IntRange(1, 8).Draw(t, "faults") {
			r.play(air(b, rapid.IntRange(0, 60).Draw(t, "frames between"), gop(pacer.Mbps)))
			faults[rapid.SampledFrom(names).Draw(t, "fault")](t, r, b)
		}
		recovered := r.play(air(b, 15*25, gop(pacer.Mbps))).accounted(t)
		from, last := r.timeOf(len(r.out)/mpegts.PacketSize), air(b, 10*25, gop(pacer.Mbps))
		s := r.play(last).finish().accounted(t)

		out := read(t, r.out)
		if err := out.Judge(int64(r.Rate)).Only(func(f tstest.Fault) bool { return f.At > from }).Err(); err != nil {
			t.Fatalf("after %v: %v\n%+v", from, err, s)
		}
		harm := func(s Stats) [6]uint64 {
			return [6]uint64{s.Overflow, s.Discarded, s.Incomplete, s.LateFrames, s.Overflows, s.Breaks}
		}
		if harm(s) != harm(recovered) || s.MisfitWarning() != "" {
			t.Fatalf("from %+v\nto %+v", recovered, s)
		}
		for pid, payload := range read(t, slices.Concat(last...)).Payloads {
			if pid > 0 && pid < 0x1000 && !bytes.HasSuffix(out.Payloads[pid], payload) {
				t.Fatalf("PID %d has lost some of the last ten seconds", pid)
			}
		}
	})
}
