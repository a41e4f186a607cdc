package cbr

import (
	"slices"
	"testing"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

const (
	ms      = time.Millisecond
	latency = 300 * ms

	packetBits = 8 * mpegts.PacketSize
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
	c := Config{Rate: rate, Packets: 7, Input: input, Latency: latency, MaxLatency: 10 * time.Second, Buffer: pacer.Size(rate / 8)}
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

// bytesAt is the size of frame that makes a service of about a rate, with its audio, tables and headers.
func bytesAt(rate pacer.Bitrate) int { return int(rate-175*pacer.Kbps) / 25 / 8 * 184 / 188 }

// air makes a multiplex's frames. size gives each one's video in bytes, and may meddle with the multiplex.
func air(b *tstest.Broadcast, count int, size func(i int) int) (all [][]byte) {
	for i := range count {
		all = append(all, b.Frame(nil, size(i)))
	}
	return all
}

// gop is the sizes of a service's frames at about a rate, with a key frame five times the others.
func gop(rate pacer.Bitrate) func(int) int {
	return func(i int) int {
		if i%25 == 0 {
			return bytesAt(rate) * 25 * 5 / 29
		}
		return bytesAt(rate) * 25 / 29
	}
}

func service() (*tstest.Broadcast, *tstest.Service) {
	s := tstest.NewService(1)
	return tstest.NewBroadcast(s), s
}

// compliant checks that the output is a clean copy of data that a hardware decoder accepts, but for the given checks.
func (r *rig) compliant(t failer, data [][]byte, allowed ...tstest.Check) (*tstest.Stream, *tstest.Verdict) {
	t.Helper()
	out, _ := r.clean(t, slices.Concat(data...))
	return out, r.judged(t, out, allowed...)
}

func (r *rig) judged(t failer, out *tstest.Stream, allowed ...tstest.Check) *tstest.Verdict {
	t.Helper()
	v := out.Judge(int64(r.Rate))
	if err := v.Only(func(f tstest.Fault) bool { return !slices.Contains(allowed, f.Check) }).Err(); err != nil {
		t.Fatalf("%v\n%+v", err, r.Stats())
	}
	if s := r.accounted(t); len(allowed) == 0 && (s.LateFrames+s.Overflows+s.Overflow+s.Discards > 0 || s.MisfitWarning() != "") {
		t.Fatalf("it reports harm that was not done: %+v", s)
	}
	return v
}

// placesOf returns where each of a PID's packets with a payload is in a stream.
func placesOf(stream []byte, pid mpegts.PID) (places []int) {
	for i := range len(stream) / mpegts.PacketSize {
		if p := (*mpegts.Packet)(stream[i*mpegts.PacketSize:]); p.PID() == pid && p.HasPayload() {
			places = append(places, i)
		}
	}
	return places
}

// timeOf returns how far into the output a packet is.
func (r *rig) timeOf(place int) time.Duration {
	return r.Rate.Rate().TimeFor(pacer.Size(place) * mpegts.PacketSize)
}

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
	if s.Received != s.Sent+s.Nulls+s.Overflow+s.Discarded+s.Incomplete+s.Queued {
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
