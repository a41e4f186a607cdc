package cbr

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/mpegts"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

func TestLumpySourceFitsTheDecoderAtAnyRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, s := service()
		s.AudioFrames, b.TableEvery = rapid.IntRange(1, 15).Draw(t, "audio frames"), rapid.SampledFrom([]int{3, 12, 1000}).Draw(t, "tables")
		s.VideoType = rapid.SampledFrom([]byte{tstest.H264, tstest.MPEG2Video}).Draw(t, "video")
		s.Clock = rapid.SampledFrom([]int64{0, tstest.Wrap - 2*tstest.Second}).Draw(t, "clock")
		input, rate := Input(rapid.IntRange(0, 2).Draw(t, "input")), rapid.SampledFrom([]pacer.Bitrate{1150e3, 1500e3, 5e6, 19_392_658}).Draw(t, "rate")
		data := air(b, 80, gop(pacer.Mbps))
		_, v := newRig(input, rate).play(data).finish().compliant(t, data)
		source := read(t, slices.Concat(data...)).Judge(0)
		if lost := source.Margins[s.VideoPID] - v.Margins[s.VideoPID]; input == File && lost > 5*ms {
			t.Fatalf("the video has lost %v of its margin", lost)
		}
		if source.Count(tstest.BufferOverflow) == 0 {
			t.Fatalf("the source was compliant already")
		}
	})
}

func TestRadioServiceFitsTheDecoder(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		for _, rate := range []pacer.Bitrate{220 * pacer.Kbps, 38 * pacer.Mbps} {
			b, s := service()
			s.VideoPID, s.AudioFrames, b.TableEvery = 0, 14, 10
			data := air(b, 150, steady(0))
			newRig(input, rate).play(data).finish().compliant(t, data)
		}
	})
}

func TestCompliantSourceHardlyMoves(t *testing.T) {
	b, _ := service()
	first := newRig(File, 2*pacer.Mbps).play(air(b, 100, gop(pacer.Mbps))).finish()
	second := newRig(File, 6*pacer.Mbps).play([][]byte{first.out}).finish()
	second.compliant(t, [][]byte{first.out})
	for _, pid := range []mpegts.PID{0x100, 0x101} {
		before, after := placesOf(first.out, pid), placesOf(second.out, pid)
		for i := range before {
			if moved := second.timeOf(after[i]) - first.timeOf(before[i]); moved.Abs() > 5*ms {
				t.Fatalf("packet %d of PID %d has moved by %v", i, pid, moved)
			}
		}
	}
}

func TestFrameThatIsLateInTheSourceIsBroughtForward(t *testing.T) {
	for _, c := range []struct {
		input  Input
		late   time.Duration
		mended bool
	}{{File, 250 * ms, true}, {File, 3 * time.Second, true}, {Network, 20 * ms, true}, {Network, time.Second, false}} {
		b, s := service()
		s.Margin, s.AudioFrames = -int64(mpegts.TicksIn(c.late)), 2
		data := air(b, 400, gop(pacer.Mbps))
		r := newRig(c.input, 4*pacer.Mbps).play(data).finish()
		if c.mended {
			r.compliant(t, data)
		} else if r.compliant(t, data, tstest.LateFrame); r.Stats().LateFrames+r.Stats().Overflows > 0 {
			t.Errorf("%+v: the source's fault is taken for ours: %+v", c, r.Stats())
		}
	}
}

func TestRateAtWhichTheBuffersCannotHoldIsTooLow(t *testing.T) {
	b, s := service()
	s.VideoType, s.Margin, s.MPEG2Buffer = tstest.MPEG2Video, tstest.Second/2, 40_000
	data := air(b, 200, func(i int) int { return map[bool]int{true: 15_000, false: 3000}[i >= 100 && i < 120] })
	low := newRig(File, 1800*pacer.Kbps).play(data).finish()
	// It overflows the buffer so as not to be late, and so the peak's last frame at most is.
	if _, v := low.compliant(t, data, tstest.BufferOverflow, tstest.LateFrame); v.Count(tstest.BufferOverflow) == 0 || v.Count(tstest.LateFrame) > 1 || low.Stats().Overflows == 0 {
		t.Fatalf("%+v", low.Stats())
	}
	newRig(File, low.Stats().RateNeeded).play(data).finish().compliant(t, data)
	software := newRig(File, low.Rate, func(c *Config) { c.Software = true }).play(data).finish()
	if software.compliant(t, data, tstest.BufferOverflow, tstest.TransportOverflow, tstest.LongWait); software.Stats().Overflows+software.Stats().LateFrames > 0 {
		t.Fatalf("%+v", software.Stats())
	}
}

