package cbr

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"evenflow/internal/tstest"
	"evenflow/pacer"
)

func TestThreeDaysOnADriftingClock(t *testing.T) {
	for _, c := range []struct {
		input Input
		ppm   float64
		hours int
	}{{Network, 100, 72}, {Network, -100, 72}, {Pipe, 100, 72}, {Pipe, -100, 72}, {Network, 200, 2}, {Pipe, -200, 2}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			if testing.Short() {
				c.hours = 2
			}
			random := rand.New(rand.NewPCG(1, uint64(c.input)))
			p := tstest.NewProgramme(256)
			p.Clock = tstest.Wrap - 600*tstest.Second // so that it wraps three times
			r := newRig(c.input, 200*pacer.Kbps)
			r.watch = func([]byte) {}
			start, interval := r.now, float64(tstest.FrameInterval)/(1+c.ppm/1e6)

			var frame []byte
			var last, minuteAgo Stats
			var delays []time.Duration // the mean of each hour
			for hour := range c.hours {
				var sum time.Duration
				for second := range 3600 {
					for i := range 25 {
						n := (hour*3600+second)*25 + i
						r.until(start + pacer.Time(float64(n)*interval) + pacer.Time(random.Int64N(int64(60*ms))))
						frame = p.Frame(frame[:0], 1+n%3)
						r.put(frame)
					}
					s := r.Stats()
					// The frequency moves once a second or so, and two moves may fall in one of ours.
					if math.Abs(s.Steering) > 300 || math.Abs(s.Steering-last.Steering) > 2*5.3 {
						t.Fatalf("at %d h %d s, steering went from %v to %v", hour, second, last.Steering, s.Steering)
					}
					if second%60 == 0 {
						if hour > 0 && minuteAgo.Locked && (!s.Locked || math.Abs(s.Steering-minuteAgo.Steering) > 10.0*62/3600) {
							t.Fatalf("at %d h %d s, a locked clock went from %+v to %+v", hour, second, minuteAgo, s)
						}
						minuteAgo = s
					}
					sum, last = sum+s.Delay, s
				}
				delays = append(delays, sum/3600)
				if hour > 0 && (!last.Locked || math.Abs(last.ClockOffset-c.ppm) > 1) {
					t.Fatalf("after %d h: %+v", hour+1, last)
				}
			}
			if last.Overflow+last.Discarded+last.LateFrames+last.Breaks+last.Slips > 0 || last.LeastMargin < last.SourceMargin || last.LeastMargin < 440*ms {
				t.Errorf("%+v", last)
			}
			// In the first hour the clock keeps to the standard, until it is sure that what it sees is not jitter.
			if trend := slices.Max(delays[1:]) - slices.Min(delays[1:]); trend > 3*ms || (delays[0]-delays[1]).Abs() > 50*ms {
				t.Errorf("the hourly delay varies by %v: %v", trend, delays)
			}
		})
	}
}

func TestPipeThatKeepsAheadIsNotSteered(t *testing.T) {
	r := newRig(Pipe, pacer.Mbps)
	r.watch = func([]byte) {}
	r.put(slices.Concat(frames(tstest.NewProgramme(256), 25*120, steady(10))...))
	if s := r.Stats(); s.Live || s.Steering != 0 || s.HasClockOffset {
		t.Fatalf("%+v", s)
	}
}

func TestIdleInputStopsOrFillsAndResumes(t *testing.T) {
	for _, input := range []Input{Network, Pipe} {
		for _, fill := range []bool{false, true} {
			p := tstest.NewProgramme(256)
			before, after := frames(p, 50, steady(10)), frames(p, 50, steady(10))
			r := newRig(input, pacer.Mbps, func(c *Config) { c.Fill = fill }).play(before)
			stopped := r.now
			r.wait(5 * time.Second)
			if ran := r.times[len(r.times)-1].Sub(stopped); fill != (ran > 4900*ms) || !fill && (ran-time.Second).Abs() > 60*ms {
				t.Errorf("input %v, fill %v: it went on for %v", input, fill, ran)
			}
			out, _ := r.play(after).finish().clean(t, slices.Concat(append(before, after...)...))
			if s := r.Stats(); out.Breaks != 1 || s.LateFrames > 0 || s.MaxDelay > latency+50*ms {
				t.Errorf("input %v, fill %v: %+v", input, fill, s)
			}
		}
	}
}

func TestCutGivesUpTheReadAhead(t *testing.T) {
	r := newRig(File, pacer.Mbps).play(frames(tstest.NewProgramme(256), 500, steady(10)))
	cut := r.now
	r.Cut()
	if s := r.finish().accounted(t); r.now.Sub(cut) > 1400*ms || s.Discarded == 0 {
		t.Fatalf("it went on for %v: %+v", r.now.Sub(cut), s)
	}
}

func FuzzShaperNeverHangsOrLosesCount(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 200, 17, 90, 4, 4, 4, 250, 131}, uint8(0))
	f.Add([]byte("\x10\x10\x21\x32\x43\x54\x65\x76\x87\x98\xa9\xba\xcb\xdc\xed\xfe\x00\x00\x00"), uint8(7))
	// Each byte of the script makes a frame, and does something odd to it.
	f.Fuzz(func(t *testing.T, script []byte, kind uint8) {
		rate := 200 * pacer.Kbps
		if kind&8 != 0 {
			rate = 0
		}
		r := newRig(Input(kind%3), rate, func(c *Config) { c.Fill = kind&4 != 0 })
		r.watch = func([]byte) {}
		programmes := []*tstest.Programme{tstest.NewProgramme(256), tstest.NewProgramme(512)}
		p := programmes[0]
		for _, b := range script[:min(len(script), 300)] {
			amount := int64(b >> 4)
			frame := p.Frame(nil, 1+int(amount))
			switch b & 15 {
			case 1:
				p.Clock += amount * tstest.Second
			case 2:
				p.Clock -= amount * tstest.Second / 8
			case 3:
				p.Margin = amount * tstest.Second
			case 4:
				p.PCREvery = int(amount)
			case 5:
				p = programmes[amount%2]
			case 6:
				p.PCRPID = uint16(amount)
			case 7:
				frame[amount] ^= b
			case 8:
				frame = frame[amount*9:]
			case 9:
				r.wait(time.Duration(amount) * 200 * ms)
			case 10:
				r.now = r.now.Add(time.Duration(amount) * 100 * ms)
			case 11:
				r.Detach()
			case 12:
				r.Seam()
			case 13:
				frame = slices.Repeat(frame, 20)
			}
			r.play([][]byte{frame})
		}
		began := r.now
		if s := r.finish().accounted(t); r.Err() == nil && s.Queued > 0 || r.now.Sub(began) > time.Hour {
			t.Fatalf("it ended after %v: %+v", r.now.Sub(began), s)
		}
	})
}
