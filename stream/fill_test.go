package stream

import (
	"errors"
	"slices"
	"testing"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/tstest"
	"evenflow/pacer"
	"evenflow/rtp"
)

func TestFillIsConstantAndStaysBetweenFrames(t *testing.T) {
	for _, idle := range []IdlePolicy{StopOutput, KeepCarrier} {
		w := newWire(t, func(c *Config) { c.Rate, c.Fill, c.OnIdle = 6e6, true, idle })
		encoder, media := probe.NewEncoder(2*pacer.Mbps, 6, 1200, 700), 0
		for range 250 {
			spent := time.Duration(0)
			encoder.Frame(func(packet []byte) {
				w.send(1, packet)
				w.wait(50 * time.Microsecond)
				spent += 50 * time.Microsecond
				media++
			})
			w.wait(probe.FrameInterval - spent)
		}
		w.wait(3 * time.Second)

		var sent pacer.Size
		var last rtp.Packet
		for i, out := range w.out {
			p, _ := rtp.Parse(out.data)
			if want := w.times[0].Add((6 * pacer.Mbps).Rate().TimeFor(sent)); w.times[i] != want {
				t.Fatalf("packet %d is %v off", i, w.times[i].Sub(want))
			}
			if i > 0 && p.Sequence != last.Sequence+1 || len(p.Payload) == 0 && (!last.Marker || p.Timestamp != last.Timestamp) {
				t.Fatalf("packet %d, %+v, follows %+v", i, p, last)
			}
			if last.Sequence, sent = p.Sequence, sent+pacer.Size(len(out.data)); len(p.Payload) > 0 {
				last = p
				media--
			}
		}
		want := map[IdlePolicy]time.Duration{StopOutput: 11 * time.Second, KeepCarrier: 13 * time.Second}[idle]
		if ran := w.times[len(w.times)-1].Sub(w.times[0]); media != 0 || (ran-want).Abs() > 50*time.Millisecond {
			t.Errorf("on idle %s it ran for %v, and %d packets are missing", idle, ran, media)
		}
	}
}

func TestFillRefusesWhatIsNotRTP(t *testing.T) {
	for want, datagram := range map[error][]byte{errFillNeedsRTP: make([]byte, 100), errFillOnTS: tstest.NewProgramme(256).Frame(nil, 7)} {
		w := newWire(t, func(c *Config) { c.Fill = true })
		if w.send(1, slices.Repeat([][]byte{datagram}, refuseAfter)...); !errors.Is(w.err(), want) {
			t.Errorf("got %v", w.err())
		}
	}
}

func TestUrgentPacketsGoFirstAndEachSSRCKeepsItsOrder(t *testing.T) {
	w := newWire(t, func(c *Config) { c.Urgent = []Urgent{{Value: 111}, {Value: 3, SSRC: true}} })
	for i, p := range []struct{ payloadType, ssrc byte }{{96, 1}, {96, 1}, {111, 1}, {111, 2}, {101, 2}, {96, 3}, {96, 1}} {
		w.send(1, []byte{0x80, p.payloadType, 0, byte(i), 0, 0, 0, 0, 0, 0, 0, p.ssrc})
	}
	w.wait(time.Second)
	var order []byte
	for _, p := range w.out {
		order = append(order, p.data[3])
	}
	if !slices.Equal(order, []byte{3, 4, 5, 0, 1, 2, 6}) {
		t.Fatal(order)
	}
}

func TestNewRateAndBufferKeepWhatIsQueued(t *testing.T) {
	changed := func(rate Rate) shaper {
		s := checked(t, 0, func(c *Config) { c.Rate, c.Buffer = rate, pacer.Depth{Size: pacer.Size(rate / 400)} })
		s.storage = 1e6
		return newShaper(s, 0)
	}
	w := newWire(t, nil)
	w.send(1, slices.Repeat([][]byte{make([]byte, 1000)}, 100)...)
	w.wait(39 * time.Millisecond)
	w.adopt(changed(8e6))
	if w.wait(time.Second); len(w.out) != 100 || w.times[10].Sub(w.times[9]) != 4*time.Millisecond || w.times[11].Sub(w.times[10]) != time.Millisecond {
		t.Fatalf("%d left", len(w.out))
	}

	w, p := newWire(t, nil), tstest.NewProgramme(256)
	for i := range 100 {
		if w.send(1, p.Frame(nil, 7)); i == 50 {
			w.adopt(changed(100e6))
			w.adopt(changed(3e6))
		}
		w.wait(tstest.FrameInterval)
	}
	w.wait(time.Second)
	if s := statsOf(w.shaper).TS; s.Sent != 700 || s.Breaks+s.LateFrames > 0 || s.LeastMargin < 450*time.Millisecond {
		t.Fatalf("%+v", s)
	}
}