func TestSourceThatNoRateCanFitPlaysWithAWarning(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		b, s := service()
		s.VideoType, s.MPEG2Buffer = tstest.MPEG2Video, 6144
		data := air(b, 100, gop(pacer.Mbps))
		r := newRig(input, 1500*pacer.Kbps).play(data).finish()
		_, v := r.compliant(t, data, tstest.BufferOverflow)
		stats := r.Stats()
		if warning := stats.MisfitWarning(); !strings.Contains(warning, "PID 256") || !strings.Contains(warning, "-bufsize") || stats.Overflows+stats.LateFrames > 0 {
			t.Fatalf("%q: %+v", warning, stats)
		}
		if v.Fullest[s.VideoPID]*6144 > 229_376 || v.Fullest[s.AudioPID] > 1 {
			t.Fatalf("%v", v.Fullest)
		}
	})
}

func TestTeletextAndSubtitlesFitTheirBuffers(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		b, s := service()
		s.Extra = []tstest.Listing{{Type: tstest.PrivateData, PID: 0x110, Descriptors: []byte{0x56, 0}}, {Type: tstest.PrivateData, PID: 0x111, Descriptors: []byte{0x59, 0}}}
		var data [][]byte
		for i := range 100 {
			frame := b.PES(b.Frame(nil, 4000), 0x110, tstest.PES(0xbd, s.Clock+s.Margin, make([]byte, 4*184-14)))
			if i%30 == 10 {
				frame = b.PES(frame, 0x111, tstest.PES(0xbd, s.Clock+s.Margin, make([]byte, 9000)))
			}
			data = append(data, frame)
		}
		_, v := newRig(input, 20*pacer.Mbps).play(data).finish().compliant(t, data)
		if source := read(t, slices.Concat(data...)).Judge(0).Counts(); source[tstest.Fault{Check: tstest.LongWait, PID: 0x110}] == 0 || v.Fullest[0x111] == 0 {
			t.Fatalf("they were not judged: %v", source)
		}
	})
}

func TestSplicePointsKeepTheirSourceTimeThroughAPeak(t *testing.T) {
	b, s := service()
	s.Extra = []tstest.Listing{{Type: tstest.SCTE35, PID: 0x120}}
	var data [][]byte
	for i := range 150 {
		size := map[bool]int{true: 30_000, false: 2000}[i >= 70 && i < 78]
		data = append(data, b.Frame(b.Section(nil, 0x120, tstest.Section(0xfc, uint16(i), 0, nil)), size))
	}
	r := newRig(File, 1500*pacer.Kbps).play(data).finish()
	r.compliant(t, data)
	places := placesOf(r.out, 0x120)
	for i := 2; i < len(places); i++ {
		if off := r.timeOf(places[i]-places[1]) - time.Duration(i-1)*tstest.FrameInterval; off.Abs() > 15*ms {
			t.Fatalf("section %d is %v off", i, off)
		}
	}
}

func TestScrambledPacketsNeverPassAnECM(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		b, s := service()
		s.Scrambled, s.Descriptors = true, []byte{0x09, 4, 0x06, 0x00, 0xe1, 0x30}
		var data [][]byte
		for i := range 150 {
			frame := b.Frame(nil, gop(pacer.Mbps)(i))
			if i%3 == 0 {
				frame = b.Section(frame, 0x130, tstest.Section(0x80+byte(i/50%2), uint16(i), 0, nil))
			}
			data = append(data, frame)
		}
		r := newRig(input, 1300*pacer.Kbps).play(data).finish()
		r.compliant(t, data, tstest.CATError)
		// between counts a PID's packets before each ECM.
		between := func(stream []byte, pid mpegts.PID) (counts []int) {
			places := placesOf(stream, pid)
			for _, ecm := range placesOf(stream, 0x130) {
				n, _ := slices.BinarySearch(places, ecm)
				counts = append(counts, n)
			}
			return counts
		}
		for _, pid := range []mpegts.PID{0x100, 0x101} {
			if got, want := between(r.out, pid), between(slices.Concat(data...), pid); !slices.Equal(got, want) || r.Stats().LateFrames > 0 {
				t.Errorf("PID %d has %v before each ECM, want %v; %+v", pid, got, want, r.Stats())
			}
		}
	})
}

