package cbr

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/mpegts"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// anyClip draws a few seconds from an encoder that knows nothing of any other.
func anyClip(t *rapid.T) [][]byte {
	s := tstest.NewService(uint16(rapid.IntRange(1, 2).Draw(t, "number")))
	s.PMTPID = rapid.SampledFrom([]uint16{0x1000, 0x1001}).Draw(t, "PMT")
	s.VideoType = rapid.SampledFrom([]byte{tstest.H264, tstest.MPEG2Video}).Draw(t, "video")
	s.Clock = rapid.SampledFrom([]int64{0, 5000, 50_000}).Draw(t, "clock") * tstest.Second
	s.Margin = rapid.SampledFrom([]int64{400, 700}).Draw(t, "margin") * tstest.Second / 1000
	s.AudioFrames = rapid.IntRange(1, 10).Draw(t, "audio frames")
	if rapid.Bool().Draw(t, "PIDs swapped") {
		s.VideoPID, s.AudioPID = s.AudioPID, s.VideoPID
	}
	return air(tstest.NewBroadcast(s), rapid.IntRange(30, 70).Draw(t, "frames"), gop(pacer.Mbps))
}

func TestJoinsAreClean(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		input, announced := Input(rapid.IntRange(0, 2).Draw(t, "input")), rapid.Bool().Draw(t, "announced")
		r := newRig(input, rapid.SampledFrom([]pacer.Bitrate{1400e3, 8e6}).Draw(t, "rate"), func(c *Config) { c.Fill = true })
		var all [][]byte
		for range 3 {
			clip := anyClip(t)
			all = append(all, clip...)
			if r.play(clip); input != File {
				r.wait(rapid.SampledFrom([]time.Duration{0, 150 * ms, 2 * time.Second}).Draw(t, "silence"))
			}
			if announced {
				r.Seam()
			}
		}
		// A stream has no time stamps while its encoder restarts.
		out := read(t, r.finish().out)
		r.judged(t, out, tstest.PTSError)
		if s := r.Stats(); out.Breaks != 2 || s.LateFrames+s.Overflows+s.Incomplete > 0 || s.MisfitWarning() != "" {
			t.Fatalf("%d discontinuities: %+v", out.Breaks, s)
		}
		if err := out.Keeps(read(t, slices.Concat(all...))); err != nil {
			t.Fatal(err)
		}
	})
}

func TestEachSideOfAJoinKeepsItsOwnDecoderLimits(t *testing.T) {
	b, s := service()
	s.VideoType = tstest.MPEG2Video // which may have 15 Mb/s, and the H.264 after it only 12
	r := newRig(File, 20*pacer.Mbps).play(air(b, 100, steady(bytesAt(14*pacer.Mbps))))
	b, _ = service()
	r.play(air(b, 50, gop(pacer.Mbps))).finish()
	r.judged(t, read(t, r.out), tstest.PTSError)
}

func TestRadioAfterTelevisionIsOneJoin(t *testing.T) {
	b, _ := service()
	data := air(b, 50, gop(pacer.Mbps))
	b, s := service()
	s.VideoPID, s.AudioPID, s.AudioFrames = 0, s.VideoPID, 15
	r := newRig(File, 2*pacer.Mbps).play(data).play(air(b, 100, steady(0))).finish()
	if out := read(t, r.out); out.Breaks != 1 {
		t.Fatalf("%d discontinuities", out.Breaks)
	}
}

func TestFrameThatASilenceCutsWaitsForItsRestOrIsLeftOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, s := service()
		s.AudioPID = 0
		first, frame := air(b, 61, steady(3000)), b.Frame(nil, 3000)
		cut := rapid.IntRange(1, 15).Draw(t, "packets before the silence") * mpegts.PacketSize
		r := newRig(Input(rapid.IntRange(0, 1).Draw(t, "input")), 2*pacer.Mbps, func(c *Config) { c.Fill = rapid.Bool().Draw(t, "fill") }).play(first)
		r.put(frame[:cut])
		silence := rapid.IntRange(10, 100).Draw(t, "frames of silence")
		r.wait(time.Duration(silence) * tstest.FrameInterval)
		var rest [][]byte
		lost := uint64(cut / mpegts.PacketSize)
		switch rapid.SampledFrom([]string{"the rest", "a restart", "nothing"}).Draw(t, "what follows") {
		case "the rest":
			rest, lost = air(b, silence+50, steady(3000)), 0
			r.put(slices.Concat(frame[cut:], slices.Concat(rest[:silence]...)))
			r.play(rest[silence:])
		case "a restart":
			b, s = service()
			s.AudioPID, s.Clock = 0, 0
			rest = air(b, 50, steady(3100))
			r.play(rest)
		}
		r.judged(t, read(t, r.finish().out), tstest.PTSError)
		if s := r.Stats(); s.Incomplete != lost || s.Queued+s.LateFrames > 0 || !wholeUnits(r.out, slices.Concat(slices.Concat(first...), frame, slices.Concat(rest...)), 0x100) {
			t.Fatalf("want %d packets left out, and only whole frames: %+v", lost, s)
		}
	})
}

