package cbr

import (
	"slices"
	"testing"
	"time"

	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// Each case meddles with a ten-second programme halfway through.
func TestDiscontinuityIsFlaggedExactlyWhereTheTimeBaseBreaks(t *testing.T) {
	const half, second = 150, tstest.Second
	for _, c := range []struct {
		name     string
		pcrEvery int
		meddle   func(p *tstest.Programme)
		breaks   bool
	}{
		{"nothing", 2, func(*tstest.Programme) {}, false},
		{"PCRs 3 s apart", 75, func(*tstest.Programme) {}, false},
		{"PCRs turn sparse", 2, func(p *tstest.Programme) { p.PCREvery = 50 }, false},
		{"PCRs 120 ms apart", 3, func(*tstest.Programme) {}, false},
		{"a single PCR", 1000, func(*tstest.Programme) {}, false},
		{"no PCR", 0, func(*tstest.Programme) {}, false},
		{"the PCR changes PID", 2, func(p *tstest.Programme) { p.PCRPID = 300 }, false},
		{"back", 2, func(p *tstest.Programme) { p.Clock -= 3 * second }, true},
		{"forward with the DTS", 2, func(p *tstest.Programme) { p.Clock += 2 * second }, true},
		{"forward with the DTS, sparse", 75, func(p *tstest.Programme) { p.Clock += 20 * second }, true},
		{"forward over 10 s", 2, func(p *tstest.Programme) { p.Clock += 60 * second }, true},
		{"flagged", 2, func(p *tstest.Programme) { p.Clock, p.Flag = p.Clock+second/50, true }, true},
		{"another PID and time base", 2, func(p *tstest.Programme) { p.PID, p.Clock = 300, 5 }, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachInput(t, func(t *testing.T, input Input) {
				p := tstest.NewProgramme(256)
				p.PCREvery = c.pcrEvery
				var clockAtHalf int64
				data := frames(p, 2*half, func(i int) int {
					if i == half {
						c.meddle(p)
						clockAtHalf = p.Clock
					}
					return 10
				})
				r := newRig(input, pacer.Mbps).play(data).finish()
				out, _ := r.clean(t, slices.Concat(data...))

				var flagged []tstest.PCR
				for _, pcrs := range out.Clocks {
					flagged = append(flagged, slices.DeleteFunc(slices.Clone(pcrs), func(p tstest.PCR) bool { return !p.Breaks })...)
				}
				if c.breaks != (len(flagged) == 1) || len(flagged) > 1 ||
					c.breaks && Ticks(flagged[0].Value).Since(Ticks(clockAtHalf)).Abs() > 40*millisecond {
					t.Errorf("flagged %+v; the time base starts at %d", flagged, clockAtHalf)
				}
				if s := r.Stats(); (r.length()-12*time.Second).Abs() > 150*ms || s.LateFrames+s.IgnoredPCRs > 0 {
					t.Errorf("12 s of source took %v: %+v", r.length(), s)
				}
				for i, margin := range out.Margins() {
					if margin < 400*ms || margin > 600*ms {
						t.Fatalf("frame %d has a margin of %v", i, margin)
					}
				}
			})
		})
	}
}

func TestForwardStepIsNoBreakWhileOneStreamGoesOn(t *testing.T) {
	video, audio := tstest.NewProgramme(256), tstest.NewProgramme(257)
	audio.PCREvery = 0
	var data []byte
	for i := range 200 {
		if i < 100 || i >= 150 {
			data = video.Frame(data, 5)
		} else {
			video.Frame(nil, 0) // a still picture, and with it no PCR
		}
		data = audio.Frame(data, 1)
	}
	r := newRig(File, pacer.Mbps)
	r.put(data)
	if out, _ := r.finish().clean(t, data); out.Breaks > 0 || r.length() < 7900*ms {
		t.Fatalf("%d breaks in %v", out.Breaks, r.length())
	}
}

func TestLossOnTheNetworkIsNoBreak(t *testing.T) {
	data := frames(tstest.NewProgramme(256), 200, steady(10))
	clear(data[100:115])
	if s := newRig(Network, pacer.Mbps).play(data).finish().accounted(t); s.Breaks+s.LateFrames > 0 {
		t.Fatalf("%+v", s)
	}
}

func TestLoopBreaksTheClockButNotTheCounters(t *testing.T) {
	video, audio := tstest.NewProgramme(256), tstest.NewProgramme(257)
	audio.PCREvery = 0
	var data []byte
	for range 51 {
		data = audio.Frame(video.Frame(data, 5), 1)
	}
	r := newRig(File, pacer.Mbps)
	for range 10 {
		r.put(data)
		r.Seam()
	}
	out, _ := r.finish().clean(t, slices.Repeat(data, 10))
	if out.Breaks != 9 || out.ContinuityErrors > 0 || (r.length()-10*51*tstest.FrameInterval).Abs() > 50*ms {
		t.Fatalf("%d breaks and %d continuity errors in %v", out.Breaks, out.ContinuityErrors, r.length())
	}
}
