package shape

import (
	"bytes"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/probe"
	"evenflow/internal/stats"
	_ "evenflow/internal/testkit/seed"
	"evenflow/pacer"
)

func newPacketShaper(rate pacer.Bitrate, buffer pacer.Depth) *Shaper {
	return New(Options{Mode: stats.Packets, Rate: rate, Buffer: buffer})
}

// sendUntil sends what a shaper has due before a time.
func sendUntil(s *Shaper, end pacer.Time, out func(at pacer.Time, data []byte)) {
	var d datagram.Datagram
	for at := s.Due(); at < end; at = s.Due() {
		if s.Next(at, &d) {
			out(at, d.Payload())
			s.Sent(at, pacer.Wait{})
		}
	}
}

func statsOf(s *Shaper) (st stats.Stream) {
	s.Report(&st)
	return st
}

// encode plays an encoder into a shaper, and returns how many datagrams it made.
func encode(s *Shaper, e *probe.Encoder, length time.Duration, out func(pacer.Time, []byte)) (made uint64) {
	for now := pacer.Time(0); now < pacer.Time(length); now = now.Add(probe.FrameInterval) {
		sendUntil(s, now, out)
		e.Frame(func(packet []byte) {
			s.Put(now, &datagram.Datagram{Data: packet, Arrived: now})
			made++
		})
	}
	return made
}

func TestPacketsLeaveUnchangedInOrderAndOnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const rate = 8 * pacer.Mbps // a byte a microsecond
		s := newPacketShaper(rate, pacer.Depth{Time: 100 * time.Millisecond})
		type expected struct {
			at   pacer.Time
			data []byte
		}
		var want []expected
		verify := func(at pacer.Time, data []byte) {
			if at != want[0].at || !bytes.Equal(data, want[0].data) {
				t.Fatalf("%d bytes at %d, want %d at %d", len(data), at, len(want[0].data), want[0].at)
			}
			want = want[1:]
		}
		var now, free pacer.Time
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, endpoint.MaxDatagram), 1, 100).Draw(t, "sizes") {
			now += pacer.Time(rapid.IntRange(1, 5e7).Draw(t, "gap"))
			sendUntil(s, now, verify)
			data, dropped := bytes.Repeat([]byte{byte(i)}, size), s.packets.overflowed
			if s.Put(now, &datagram.Datagram{Data: data}); s.packets.overflowed == dropped {
				want = append(want, expected{max(now, free), data})
				free = max(now, free) + pacer.Time(size*1000)
			}
		}
		if sendUntil(s, pacer.Never, verify); len(want) > 0 {
			t.Fatalf("%d never left", len(want))
		}
	})
}

func TestOverloadIsAccountedForAndTheAdviceCuresIt(t *testing.T) {
	for _, c := range []struct {
		name     string
		offered  pacer.Bitrate
		keyFrame int
		buffer   pacer.Depth
	}{
		{"steady excess", 13 * pacer.Mbps, 1, pacer.Depth{Time: time.Second}},
		{"key frames, time buffer", 6 * pacer.Mbps, 10, pacer.Depth{Time: 100 * time.Millisecond}},
		{"excess, size buffer", 13 * pacer.Mbps, 3, pacer.Depth{Size: 300_000}},
	} {
		run := func(rate pacer.Bitrate) stats.Stream {
			s := newPacketShaper(rate, c.buffer)
			var sent uint64
			made := encode(s, probe.NewEncoder(c.offered, c.keyFrame, 1316), 3*time.Minute, func(pacer.Time, []byte) { sent++ })
			stats := statsOf(s)
			if made != sent+stats.Queued.Datagrams+stats.Dropped.Total() || stats.MaxDelay > rate.Rate().TimeFor(c.buffer.At(rate.Rate())) {
				t.Errorf("%s: made %d, sent %d: %+v", c.name, made, sent, stats)
			}
			return stats
		}
		needed := run(10 * pacer.Mbps).RateNeeded
		if run(needed*101/100).Dropped.Total() > 0 || run(needed*98/100).Dropped.Total() == 0 {
			t.Errorf("%s: %v is not the rate needed", c.name, needed)
		}
	}
}
