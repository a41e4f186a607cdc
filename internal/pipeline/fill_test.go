package pipeline_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/settings"
	"evenflow/internal/shape"
	"evenflow/internal/tstest"
	"evenflow/pacer"
	"evenflow/rtp"
)

func TestFillIsConstantAndStaysBetweenFrames(t *testing.T) {
	for _, idle := range []settings.IdlePolicy{settings.StopOutput, settings.KeepCarrier} {
		w := newWire(t, func(c *settings.Config) { c.Rate, c.Fill, c.OnIdle = 6e6, true, idle })
		encoder, media := probe.NewEncoder(2*pacer.Mbps, 6, 1200, 700), 0
		for range 250 {
			spent := time.Duration(0)
			encoder.Frame(func(packet []byte) {
				w.send(1, bytes.Clone(packet))
				w.Run(50 * time.Microsecond)
				spent += 50 * time.Microsecond
				media++
			})
			w.Run(probe.FrameInterval - spent)
		}
		w.Run(3 * time.Second)

		var sent pacer.Size
		var last rtp.Packet
		for i, out := range w.out {
			p, _ := rtp.Parse(out.Data)
			if want := w.out[0].Left.Add((6 * pacer.Mbps).Rate().TimeFor(sent)); w.out[i].Left != want {
				t.Fatalf("packet %d is %v off", i, w.out[i].Left.Sub(want))
			}
			if i > 0 && p.Sequence != last.Sequence+1 || len(p.Payload) == 0 && (!last.Marker || p.Timestamp != last.Timestamp) {
				t.Fatalf("packet %d, %+v, follows %+v", i, p, last)
			}
			if last.Sequence, sent = p.Sequence, sent+pacer.Size(len(out.Data)); len(p.Payload) > 0 {
				last = p
				media--
			}
		}
		want := map[settings.IdlePolicy]time.Duration{settings.StopOutput: 11 * time.Second, settings.KeepCarrier: 13 * time.Second}[idle]
		if ran := w.out[len(w.out)-1].Left.Sub(w.out[0].Left); media != 0 || (ran-want).Abs() > 50*time.Millisecond {
			t.Errorf("on idle %s it ran for %v, and %d packets are missing", idle, ran, media)
		}
	}
}

func TestFillRefusesWhatIsNotRTP(t *testing.T) {
	for want, datagram := range map[error][]byte{shape.ErrPaddingNeedsRTP: make([]byte, 100), shape.ErrPaddingOnTS: tstest.NewProgramme(256).Frame(nil, 7)} {
		w := newWire(t, func(c *settings.Config) { c.Fill = true })
		w.send(1, slices.Repeat([][]byte{datagram}, 16)...)
		w.Run(time.Millisecond)
		if err := w.Wait(t.Context()); !errors.Is(err, want) {
			t.Errorf("got %v", err)
		}
	}
}

func TestUrgentPacketsGoFirstAndEachSSRCKeepsItsOrder(t *testing.T) {
	w := newWire(t, func(c *settings.Config) { c.Urgent = []shape.Urgent{{Value: 111}, {Value: 3, SSRC: true}} })
	for i, p := range []struct{ payloadType, ssrc byte }{{96, 1}, {96, 1}, {111, 1}, {111, 2}, {101, 2}, {96, 3}, {96, 1}} {
		w.send(1, []byte{0x80, p.payloadType, 0, byte(i), 0, 0, 0, 0, 0, 0, 0, p.ssrc})
	}
	w.Run(time.Second)
	var order []byte
	for _, p := range w.out {
		order = append(order, p.Data[3])
	}
	if !slices.Equal(order, []byte{3, 4, 5, 0, 1, 2, 6}) {
		t.Fatal(order)
	}
}
