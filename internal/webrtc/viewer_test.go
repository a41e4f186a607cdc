package webrtc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	pionrtp "github.com/pion/rtp"
	"github.com/pion/rtp/codecs"

	"evenflow/internal/media"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

const ms = time.Millisecond

// bench is a viewer in virtual time, and the log of what it wrote.
type bench struct {
	*viewer
	now  pacer.Time
	sent []written
}

type written struct {
	at pacer.Time
	pionrtp.Packet
}

func (b *bench) WriteRTP(h *pionrtp.Header, payload []byte) (int, error) {
	b.sent = append(b.sent, written{b.now, pionrtp.Packet{Header: *h, Payload: bytes.Clone(payload)}})
	return 0, nil
}

func (*bench) Write([]byte) (int, error) { return 0, nil }

const videoSSRC, audioSSRC, repairSSRC = 1, 2, 3

func newBench(fill bool) *bench {
	b := &bench{viewer: &viewer{broadcast: &Broadcast{}, needsKey: true}}
	b.tracks[video] = &viewerTrack{writer: b, media: source{ssrc: videoSSRC}, repair: source{ssrc: repairSSRC}}
	b.tracks[audio] = &viewerTrack{writer: b, media: source{ssrc: audioSSRC}}
	b.setPacing(Pacing{Rate: 4 * pacer.Mbps, Buffer: 400_000, Precision: timer.Normal, Fill: fill})
	return b
}

func (b *bench) wait(d time.Duration) {
	end := b.now.Add(d)
	for b.Due() < end {
		b.now = max(b.now, b.Due())
		if _, ok := b.Prepare(b.now); ok {
			b.Send(b.now, pacer.Wait{})
		}
	}
	b.now = end
}

func (b *bench) frame(kind int, timestamp uint32, packets int, key bool) {
	b.push(b.now, kind, &frame{payloads: slices.Repeat([][]byte{make([]byte, 1000-overhead)}, packets), timestamp: timestamp, key: key})
}

func TestAudioThenRetransmissionsThenVideoThenPaddingAllWithinTheRate(t *testing.T) {
	b := newBench(true)
	b.frame(video, 1, 300, true)
	b.wait(101 * ms)
	b.resend(b.now, 7)
	b.resend(b.now, 7)
	b.frame(audio, 1, 1, true)
	b.wait(800 * ms)

	var order []string
	for i, p := range b.sent {
		what := map[uint32]string{videoSSRC: "video", audioSSRC: "audio", repairSSRC: "again"}[p.SSRC]
		if p.Padding {
			what = "padding"
		} else if what == "again" && binary.BigEndian.Uint16(p.Payload) != 7 {
			t.Errorf("resent %v", p)
		}
		order = append(order, what)
		if i > 0 {
			before := b.sent[i-1]
			if gap, want := p.at.Sub(before.at), time.Duration(len(before.Payload)+int(before.Header.PaddingSize)+overhead)*2*time.Microsecond; gap != want {
				t.Fatalf("packet %d follows after %v, want %v", i, gap, want)
			}
		}
	}
	if got := fmt.Sprint(order[50:54]) + fmt.Sprint(slices.Compact(order)); got != "[video audio again video][video audio again video padding]" {
		t.Error(got)
	}
	if b.wait(time.Second); b.Due() != pacer.Never {
		t.Error("padding goes on without a source")
	}
}

func TestRetransmissionsKeepWithinTheRateThroughStalls(t *testing.T) {
	b, random := newBench(false), rand.New(rand.NewPCG(1, 2))
	for tick := range uint32(1000) {
		if tick%50 == 0 {
			b.frame(video, tick, 300, true)
		}
		b.frame(video, tick, 1, false)
		b.frame(audio, tick, 1, true)
		for range random.IntN(3) {
			b.resend(b.now, b.tracks[video].media.next-uint16(random.IntN(200)))
		}
		if random.IntN(100) == 0 {
			b.now = b.now.Add(time.Duration(random.IntN(200)) * ms)
		}
		b.wait(20 * ms)
	}
	// Stalls are repaid at up to 5% over the rate.
	policer, resent := pacer.NewMeter((b.pacing.Rate*105/100).Rate(), 2000), 0
	for i, p := range b.sent {
		if !policer.Allow(p.at, pacer.Size(len(p.Payload)+overhead)) {
			t.Fatalf("packet %d is over the rate", i)
		}
		if p.SSRC == repairSSRC {
			resent++
		}
	}
	if resent < 500 {
		t.Errorf("only %d packets were resent", resent)
	}
}

func TestOverflowDropsWholeFramesUpToAKeyFrame(t *testing.T) {
	b := newBench(false)
	for i, f := range []struct {
		packets int
		key     bool
	}{{5, false}, {300, true}, {90, false}, {20, false}, {1, false}, {2, true}, {3, false}} {
		b.frame(video, uint32(i), f.packets, f.key)
	}
	b.wait(time.Second)
	counts := map[uint32]int{}
	for i, p := range b.sent {
		if counts[p.Timestamp]++; p.SequenceNumber != uint16(i) {
			t.Fatalf("packet %d has number %d", i, p.SequenceNumber)
		}
	}
	if got := fmt.Sprint(counts); got != "map[1:300 2:90 5:2 6:3]" {
		t.Error(got)
	}
}

func TestLargeH264IsRepackedWithItsParameterSets(t *testing.T) {
	picture := append([]byte{0x65}, bytes.Repeat([]byte{0xaa}, 5000)...)
	repack := newRepacker(media.Format{Codec: media.H264, Parameters: "packetization-mode=1; sprop-parameter-sets=Z0IAHg==,aM4G4g=="})
	payloads, key, err := repack((&codecs.H264Payloader{}).Payload(1460, picture))
	if err != nil || !key || slices.ContainsFunc(payloads, func(p []byte) bool { return len(p) > largestPayload }) {
		t.Fatalf("key %v, %v", key, err)
	}
	data, err := join(&codecs.H264Packet{}, payloads)
	if want := slices.Concat([]byte("\x00\x00\x00\x01\x67\x42\x00\x1e\x00\x00\x00\x01\x68\xce\x06\xe2\x00\x00\x00\x01"), picture); err != nil || !bytes.Equal(data, want) {
		t.Fatalf("% .30x, %v", data, err)
	}
}

func FuzzRepacking(f *testing.F) {
	f.Add([]byte{0x7c, 0x85, 1, 2}, []byte{0x7c, 0x45, 3}, uint8(0))
	f.Add([]byte{0x18, 0x0a, 0x0b, 0}, []byte{0x10, 0x30, 3}, uint8(3))
	f.Fuzz(func(t *testing.T, first, second []byte, codec uint8) {
		payloads, _, _ := newRepacker(media.FormatOf(media.Codecs[codec%4]))([][]byte{first, second})
		if slices.ContainsFunc(payloads, func(p []byte) bool { return len(p) > largestPayload }) {
			t.Fatal("a payload is too large")
		}
	})
}

func TestReportsKeepTheirOrderInOurTimeWhenTheSourcesClockSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s rtpSource
		for _, offset := range []time.Duration{-24 * time.Hour, time.Hour, 0} {
			time.Sleep(time.Minute)
			reported := time.Now().Add(offset)
			video := s.syncClock(reported)
			time.Sleep(300 * ms) // the audio's report is slow to come
			if audio := s.syncClock(reported.Add(20 * ms)); time.Since(video) != 300*ms || audio.Sub(video) != 20*ms {
				t.Errorf("%v off: video is %v old, and audio %v after it", offset, time.Since(video), audio.Sub(video))
			}
		}
	})
}
