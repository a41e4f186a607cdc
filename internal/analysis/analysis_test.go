package analysis

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

const ms = time.Millisecond

func add(a *Analyzer, at time.Duration, port uint16, data []byte) {
	a.Add(&capture.Datagram{
		At: pacer.Time(at), From: netip.MustParseAddrPort("192.0.2.1:4000"), To: netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), port),
		Size: len(data), Data: data,
	})
}

func rtpPacket(payloadType uint8, sequence, timestamp, ssrc int, payload []byte) []byte {
	be := binary.BigEndian
	return append(be.AppendUint32(be.AppendUint32(be.AppendUint16([]byte{0x80, payloadType}, uint16(sequence)), uint32(timestamp)), uint32(ssrc)), payload...)
}

func near(t *testing.T, what string, got Figure, want, within float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= within) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestPerfectPacingHasOneDatagramsDelayFactor(t *testing.T) {
	for _, rate := range []pacer.Bitrate{0, 8 * pacer.Mbps} {
		a := New("", Options{Rate: rate})
		for i := range 3500 {
			add(a, time.Duration(i)*ms, 5004, rtpPacket(96, i, 90*i, 1, make([]byte, 988)))
		}
		f := a.Finish().Flows[0]
		near(t, "the delay factor", f.DelayFactor, 1, 1e-5)
		near(t, "the gap error", f.GapError.Max, 0, 1e-5)
		near(t, "jitter", f.Jitter.Max, 0, 1e-6)
		if f.Rate != (Rates{8e6, 8e6, 8e6, 8e6, 8e6}) || f.ClockRate != 90000 || f.ClockSource != "estimate" || f.Verdict[:4] != "Even" {
			t.Errorf("%+v", f)
		}
	}
}

func TestBurstsAreMeasured(t *testing.T) {
	a := New("", Options{})
	for i := range 40 * 76 { // 40 packets at once, every 40 ms
		add(a, time.Duration(i/40)*40*ms+time.Duration(i%40)*10*time.Microsecond, 5004, make([]byte, 1000))
	}
	f := a.Finish().Flows[0]
	near(t, "the delay factor", f.DelayFactor, 39.61, 0.001)
	near(t, "the peak over 1 ms", f.Rate.Peak1ms, 320e6, 0)
	near(t, "the peak over 100 ms", f.Rate.Peak100ms, 9.6e6, 0)
	if f.Burst != (Burst{40, 40_000, 0.39}) || f.Kind != UDP || f.Lost.Known() || f.Jitter.Mean.Known() || f.Verdict[:6] != "Bursty" {
		t.Errorf("%+v", f)
	}
}

func TestLossDuplicatesAndReorderingAreKeptApart(t *testing.T) {
	a := New("", Options{})
	for i, sequence := range []int{65533, 65532, 65534, 65535, 0, 0, 3, 2, 4, 4, 8, 9} {
		add(a, time.Duration(i)*ms, 5004, rtpPacket(0, sequence, 0, 1, nil))
	}
	if f := a.Finish().Flows[0]; f.Packets != 12 || f.Lost != 4 || f.Duplicates != 2 || f.Reordered != 2 || f.LossRate != 5 {
		t.Errorf("%+v", f)
	}
}

func TestOnlyRTPIsTakenForRTP(t *testing.T) {
	a, random := New("", Options{}), rand.NewChaCha8([32]byte{})
	for i := range 500 {
		at := time.Duration(i) * ms
		noise := make([]byte, 200)
		_, _ = random.Read(noise)
		add(a, at, 53, rtpPacket(1, i, 0, 0, nil)) // DNS that looks like the best RTP
		add(a, at, 9000, noise)
		add(a, at, 5005, []byte{0x81, 201, 0, 3, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0})
		add(a, at, 5004, append([]byte("\x00\x01\x00\x00\x21\x12\xa4\x42"), noise[:12]...))
		add(a, at, 5004, rtpPacket(96, i/50, 0, i%50, noise)) // fifty sources, on the port of the STUN
	}
	kinds := map[string]int64{}
	for _, f := range a.Finish().Flows {
		kinds[fmt.Sprint(f.To.Port(), " ", f.Kind, " ", f.Protocol)] += f.Packets
	}
	if got := fmt.Sprint(kinds); got != "map[5004 rtp :500 5004 udp stun:500 5005 udp rtcp:500 53 udp dns:500 9000 udp :500]" {
		t.Error(got)
	}
}

