package plan

import (
	"bytes"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/mpegts"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/pacer"
	"evenflow/rtp"
)

// bursts writes a capture with 100 packets of 1000 bytes at once, each second, to each of some ports.
func bursts(t *testing.T, name string, ports ...uint16) string {
	file, w := bytes.NewBuffer(capture.FileHeader()), capture.NewRecordWriter()
	sources := map[int]*rtp.Source{}
	for n := range 1000 {
		for i, port := range ports {
			if sources[i] == nil {
				sources[i] = rtp.NewSource(96)
			}
			d := capture.Datagram{
				At: 1e18 + pacer.Time(n/100)*pacer.Time(time.Second), Data: make([]byte, 1000-i),
				From: netip.MustParseAddrPort("192.0.2.1:4000"), To: netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), port),
			}
			sources[i].Stamp(d.Data, uint32(n/100*90000), false)
			testkit.Must(t, w.Write(file, &d))
		}
	}
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path
}

func planFor(t *testing.T, r Request) *Plan {
	t.Helper()
	r.Mode = "auto"
	p, err := Make(t.Context(), r)
	testkit.Must(t, err)
	return p
}

func TestLowestRateIsWhatTheBurstNeeds(t *testing.T) {
	// The last packet of a burst waits for the 792,000 bits before it.
	path := bursts(t, "in.pcap", 5004)
	for limit, want := range map[time.Duration]string{100 * time.Millisecond: "7.92M", 400 * time.Millisecond: "1.98M"} {
		if p := planFor(t, Request{Input: path, MaxDelay: &limit}); p.Config.Rate.String() != want || p.Stats.MaxDelay != limit || p.AtMean {
			t.Errorf("within %v: %v, and a delay of %v", limit, p.Config.Rate, p.Stats.MaxDelay)
		}
	}
	generous := 5 * time.Second
	if p := planFor(t, Request{Input: path, MaxDelay: &generous}); !p.AtMean {
		t.Errorf("%v is not the mean", p.Config.Rate)
	}
}

func TestRateThatIsGivenGetsItsDelayAndABufferThatHoldsIt(t *testing.T) {
	p := planFor(t, Request{Input: bursts(t, "in.pcap", 7000), Rate: 4 * pacer.Mbps})
	const want = "evenflow relay rtp://:7000 rtp://127.0.0.1:7010 --rate 4M --buffer 300ms"
	if p.Stats.MaxDelay != 198*time.Millisecond || p.Command() != want {
		t.Errorf("a delay of %v, and %s", p.Stats.MaxDelay, p.Command())
	}
}

func TestFlowsToOnePortArePlannedTogetherAndOthersApart(t *testing.T) {
	var text strings.Builder
	p := planFor(t, Request{Input: bursts(t, "in.pcap", 5004, 5004, 6000), Rate: 8 * pacer.Mbps})
	testkit.Must(t, p.Write(&text))
	if p.Stats.Received.Datagrams != 2000 || !strings.Contains(text.String(), "2 flows to 192.0.2.2:5004") || !strings.Contains(text.String(), "the largest of 3 flows") {
		t.Error(text.String())
	}
}

func TestNamesStayOneWordForTheShell(t *testing.T) {
	for name, want := range map[string]string{"a/b.ts": "a/b.ts", "my clip.ts": "'my clip.ts'", "it's;$(x).ts": `'it'\''s;$(x).ts'`} {
		if got := shellWord(name); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// constant returns ten seconds of a service of about 700 kb/s with nulls, at exactly 1.316 Mb/s: five datagrams for each frame.
func constant(s *tstest.Service) (data []byte) {
	b := tstest.NewBroadcast(s)
	s.AudioFrames, b.TableEvery = 1, 1
	for range 250 {
		frame := b.Frame(nil, 2500)
		data = append(data, tstest.Nulls(frame, 35-len(frame)/188)...)
	}
	return data
}

func TestStallOfTheNetworkGetsLatencyAndNotRate(t *testing.T) {
	for _, stall := range []time.Duration{0, 400 * time.Millisecond, 800 * time.Millisecond, 3 * time.Second} {
		file, w := bytes.NewBuffer(capture.FileHeader()), capture.NewRecordWriter()
		for i, data := range slices.Collect(slices.Chunk(constant(tstest.NewService(1)), 1316)) {
			at := time.Duration(i) * 8 * time.Millisecond
			if at > 4*time.Second {
				at = max(at, 4*time.Second+stall)
			}
			d := capture.Datagram{At: 1e18 + pacer.Time(at), Data: data, From: netip.MustParseAddrPort("192.0.2.1:4000"), To: netip.MustParseAddrPort("192.0.2.2:5000")}
			testkit.Must(t, w.Write(file, &d))
		}
		path := filepath.Join(t.TempDir(), "in.pcap")
		testkit.Must(t, os.WriteFile(path, file.Bytes(), 0o600))
		p := planFor(t, Request{Input: path})
		if latency := p.Config.Latency; p.Config.Rate.String() != "1.32M" || p.Stats.TS.Slips > 0 || latency < min(stall-300*time.Millisecond, 300*time.Millisecond) || latency > stall*5/4+300*time.Millisecond {
			t.Errorf("for a stall of %v: %s", stall, p.Command())
		}
	}
}

func TestFileWithNoPCRIsTimedAsTheRelayTimesIt(t *testing.T) {
	write := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "in.ts")
		testkit.Must(t, os.WriteFile(path, data, 0o600))
		return path
	}
	data := constant(tstest.NewService(1))
	for b := range slices.Chunk(data, 188) {
		if p := (*mpegts.Packet)(b); p.HasPCR() {
			p.RemovePCR()
		}
	}
	if p := planFor(t, Request{Input: write(data)}); math.Abs(float64(p.Before.Seconds)-10) > 0.2 {
		t.Errorf("by its DTS it lasts %v s", p.Before.Seconds)
	}
	for b := range slices.Chunk(data, 188) {
		b[1] &^= 0x40 // now nothing starts, so there are no time stamps either
	}
	if p := planFor(t, Request{Input: write(data), Rate: 2632 * pacer.Kbps}); p.Before.Seconds != 5 {
		t.Errorf("by its bytes it lasts %v s", p.Before.Seconds)
	}
	if _, err := Make(t.Context(), Request{Input: write(data), Mode: "auto"}); err == nil || !strings.Contains(err.Error(), "give --rate") {
		t.Error(err)
	}
}