func TestChangeOfPMTWaitsOnlyForWhatItChanges(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		b, s := service()
		data := air(b, 200, func(i int) int {
			if i == 99 { // just before a PMT, and under the same version
				s.AudioPID = 0x140
				s.Descriptors = bytes.Repeat([]byte{0x80, 2, 0, 0}, 100) // which makes it three packets long
				b.TableEvery = 11
			}
			return gop(pacer.Mbps)(i)
		})
		_, v := newRig(input, 1500*pacer.Kbps).play(data).finish().compliant(t, data)
		if v.Margins[s.VideoPID] < 600*ms {
			t.Errorf("the video was held up: %v", v.Margins)
		}
	})
}

func TestTablesGoOnWhileTheCarrierIsHeld(t *testing.T) {
	b, _ := service()
	data := air(b, 50, gop(pacer.Mbps))
	r := newRig(Network, 1500*pacer.Kbps, func(c *Config) { c.Fill = true }).play(data)
	r.wait(20 * time.Second)
	if _, v := r.finish().compliant(t, data, tstest.PIDError); v.Length < 21*time.Second {
		t.Fatalf("it stopped after %v", v.Length)
	}
}

func TestDuplicatePacketStillFollowsItsOriginal(t *testing.T) {
	b, _ := service()
	data := air(b, 100, gop(pacer.Mbps))
	for i, frame := range data {
		data[i] = append(frame, frame[len(frame)-mpegts.PacketSize:]...)
	}
	r := newRig(File, 1500*pacer.Kbps).play(data).finish()
	r.compliant(t, data)
}

func TestOneProgrammesTroubleLeavesTheOtherAlone(t *testing.T) {
	for name, trouble := range map[string]func(i int, s *tstest.Service, frame []byte) (size int, sent []byte){
		"jump": func(i int, s *tstest.Service, frame []byte) (int, []byte) {
			if i == 150 {
				s.Clock += 3 * tstest.Second
			}
			return 2000, frame
		},
		"jump back": func(i int, s *tstest.Service, frame []byte) (int, []byte) {
			if i == 150 {
				s.Clock -= 500 * tstest.Second
			}
			return 2000, frame
		},
		"loss": func(i int, s *tstest.Service, frame []byte) (int, []byte) {
			if i < 100 || i > 200 {
				return 2000, frame
			}
			packets := slices.DeleteFunc(slices.Collect(slices.Chunk(frame, mpegts.PacketSize)), func(p []byte) bool { return uint16((*mpegts.Packet)(p).PID())&^1 == s.VideoPID })
			return 2000, slices.Concat(packets...)
		},
		"overload": func(i int, _ *tstest.Service, frame []byte) (int, []byte) {
			return map[bool]int{true: 15_000, false: 2000}[i > 150 && i < 250], frame
		},
	} {
		for troubled := range 2 {
			t.Run(name, func(t *testing.T) {
				eachInput(t, func(t *testing.T, input Input) {
					b := tstest.NewBroadcast(tstest.NewService(1), tstest.NewService(2))
					bad, good := b.Services[troubled], b.Services[1-troubled]
					data, sizes := [][]byte{}, []int{2000, 2000}
					for i := range 400 {
						sizes[1-troubled] = gop(1500 * pacer.Kbps)(i)
						size, frame := trouble(i, bad, b.Frame(nil, sizes...))
						data, sizes[troubled] = append(data, frame), size
					}
					r := newRig(input, 3*pacer.Mbps).play(data).finish()
					out := read(t, r.out)
					v := out.Judge(int64(r.Rate))
					isJump := strings.HasPrefix(name, "jump")
					if err := v.Only(func(f tstest.Fault) bool { return isJump || f.PID&^1 != bad.VideoPID }).Err(); err != nil {
						t.Fatalf("%v\n%+v", err, r.Stats())
					}
					flagged := slices.ContainsFunc(out.Clocks[good.VideoPID], func(p tstest.PCR) bool { return p.Breaks })
					if flagged || (out.Breaks == 1) != isJump || len(out.Payloads[good.VideoPID]) != len(read(t, slices.Concat(data...)).Payloads[good.VideoPID]) {
						t.Fatalf("%d discontinuities: %+v", out.Breaks, r.Stats())
					}
				})
			})
		}
	}
}