const invite = "INVITE sip:b SIP/2.0\r\n\r\nv=0\r\no=- 0 0 IN IP4 192.0.2.2\r\ns=-\r\nc=IN IP4 192.0.2.2\r\nt=0 0\r\nm=audio 5004 RTP/AVP 97\r\na=rtpmap:97 L16/44100\r\n"

func TestClockRateSources(t *testing.T) {
	for want, c := range map[string]struct {
		payloadType  uint8
		option, step int
		described    bool
	}{
		"8000 payload type": {0, 90000, 160, true}, "12345 option": {97, 12345, 160, true}, "44100 sdp": {97, 0, 160, true},
		"48000 estimate": {97, 0, 960, false}, "NaN ": {97, 0, 77, false},
	} {
		a := New("", Options{ClockRate: c.option})
		for i := range 100 {
			add(a, time.Duration(i)*20*ms, 5004, rtpPacket(c.payloadType, i, i*c.step, 1, make([]byte, 100)))
		}
		if c.described { // even after the media
			add(a, 0, 5060, []byte(invite))
		}
		if f := a.Finish().Flows[0]; fmt.Sprint(f.ClockRate, " ", f.ClockSource) != want {
			t.Errorf("got %v %s, want %s", f.ClockRate, f.ClockSource, want)
		}
	}
}

func FuzzSessionDescriptions(f *testing.F) {
	f.Add([]byte(invite))
	f.Fuzz(func(t *testing.T, message []byte) {
		var s sessions
		if s.read(message); len(s) > len(message) {
			t.Fatalf("%d entries", len(s))
		}
	})
}

func TestTransportStreamFigures(t *testing.T) {
	p, random := tstest.NewProgramme(256), rand.New(rand.NewPCG(1, 1))
	p.PCREvery = 1
	a := New("", Options{})
	for i := range 25 * 60 {
		frame := tstest.Nulls(p.Frame(nil, 21), 7)
		if i == 700 {
			frame[11] += 27 // a PCR one microsecond off
		}
		for n, d := range slices.Collect(slices.Chunk(frame, 1316)) {
			at := float64(time.Duration(4*i+n)*10*ms)/(1+40e-6) + float64(random.Int64N(int64(2*ms)))
			if i != 100 || n != 1 {
				add(a, time.Duration(at), 1234, d)
			}
		}
	}
	f := a.Finish().Flows[0]
	c := f.TS.Clocks[0]
	near(t, "accuracy", c.Accuracy, 1000, 40)
	near(t, "the interval", c.Interval, 40, 0.002)
	near(t, "arrival jitter", c.ArrivalJitter, 2, 0.3)
	near(t, "the clock offset", c.Offset, 40, 3)
	near(t, "the margin", f.TS.LeastMargin, 500-40*20.0/28, 0.1)
	near(t, "the null share", f.TS.NullShare, 25, 0.01)
	if f.Kind != TS || f.TS.ContinuityErrors != 1 || f.LossRate != 7 || f.TS.SyncErrors != 0 {
		t.Errorf("%+v: %+v", f, f.TS)
	}
}

func TestKeepAlivesAndPaddingHideNoTransportStream(t *testing.T) {
	p, a := tstest.NewProgramme(256), New("", Options{})
	for i := range 100 {
		var payload []byte
		if i >= 5 {
			payload = append(p.Frame(nil, 7), make([]byte, 12)...)
		}
		add(a, time.Duration(i)*40*ms, 1234, rtpPacket(33, i, i*3600, 1, payload))
	}
	if f := a.Finish().Flows[0]; f.Kind != TSInRTP || f.TS.PacketSize != 188 || f.TS.Packets != 95*7 || f.TS.SyncErrors > 0 {
		t.Errorf("%+v: %+v", f, f.TS)
	}
}