func TestLoopPlaysOnWithoutAGap(t *testing.T) {
	b, s := service()
	s.AudioFrames = 5
	clip := air(b, 75, gop(pacer.Mbps))
	r := newRig(File, 4*pacer.Mbps)
	for range 10 {
		r.play(clip).Seam()
	}
	out, v := r.finish().compliant(t, slices.Repeat(clip, 10))
	if out.Breaks != 9 || (v.Length-30500*ms).Abs() > 100*ms {
		t.Fatalf("%d discontinuities in %v", out.Breaks, v.Length)
	}
}

// wholeUnits reports whether each of a PID's PES packets in out is one of those in source.
func wholeUnits(out, source []byte, pid mpegts.PID) bool {
	units := func(stream []byte) (all []string) {
		for _, place := range placesOf(stream, pid) {
			p := (*mpegts.Packet)(stream[place*mpegts.PacketSize:])
			if p.PayloadUnitStart() || all == nil {
				all = append(all, "")
			}
			all[len(all)-1] += string(p.Payload())
		}
		return all
	}
	whole := units(source)
	return !slices.ContainsFunc(units(out), func(u string) bool { return !slices.Contains(whole, u) })
}

func TestFrameThatAJoinCutsIsNotPassedOn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, _ := service()
		first := slices.Concat(air(b, 60, steady(3000))...)
		b, s := service()
		s.Clock = 5 * tstest.Second
		second := slices.Concat(air(b, 60, steady(3100))...)
		end := len(first) - rapid.IntRange(0, 100).Draw(t, "cut from the first")*mpegts.PacketSize - 50
		start := rapid.IntRange(0, 100).Draw(t, "cut from the second") * mpegts.PacketSize
		r := newRig(File, 2*pacer.Mbps)
		r.put(first[:end])
		r.Seam()
		r.put(second[start:])
		r.judged(t, read(t, r.finish().out), tstest.PTSError)
		for _, pid := range []mpegts.PID{0x100, 0x101} {
			if !wholeUnits(r.out, slices.Concat(first, second), pid) {
				t.Fatalf("PID %d has a part of a frame", pid)
			}
		}
		if s := r.Stats(); s.Incomplete > 4*17 {
			t.Fatalf("%+v", s)
		}
	})
}

func TestGapInARecordingLosesNothingMore(t *testing.T) {
	b, _ := service()
	whole := slices.Concat(air(b, 200, steady(3000))...)
	data := slices.Concat(whole[:1003*mpegts.PacketSize], whole[2011*mpegts.PacketSize:])
	r := newRig(File, 2*pacer.Mbps)
	r.put(data)
	if out, _ := r.finish().clean(t, data); out.Breaks != 1 || out.ContinuityErrors == 0 {
		t.Fatalf("%d discontinuities and %d continuity errors", out.Breaks, out.ContinuityErrors)
	}
}

func TestReplacedInputJoinsCleanlyAndSoon(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, to := Input(rapid.IntRange(0, 2).Draw(t, "from")), Input(rapid.IntRange(0, 2).Draw(t, "to"))
		b, _ := service()
		first := air(b, 400, gop(pacer.Mbps))
		r := newRig(from, 2*pacer.Mbps).play(first)
		r.put(b.Frame(nil, 3000)[:rapid.IntRange(0, 15).Draw(t, "packets of the last frame")*mpegts.PacketSize])
		before, c := len(r.out), r.Config
		c.Input = to
		r.Replace()
		r.Reconfigure(c)
		b = tstest.NewBroadcast(tstest.NewService(2))
		second := air(b, 100, gop(pacer.Mbps))
		out := read(t, r.play(second).finish().out)
		if r.judged(t, out, tstest.PTSError); out.Breaks != 1 || !wholeUnits(r.out, slices.Concat(first...), 0x100) {
			t.Fatalf("%d discontinuities, or a frame is cut: %+v", out.Breaks, r.Stats())
		}
		if wait := r.timeOf(placesOf(r.out[before:], 0x200)[0]); wait > 2*time.Second || !bytes.Equal(out.Payloads[0x200], read(t, slices.Concat(second...)).Payloads[0x200]) {
			t.Fatalf("the new input went on air after %v, or not whole", wait)
		}
	})
}

func TestWhatWasReadAheadOfAReplacedFileDoesNotHastenItsEnd(t *testing.T) {
	b, s := service()
	s.VideoType, s.MPEG2Buffer = tstest.MPEG2Video, 60_000
	r := newRig(File, 3*pacer.Mbps).play(air(b, 400, gop(pacer.Mbps)))
	r.Replace()
	b, _ = service()
	r.judged(t, read(t, r.play(air(b, 100, gop(pacer.Mbps))).finish().out), tstest.PTSError)
}

func TestAnyOtherChangeOfSettingsLosesNothing(t *testing.T) {
	eachInput(t, func(t *testing.T, input Input) {
		b, _ := service()
		data := slices.Concat(air(b, 500, gop(pacer.Mbps))...)
		r := newRig(input, 2*pacer.Mbps)
		for i, part := range slices.Collect(slices.Chunk(data, len(data)/500+1)) { // which cuts packets
			if c := r.Config; i%100 == 99 {
				c.Latency, c.Packets = []time.Duration{time.Second, 100 * ms}[i/100%2], 1+i%7
				r.Reconfigure(c)
			}
			r.play([][]byte{part})
		}
		r.finish().compliant(t, [][]byte{data}, tstest.PTSError)
	})
}
