package pipeline_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
	"evenflow/internal/testkit"
	_ "evenflow/internal/testkit/seed"
	"evenflow/internal/tstest"
	"evenflow/pacer"
	"evenflow/rtp"
)

func atRate(rate settings.Rate) func(*settings.Config) {
	return func(c *settings.Config) { c.Rate, c.Buffer = rate, pacer.Depth{Size: pacer.Size(rate / 400)} }
}

func TestNewRateAndBufferKeepWhatIsQueued(t *testing.T) {
	w := newWire(t, nil)
	w.send(1, slices.Repeat([][]byte{make([]byte, 1000)}, 100)...)
	w.Run(39 * time.Millisecond)
	w.update(atRate(8e6))
	if w.Run(time.Second); len(w.out) != 100 || w.gap(10) != 4*time.Millisecond || w.gap(11) != time.Millisecond {
		t.Fatalf("%d left", len(w.out))
	}

	w, p := newWire(t, nil), tstest.NewProgramme(256)
	for i := range 100 {
		if w.send(1, p.Frame(nil, 7)); i == 50 {
			w.update(atRate(100e6))
			w.update(atRate(3e6))
		}
		w.Run(tstest.FrameInterval)
	}
	w.Run(time.Second)
	if s := w.Stats().TS; s.Sent != 700 || s.Breaks+s.LateFrames > 0 || s.LeastMargin < 450*time.Millisecond {
		t.Fatalf("%+v", s)
	}
}

func TestAddingARecordingLeavesATransportStreamUnbroken(t *testing.T) {
	w, p := newWire(t, nil), tstest.NewProgramme(256)
	var source []byte
	for i := range 100 {
		frame := p.Frame(nil, 7)
		source = append(source, frame...)
		if w.send(1, frame); i%10 == 5 { // a file settles the mode as ts
			w.update(func(c *settings.Config) { c.Outputs = []string{"udp://127.0.0.1:9", "rec.ts"}[:1+i/10%2] })
		}
		w.Run(tstest.FrameInterval)
	}
	if s := w.carries(t, source); s.TS.Breaks > 0 {
		t.Errorf("%+v", s)
	}
}

func TestNoChangeLosesOrReordersAPacket(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		draw := func(c *settings.Config) {
			c.Rate = rapid.SampledFrom([]settings.Rate{2e6, 3e6, 20e6}).Draw(r, "rate")
			c.Mode = rapid.SampledFrom([]stats.Mode{stats.Auto, stats.Packets}).Draw(r, "mode")
			c.Latency = rapid.SampledFrom([]time.Duration{time.Second / 10, time.Second}).Draw(r, "latency")
			c.Fill = rapid.Bool().Draw(r, "fill")
			c.Urgent = rapid.SampledFrom([][]shape.Urgent{nil, {{Value: 111}}}).Draw(r, "urgent")
		}
		w, source, sent := newWire(t, draw), rtp.NewSource(96), uint64(0)
		for range 8 {
			for range rapid.IntRange(0, 25).Draw(r, "burst") {
				packet := binary.BigEndian.AppendUint64(make([]byte, 992), sent)
				source.Stamp(packet, uint32(sent), true)
				w.send(1, packet)
				sent++
			}
			w.Run(time.Duration(rapid.IntRange(0, 60).Draw(r, "wait")) * time.Millisecond)
			if rapid.Bool().Draw(r, "new input") {
				w.network = w.newNetwork()
				testkit.Must(t, w.Apply(pipeline.Change{Options: w.settle(draw).Pipeline(false), Inlets: []*pipeline.Inlet{w.inlet("next")}}))
			} else {
				w.update(draw)
			}
		}
		w.Run(time.Second)
		var next uint64
		for i, d := range w.out {
			if i > 0 && w.gap(i) < (20*pacer.Mbps).Rate().TimeFor(pacer.Size(len(w.out[i-1].Data))) {
				r.Fatalf("datagram %d left %v after the last", i, w.gap(i))
			}
			if len(d.Data) == rtp.FillerSize {
				continue
			}
			if got := binary.BigEndian.Uint64(d.Data[992:]); got != next {
				r.Fatalf("packet %d left in place of %d", got, next)
			}
			next++
		}
		if s := w.Stats(); next != sent || s.Received.Datagrams != sent || s.Sent.Datagrams-s.Filler != sent || s.WrittenOff > 0 {
			r.Fatalf("%d of %d left: %+v", next, sent, s)
		}
	})
}

func TestEachInputHasItsOwnFiguresAndMarksItsDatagrams(t *testing.T) {
	w := newWire(t, nil)
	first, second := w.newNetwork(), w.newNetwork()
	testkit.Must(t, w.Apply(pipeline.Change{Inlets: []*pipeline.Inlet{first.inlet("first"), second.inlet("second")}}))
	began := w.Now()
	first.send(1, make([]byte, 1000), make([]byte, 1000))
	w.Run(time.Millisecond)
	second.send(2, make([]byte, 10))
	w.Run(time.Second)
	s := w.Stats()
	if a, b := s.Inputs[0], s.Inputs[1]; a.Address != "first" || a.Received.Bytes != 2000 || b.Received.Bytes != 10 || b.Sender.Port() != 2 || a.Silence-b.Silence != time.Millisecond {
		t.Errorf("%+v", s.Inputs)
	}
	if last := w.out[2]; s.Received.Datagrams != 3 || w.out[1].Input != 0 || last.Input != 1 || last.Arrived.Sub(began) != time.Millisecond {
		t.Errorf("%+v", last)
	}
}
