package analysis

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

// broadcast adds so many seconds of a service from a sender. meddle may change it before each frame.
func broadcast(a *Analyzer, from string, start, length time.Duration, meddle func(b *tstest.Broadcast, at time.Duration)) {
	s := tstest.NewService(1)
	b := tstest.NewBroadcast(s)
	s.AudioFrames, s.Margin = 1, tstest.Second/8
	for at := time.Duration(0); at < length; at += tstest.FrameInterval {
		if meddle != nil {
			meddle(b, at)
		}
		for data := range slices.Chunk(b.Frame(nil, 1500), 1316) {
			a.Add(&capture.Datagram{At: pacer.Time(start + at), From: netip.MustParseAddrPort(from), To: netip.MustParseAddrPort("192.0.2.9:5000"), Size: len(data), Data: data})
		}
	}
}

func TestCleanStreamHasAnEmptyListOfErrors(t *testing.T) {
	a := New("", Options{})
	broadcast(a, "192.0.2.1:1", 0, 8*time.Second, nil)
	r, none := a.Finish(), uint64(0)
	text, err := json.Marshal(r.Flows[0].TS)
	if testkit.Must(t, err); !strings.Contains(string(text), `"errors":[]`) || !strings.Contains(string(text), `{"pid":256,"codec":"H.264","programme":1,"packets":1800,"rate_bps":3`) {
		t.Error(string(text))
	}
	testkit.Must(t, Limits{MaxErrors: &none}.Check(r))
}

func TestVerdictLeadsWithTheWorstFaultAndItsCure(t *testing.T) {
	for want, meddle := range map[string]func(*tstest.Broadcast, time.Duration){
		"PAT_error: the PAT is missing for over 500 ms (PID 0, once, from 1.46 to 4.08 s). Pacing would cure that. Other faults: PMT_error.": func(b *tstest.Broadcast, at time.Duration) {
			if b.TableEvery = 3; at > time.Second && at < 4*time.Second {
				b.TableEvery = 0
			}
		},
		"PID_error: audio or video that the PMT lists is missing for over 5 s (PID 300, once, from 5.00 to 7.96 s). Pacing would not cure that": func(b *tstest.Broadcast, _ time.Duration) {
			b.Services[0].Extra, b.Services[0].Margin = []tstest.Listing{{Type: tstest.MPEGAudio, PID: 300}}, tstest.Second/2
		},
	} {
		a := New("", Options{})
		broadcast(a, "192.0.2.1:1", 0, 8*time.Second, meddle)
		r := a.Finish()
		count := r.Flows[0].TS.Failures()
		fewer := count - 1
		if got := r.Flows[0].Verdict; !strings.HasPrefix(got, want) || (Limits{MaxErrors: &count}).Check(r) != nil || (Limits{MaxErrors: &fewer}).Check(r) == nil {
			t.Errorf("with %d errors: %s", count, got)
		}
	}
}

func TestSendersToOnePortCollideOnlyAtTheSameTime(t *testing.T) {
	for second, collide := range map[time.Duration]bool{time.Second: true, 3 * time.Second: false} {
		a := New("", Options{})
		broadcast(a, "192.0.2.1:1", 0, 3*time.Second, nil)
		broadcast(a, "192.0.2.1:2", second, 3*time.Second, nil)
		r, many := a.Finish(), uint64(100)
		if strings.Contains(strings.Join(r.Warnings, ""), "collide") != collide || strings.HasPrefix(r.Flows[1].Verdict, "Collision") != collide || (Limits{MaxErrors: &many}.Check(r) != nil) != collide {
			t.Errorf("from %v on: %v: %s", second, r.Warnings, r.Flows[1].Verdict)
		}
	}
}

func TestTimestampJumpIsReportedAndIsNoJitter(t *testing.T) {
	for _, c := range []struct {
		ticks, silence int // in the middle of a call
		jumps          Figure
	}{{123_456_789, 0, 1}, {-20_000, 0, 1}, {10_000, 0, 1}, {40_000, 5, 0}} {
		a := New("", Options{})
		for i := range 500 {
			add(a, time.Duration(i)*20*ms+time.Duration(i/250*c.silence)*time.Second, 5004, rtpPacket(0, i, 160*i+i/250*c.ticks, 1, make([]byte, 160)))
		}
		if f := a.Finish().Flows[0]; f.TimestampJumps != c.jumps || f.Jitter.Max > 0.01 || strings.HasPrefix(f.Verdict, "Timestamp jump") != (c.jumps > 0) {
			t.Errorf("%+v: %+v", c, f)
		}
	}
}

func TestGarbageToTheEndIsALossOfSync(t *testing.T) {
	data := append(tstest.NewBroadcast(tstest.NewService(1)).Frame(nil, 3000), make([]byte, 100_000)...)
	r, err := Read(t.Context(), "", bytes.NewReader(data), Options{})
	if testkit.Must(t, err); !strings.HasPrefix(r.Flows[0].Verdict, "TS_sync_loss") || r.Flows[0].TS.Errors[0].Count != 1 {
		t.Error(r.Flows[0].Verdict)
	}
}

func TestSequenceThatNeverCountsHidesNoContent(t *testing.T) {
	a, s := New("", Options{}), tstest.NewService(1)
	b := tstest.NewBroadcast(s)
	s.AudioPID = 0
	for i := range 100 {
		add(a, time.Duration(i)*tstest.FrameInterval, 5004, rtpPacket(33, 7, 3600*i, 1, b.Frame(nil, 700)))
	}
	if f := a.Finish().Flows[0]; !strings.HasPrefix(f.Verdict, "Sequence stuck") || f.Duplicates != 0 || len(f.TS.Errors) > 0 {
		t.Error(f.Verdict)
	}
}
