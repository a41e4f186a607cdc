package mpegts

import (
	"testing"
	"time"

	"evenflow/internal/tstest"
	"evenflow/pacer"
)

const (
	ms      = time.Millisecond
	latency = 300 * ms
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig drives a shaper on a virtual clock.
type rig struct {
	*Shaper
	now   pacer.Time
	out   []byte
	times []pacer.Time
	watch func(datagram []byte) // if set, takes the place of out and times
}

func newRig(input Input, rate pacer.Bitrate, change ...func(*Config)) *rig {
	c := Config{Rate: rate, Packets: 7, Input: input, Latency: latency, Buffer: pacer.Size(rate / 8)}
	for _, f := range change {
		f(&c)
	}
	return &rig{Shaper: NewShaper(c), now: pacer.Time(time.Hour)}
}

func (r *rig) step() {
	r.now = max(r.now, r.Due())
	datagram, _ := r.Next(r.now)
	if datagram == nil {
		return
	}
	if r.watch != nil {
		r.watch(datagram)
	} else {
		r.out, r.times = append(r.out, datagram...), append(r.times, r.now)
	}
	r.Sent(r.now)
}

func (r *rig) wait(d time.Duration) { r.until(r.now.Add(d)) }

func (r *rig) until(t pacer.Time) {
	for r.Due() <= t {
		r.step()
	}
	r.now = max(r.now, t)
}

// put offers data now. A file or pipe waits for room.
func (r *rig) put(data []byte) {
	for len(data) > 0 && r.Err() == nil {
		n := min(len(data), 1472)
		if r.Input != Network {
			if n = min(len(data), r.Room()); n == 0 {
				r.step()
				continue
			}
		}
		r.Put(r.now, r.now, data[:n])
		data = data[n:]
	}
}

// play offers frames, each in its own time unless the input is a file.
func (r *rig) play(frames [][]byte) *rig {
	for _, frame := range frames {
		if r.put(frame); r.Input != File {
			r.wait(tstest.FrameInterval)
		}
	}
	return r
}

func (r *rig) finish() *rig {
	for r.End(); r.Due() != pacer.Never; {
		r.step()
	}
	return r
}

// frames makes a programme's frames. size gives each one's packets, and may meddle with the programme.
func frames(p *tstest.Programme, count int, size func(i int) int) (all [][]byte) {
	for i := range count {
		all = append(all, p.Frame(nil, size(i)))
	}
	return all
}

func steady(packets int) func(int) int { return func(int) int { return packets } }

// packetsAt is the size of frame that makes a rate.
func packetsAt(rate pacer.Bitrate) int { return int(rate / 25 / packetBits) }

func read(t failer, data []byte) *tstest.Stream {
	t.Helper()
	s, err := tstest.Read(data)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return s
}

// clean checks what must hold of any output, and returns it and its source.
func (r *rig) clean(t failer, data []byte) (out, source *tstest.Stream) {
	t.Helper()
	out, source = read(t, r.out), read(t, data)
	if err := out.Constant(source, int64(r.Rate)); err != nil {
		t.Fatalf("%v", err)
	}
	r.accounted(t)
	return out, source
}

func (r *rig) accounted(t failer) Stats {
	t.Helper()
	s := r.Stats()
	if s.Received != s.Sent+s.Nulls+s.Overflow+s.Discarded+s.Queued {
		t.Fatalf("packets are unaccounted for: %+v", s)
	}
	return s
}

// length is how long the output lasts.
func (r *rig) length() time.Duration { return r.times[len(r.times)-1].Sub(r.times[0]) }

func eachInput(t *testing.T, test func(t *testing.T, input Input)) {
	for input, name := range []string{Network: "network", Pipe: "pipe", File: "file"} {
		t.Run(name, func(t *testing.T) { test(t, Input(input)) })
	}
}
