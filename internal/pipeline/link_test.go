package pipeline_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"evenflow/internal/settings"
	"evenflow/internal/stats"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// ipAndUDP is what the link counts on top of each datagram.
const ipAndUDP = 28

// onWire returns the rate that a receiver got between two times, with headers.
func (r *receiver) onWire(from, to pacer.Time) float64 {
	var bytes int
	for _, d := range r.out {
		if d.Left >= from && d.Left < to {
			bytes += len(d.Payload()) + ipAndUDP
		}
	}
	return float64(bytes) * 8 / to.Sub(from).Seconds()
}

func within(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if math.Abs(got-want) > want*share {
		t.Errorf("%s is %.0f, want %.0f", what, got, want)
	}
}

// offer sends a frame's share of a rate, in datagrams of one size.
func (n *network) offer(rate pacer.Bitrate, size int) {
	for range int(rate.Rate().SizeIn(tstest.FrameInterval)) / size {
		n.send(1, make([]byte, size))
	}
}

func packetsAt(rate settings.Rate, priority settings.Priority) func(*settings.Config) {
	return func(c *settings.Config) { c.Rate, c.Mode, c.Priority = rate, stats.Packets, priority }
}

func TestLinkIsFullAndSharedByPriorityAndThenEqually(t *testing.T) {
	for name, late := range map[string]time.Duration{"punctual": 1, "waking late": 60 * time.Microsecond} {
		h, random := newHost(t), rand.New(rand.NewPCG(1, 2))
		h.Late = func() time.Duration { return time.Duration(random.Int64N(int64(late))) }
		h.setLink(20 * pacer.Mbps)
		streams := []*wire{h.start(packetsAt(10e6, settings.HighPriority)), h.start(packetsAt(10e6, settings.NormalPriority)), h.start(packetsAt(10e6, settings.NormalPriority))}
		from := h.Now().Add(time.Second)
		for range 125 {
			for i, size := range []int{1316, 1316, 400} {
				streams[i].offer(12*pacer.Mbps, size)
			}
			h.Run(tstest.FrameInterval)
		}
		high, large, small := streams[0].onWire(from, h.Now()), streams[1].onWire(from, h.Now()), streams[2].onWire(from, h.Now())
		within(t, name+": the link's rate", high+large+small, 20e6, 0.001)
		within(t, name+": the high stream's rate", high*1316/1344, 10e6, 0.001)
		within(t, name+": the rate of one equal", large, small, 0.005)
	}
}

// constant is a transport stream with its encoder.
type constant struct {
	*wire
	encoder *tstest.Programme
}

func (h *host) startConstant(rate settings.Rate, mode stats.Mode) constant {
	return constant{h.start(func(c *settings.Config) { c.Rate, c.Mode = rate, mode }), tstest.NewProgramme(256)}
}

// play runs encoders for a time, and calls each, if that is set, with every frame.
func (h *host) play(length time.Duration, each func(), streams ...constant) {
	for range length / tstest.FrameInterval {
		for _, s := range streams {
			s.send(1, s.encoder.Frame(nil, 7))
		}
		if each != nil {
			each()
		}
		h.Run(tstest.FrameInterval)
	}
}

func TestConstantStreamKeepsItsRateAndOthersGetAllTheRest(t *testing.T) {
	h := newHost(t)
	h.setLink(20 * pacer.Mbps)
	ts, greedy := h.startConstant(8e6, stats.TS), h.start(packetsAt(30e6, settings.HighPriority))
	from := h.Now().Add(time.Second)
	h.play(5*time.Second, func() { greedy.offer(30*pacer.Mbps, 1316) }, ts)
	within(t, "the constant rate", ts.onWire(from, h.Now())*1316/1344, 8e6, 0.001)
	within(t, "the link's rate", ts.onWire(from, h.Now())+greedy.onWire(from, h.Now()), 20e6, 0.001)
	onePacket := (20 * pacer.Mbps).Rate().TimeFor(1344)
	for i := 1; i < len(ts.out); i++ {
		if off := ts.gap(i) - 1316*time.Microsecond; off.Abs() > onePacket+time.Microsecond {
			t.Fatalf("gap %d is %v off", i, off)
		}
	}
	if s := ts.Stats(); s.Reserved != 8*pacer.Mbps*1344/1316 || s.Damage() != nil {
		t.Errorf("%+v", s)
	}
}

func TestReservationsStandUntilTheyNoLongerFit(t *testing.T) {
	h := newHost(t)
	h.setLink(4 * pacer.Mbps) // with headers, only one fits
	late, sure := h.startConstant(2e6, stats.Auto), h.startConstant(2e6, stats.TS)
	expect := func(when string, lateHeldBack bool) {
		t.Helper()
		if a, b := late.Stats(), sure.Stats(); a.HeldBack != lateHeldBack || b.Withheld > 0 {
			t.Fatalf("%s: held back are %v and %v", when, a.HeldBack, b.HeldBack)
		}
	}
	h.play(time.Second, nil, late) // the other has no input yet, and keeps its place
	h.play(time.Second, nil, late, sure)
	if expect("at first", true); len(late.out) > 0 {
		t.Errorf("%d datagrams passed the link", len(late.out))
	}
	h.setLink(5 * pacer.Mbps)
	h.play(time.Second, nil, late, sure)
	expect("on a wider link", false)

	// A reload changes the link and the rates one after another.
	withheld := late.Stats().Withheld
	for _, rate := range []settings.Rate{8e6, 2e6} {
		for _, s := range []constant{late, sure} {
			s.update(func(c *settings.Config) { c.Rate = rate })
			h.play(tstest.FrameInterval, nil, late, sure)
		}
		h.setLink(pacer.Bitrate(rate) * 5 / 2)
		h.play(4*time.Second, nil, late, sure)
	}
	if expect("after reloads", false); late.Stats().Withheld != withheld {
		t.Error("a reload held a stream back")
	}

	h.setLink(4 * pacer.Mbps)
	h.play(3*time.Second, nil, late, sure)
	expect("on a narrower link", true)
	sure.update(packetsAt(2e6, settings.NormalPriority))
	h.play(2*time.Second, nil, late)
	expect("once the other is no longer constant", false)
}
