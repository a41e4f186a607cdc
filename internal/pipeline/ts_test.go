package pipeline_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	pion "github.com/pion/rtp"

	"evenflow/internal/datagram"
	"evenflow/internal/mpegts"
	"evenflow/internal/settings"
	"evenflow/internal/stats"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/rtp"
)

// carries checks that the output is a constant copy of source, and returns the stats.
func (w *wire) carries(t *testing.T, source []byte) stats.Stream {
	t.Helper()
	w.Run(3 * time.Second)
	var out []byte
	for _, p := range w.out {
		if p.Format == datagram.TSPackets {
			out = append(out, p.Payload()...)
		}
	}
	sameStream(t, out, source, 2e6)
	s := w.Stats()
	if relayed := uint64(len(w.out) - len(out)/1316); w.received != relayed+s.Unpacked+s.Queued.Datagrams+s.Dropped.Total() {
		t.Errorf("%d datagrams came: %+v", w.received, s)
	}
	return s
}

func sameStream(t *testing.T, out, source []byte, rate int64) (got, want *tstest.Stream) {
	t.Helper()
	got, err := tstest.Read(out)
	testkit.Must(t, err)
	want, err = tstest.Read(source)
	testkit.Must(t, err)
	testkit.Must(t, got.Constant(want, rate))
	return got, want
}

func cut(data []byte, size int) [][]byte { return slices.Collect(slices.Chunk(data, size)) }

func inRTP(source *rtp.Source, data []byte) (datagrams [][]byte) {
	for _, payload := range cut(data, 1316) {
		d := slices.Concat(make([]byte, rtp.HeaderSize), payload)
		source.Stamp(d, 0, false)
		datagrams = append(datagrams, d)
	}
	return datagrams
}

func TestAutoFindsTSInDatagramsOfAnySize(t *testing.T) {
	for _, size := range []int{50, 188, 500, 1316, 1472, 9000} {
		w, p := newWire(t, nil), tstest.NewProgramme(256)
		var source []byte
		for i := range 50 {
			frame := p.Frame(nil, 30)
			if i == 0 { // real streams open with a table
				frame = slices.Concat([]byte{0x47, 0x40, 0x11, 0x10}, make([]byte, 184), frame)
			}
			source = append(source, frame...)
			w.send(1, cut(frame, size)...)
			w.Run(tstest.FrameInterval)
		}
		if s := w.carries(t, source); s.Mode != stats.TS || s.InRTP || s.Unpacked != w.received {
			t.Errorf("in datagrams of %d: %+v", size, s)
		}
	}
}

func TestRTPIsReorderedAndOursIsUnbroken(t *testing.T) {
	w, p, sender, random := newWire(t, nil), tstest.NewProgramme(256), rtp.NewSource(33), rand.New(rand.NewPCG(1, 2))
	var source []byte
	for i := range 30 {
		var three []byte
		for range 3 {
			three = p.Frame(three, 28)
		}
		source = append(source, three...)
		datagrams := inRTP(sender, three)
		if i > 0 {
			datagrams = append(datagrams, datagrams[3])
			random.Shuffle(len(datagrams), func(a, b int) { datagrams[a], datagrams[b] = datagrams[b], datagrams[a] })
		}
		for _, d := range datagrams {
			w.send(1, d)
			w.Run(3 * tstest.FrameInterval / time.Duration(len(datagrams)))
		}
	}
	if s := w.carries(t, source); !s.InRTP || s.Dropped[stats.Duplicate] != 29 || s.Lost > 0 {
		t.Errorf("%+v", s)
	}

	var first, h pion.Header
	_, _ = first.Unmarshal(w.out[0].Data)
	for i, p := range w.out {
		_, err := h.Unmarshal(p.Data)
		drift := time.Duration(h.Timestamp-first.Timestamp)*time.Second/90_000 - w.out[i].Left.Sub(w.out[0].Left)
		if err != nil || h.PayloadType != 33 || h.SSRC != first.SSRC || h.SequenceNumber != first.SequenceNumber+uint16(i) || drift.Abs() > 20*time.Microsecond {
			t.Fatalf("datagram %d, %v off its send time: %v", i, drift, h)
		}
	}
}