func TestTransportStreamFileHasNoArrivals(t *testing.T) {
	p := tstest.NewProgramme(256)
	var data []byte
	for range 100 {
		data = p.Frame(data, 50)
	}
	r, err := Read(t.Context(), "", bytes.NewReader(slices.Insert(data, 188*999, 1, 2, 3)), Options{})
	testkit.Must(t, err)
	if f := r.Flows[0]; f.Rate.Mean != 50*25*1504 || f.Gap.Max.Known() || f.DelayFactor.Known() || f.TS.SyncErrors != 1 || f.Packets != 5000 {
		t.Errorf("%+v", f)
	}
}

func TestTimestampsThatStepBackOrLeapYears(t *testing.T) {
	a := New("", Options{Plots: true})
	for i := range 3000 {
		at := time.Duration(i)*ms + []time.Duration{time.Hour, 0, 20 * 365 * 24 * time.Hour}[i/1000]
		add(a, at, 5004, rtpPacket(0, i, 8*i, 1, nil))
	}
	r := a.Finish()
	if f := r.Flows[0]; f.Gap.Min != 1 || f.Gap.Max < 6e11 || len(f.Series.Bins) > seriesBins || len(r.Warnings) != 2 {
		t.Errorf("%+v; %v", f, r.Warnings)
	}
	near(t, "the median gap", r.Flows[0].Gap.P50, 1, 0.001)
}

func TestMillionFlowsStayWithinBoundsAndHideNoStream(t *testing.T) {
	const flows = 1_000_000
	a := New("", Options{})
	for i := range flows {
		stray := capture.Datagram{
			At: pacer.Time(i), From: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 9),
			To: netip.MustParseAddrPort("192.0.2.2:9"), Size: 12, Data: rtpPacket(96, i, 0, i, nil),
		}
		if a.Add(&stray); i%100 == 0 && i > flows/2 {
			add(a, time.Duration(i), 5004, rtpPacket(96, i/100, 0, 1, nil))
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	r := a.Finish()
	total := r.Skipped[tooManyFlows]
	for _, f := range r.Flows {
		total += f.Packets
	}
	if memory.HeapAlloc > 20<<20 || r.Flows[0].Packets != 4999 || total != flows+4999 || len(r.Warnings) != 1 {
		t.Errorf("%d bytes in use; %d packets accounted for; %+v", memory.HeapAlloc, total, r.Flows[0])
	}
}

func TestPauseIsSeenAndIsNoBurst(t *testing.T) {
	for _, rate := range []pacer.Bitrate{0, 8 * pacer.Mbps} {
		a := New("", Options{Rate: rate})
		for i := range 4000 {
			add(a, time.Duration(i+i/2000*3000)*ms, 5004, rtpPacket(96, i, 90*i, 1, make([]byte, 988)))
		}
		f := a.Finish().Flows[0]
		if near(t, "the delay factor", f.DelayFactor, 3001, 0.01); f.Burst.Packets != 1 || f.ClockRate != 90000 {
			t.Errorf("%+v", f)
		}
	}
}

func TestOutageLongerThanHalfTheSequenceIsLoss(t *testing.T) {
	a := New("", Options{})
	for i := range 50_000 {
		if i < 5000 || i >= 45_000 {
			add(a, time.Duration(i)*4*time.Microsecond, 5004, rtpPacket(96, i, 0, 1, nil))
		}
	}
	near(t, "loss", a.Finish().Flows[0].Lost, 40_000, 0)
}

func TestStrayPayloadTypesAndSTUNDoNotDefineAFlow(t *testing.T) {
	a := New("", Options{ClockRate: 48000})
	add(a, 0, 9000, []byte("\x00\x01\x00\x00\x21\x12\xa4\x42"))
	for i := range 200 {
		add(a, time.Duration(i)*20*ms, 5004, rtpPacket(map[bool]uint8{true: 13, false: 111}[i%100 == 0], i, 960*i, 1, nil))
		add(a, time.Duration(i)*20*ms, 9000, make([]byte, 5))
	}
	if flows := a.Finish().Main(); len(flows) != 2 || flows[0].Jitter.Max != 0 || flows[0].PayloadType != 111 {
		t.Errorf("%+v", flows[0])
	}
}
