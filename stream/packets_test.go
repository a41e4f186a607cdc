package stream

import (
	"bytes"
	"testing"
	"time"

	"pgregory.net/rapid"

	"evenflow/internal/probe"
	"evenflow/internal/socket"
	_ "evenflow/internal/testkit/seed"
	"evenflow/pacer"
)

type failer interface{ Fatal(...any) }

func checked(t failer, rate pacer.Bitrate, change func(*Config)) *setup {
	c := Defaults()
	c.Input, c.Outputs, c.Rate = "udp://127.0.0.1:1", []string{"udp://127.0.0.1:9"}, Rate(rate)
	if change != nil {
		change(&c)
	}
	s, err := c.setUp()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// sendUntil sends what a shaper has due before a time.
func sendUntil(s shaper, end pacer.Time, out func(at pacer.Time, data []byte)) {
	for at := s.due(); at < end; at = s.due() {
		if p, ok := s.next(at); ok {
			out(at, p.payload())
			s.sent(at, pacer.Wait{})
		}
	}
}

func statsOf(s shaper) (stats Stats) {
	s.report(&stats)
	return stats
}

// encode plays an encoder into a shaper, and returns how many datagrams it made.
func encode(s shaper, e *probe.Encoder, length time.Duration, out func(pacer.Time, []byte)) (made uint64) {
	for now := pacer.Time(0); now < pacer.Time(length); now = now.Add(probe.FrameInterval) {
		sendUntil(s, now, out)
		e.Frame(func(packet []byte) {
			s.put(now, datagram{Datagram: socket.Datagram{Data: packet}})
			made++
		})
	}
	return made
}

func TestPacketsLeaveUnchangedInOrderAndOnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const rate = 8 * pacer.Mbps // a byte a microsecond
		s := newPacketShaper(checked(t, rate, func(c *Config) { c.Buffer.Time = 100 * time.Millisecond }))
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
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, socket.MaxDatagram), 1, 100).Draw(t, "sizes") {
			now += pacer.Time(rapid.IntRange(1, 5e7).Draw(t, "gap"))
			sendUntil(s, now, verify)
			data, dropped := bytes.Repeat([]byte{byte(i)}, size), s.overflowed
			if s.put(now, datagram{Datagram: socket.Datagram{Data: data}}); s.overflowed == dropped {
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
		run := func(rate pacer.Bitrate) Stats {
			s := newPacketShaper(checked(t, rate, func(config *Config) { config.Buffer = c.buffer }))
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