func TestNewSSRCsAndKeepAlivesCostNothing(t *testing.T) {
	w, p, sender := newWire(t, nil), tstest.NewProgramme(256), rtp.NewSource(33)
	var source []byte
	for i := range 200 {
		var datagrams [][]byte
		for range 5 * (1 - min(i%50, 1)) {
			datagrams = append(datagrams, make([]byte, rtp.HeaderSize))
			sender.Stamp(datagrams[len(datagrams)-1], 0, false)
		}
		frame := p.Frame(nil, 14)
		source = append(source, frame...)
		for _, d := range append(datagrams, inRTP(sender, frame)...) {
			d[11] = byte(i / 25) // the end of the SSRC
			w.send(1, d)
		}
		w.Run(tstest.FrameInterval)
	}
	if s := w.carries(t, source); s.Mode != stats.TS || s.Dropped.Total()+s.Lost+s.TS.Breaks > 0 {
		t.Errorf("%+v", s)
	}
}

func TestSecondSenderWaitsForTheFirstToFallSilent(t *testing.T) {
	w, first, second := newWire(t, nil), tstest.NewProgramme(256), tstest.NewProgramme(512)
	second.Clock = 0
	var source []byte
	for i := range 100 {
		if i < 50 {
			frame := first.Frame(nil, 7)
			source = append(source, frame...)
			w.send(1, frame)
		}
		frame, ignored := second.Frame(nil, 7), w.Stats().Dropped[stats.OtherSender]
		w.send(2, frame)
		if w.Run(tstest.FrameInterval); w.Stats().Dropped[stats.OtherSender] == ignored {
			source = append(source, frame...)
		}
	}
	if s := w.carries(t, source); s.Dropped[stats.OtherSender] != 57 || s.Intruder.Port() != 2 || s.TS.Breaks != 1 || s.TS.LateFrames > 0 {
		t.Errorf("%+v", s)
	}
}

func TestAutoFollowsAnEncoderThatChangesFormat(t *testing.T) {
	for _, idle := range []settings.IdlePolicy{settings.StopOutput, settings.KeepCarrier} {
		w, p := newWire(t, func(c *settings.Config) { c.OnIdle = idle }), tstest.NewProgramme(256)
		for round, want := range []stats.Mode{stats.Packets, stats.TS, stats.Packets, stats.TS} {
			for range 100 {
				if want == stats.TS {
					w.send(uint16(round), p.Frame(nil, 7))
				} else {
					w.send(uint16(round), make([]byte, 1000))
				}
				w.Run(tstest.FrameInterval)
			}
			if got, last := w.Stats().Mode, w.out[len(w.out)-1]; got != want || (last.Format == datagram.TSPackets) != (want == stats.TS) {
				t.Fatalf("on idle %s, round %d: the mode is %s", idle, round, got)
			}
			w.Run(2 * time.Second)
		}
	}
}

func TestPacketsModeLeavesTSAlone(t *testing.T) {
	w := newWire(t, func(c *settings.Config) { c.Mode = stats.Packets })
	datagrams := cut(tstest.Nulls(tstest.NewProgramme(256).Frame(nil, 20), 20), 1472)
	w.send(1, datagrams...)
	w.Run(time.Second)
	if !slices.EqualFunc(w.out, datagrams, func(p datagram.Datagram, d []byte) bool { return bytes.Equal(p.Data, d) }) {
		t.Fatal("the datagrams changed")
	}
}

func TestPacketSizeSetsTheDatagram(t *testing.T) {
	w := newWire(t, func(c *settings.Config) { c.Outputs[0] += "?pkt_size=400" })
	w.send(1, tstest.NewProgramme(256).Frame(nil, 7))
	w.Run(time.Second)
	if got := len(w.out[0].Payload()); got != 2*mpegts.PacketSize {
		t.Fatalf("%d bytes", got)
	}
}

func TestStrayPacketDoesNotCaptureAnotherStream(t *testing.T) {
	w := newWire(t, nil)
	w.send(1, slices.Concat([]byte{0x47, 0x40, 0x11, 0x10}, make([]byte, 184)))
	for range 500 {
		w.send(1, make([]byte, 1000))
		w.Run(10 * time.Millisecond)
	}
	if s := w.Stats(); s.Mode != stats.Packets || s.Unpacked > 140 {
		t.Fatalf("%+v", s)
	}
}

func TestSourceRateBearsWithRTPLoss(t *testing.T) {
	w, p, sender := newWire(t, func(c *settings.Config) { c.Rate = settings.SourceRate }), tstest.NewProgramme(256), rtp.NewSource(33)
	for i := range 250 {
		w.send(1, slices.Delete(inRTP(sender, p.Frame(nil, 70)), 1+i%9, 2+i%9)...)
		w.Run(tstest.FrameInterval)
	}
	if s := w.Stats(); !s.TS.Sending || s.Rate != 70*25*188*8 || s.TS.Irregular > 0 {
		t.Fatalf("%+v", s)
	}
}
