package stream

import (
	"net/netip"
	"slices"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/udp"
	"evenflow/pacer"
)

// An output takes the datagrams of a flow. Only close may block.
type output interface {
	// stage does what it can of the next write ahead of time.
	stage(p packet)
	write(now pacer.Time, p packet)
	state() outputState
	report(now pacer.Time) OutputStats
	// close finishes the output. Unless keep is set, what it wrote is not wanted.
	close(keep bool) error
}

type outputState int

const (
	ready  outputState = iota
	choked             // a write now would be dropped
	dead               // for good
)

// chokedPause is how long a flow that can wait leaves choked outputs alone.
const chokedPause = 2 * time.Millisecond

// flow is the way from a stream's input to its outputs. One driver owns it: the
// pacing thread, or the virtual clock.
type flow struct {
	shaper  shaper
	outputs []output
	rtcp    *rtcpRelay // nil unless the input is rtp://

	// resume is set if the input can wait. It is called when there may be room for more.
	resume      func()
	pausedUntil pacer.Time

	prepared packet
	reframes bool // the output is not the input's RTP, so that RTCP does not describe it
	spacing  meter.Spacing

	received, sent Count
	sender         netip.AddrPort
	heard          pacer.Time

	draining bool
	ended    bool  // no more input will come
	inputErr error // why not, unless it just came to its end
	finished bool
	done     chan struct{} // closed once finished is set
	scratch  Stats
}

func newFlow(shaper shaper, outputs []output) *flow {
	return &flow{shaper: shaper, outputs: outputs, spacing: meter.Spacing{Errors: meter.NewDurations(meter.Coarse)}, done: make(chan struct{})}
}

// receive is the way in.
func (f *flow) receive(now pacer.Time, d udp.Datagram) {
	f.received.add(len(d.Data))
	if f.rtcp != nil && f.sender.IsValid() && d.From != f.sender {
		f.rtcp.senderChanged(f.heard)
	}
	f.sender, f.heard = d.From, now
	f.shaper.put(now, d)
}

func (f *flow) end(now pacer.Time) {
	if !f.ended {
		f.ended = true
		f.shaper.end(now)
	}
}

// Due implements engine.Flow.
func (f *flow) Due() pacer.Time {
	due := f.shaper.due()
	if due == pacer.Never && f.ended || f.shaper.err() != nil {
		f.finish()
	}
	if due == pacer.Never || f.finished {
		f.spacing.Pause()
		return pacer.Never
	}
	return max(due, f.pausedUntil)
}

func (f *flow) finish() {
	if !f.finished {
		f.finished = true
		close(f.done)
	}
}

// Prepare implements engine.Flow.
func (f *flow) Prepare(at pacer.Time, early bool) (ok bool) {
	if !f.someOutputIs(ready) {
		if !f.someOutputIs(choked) {
			f.finish()
			return false
		}
		if f.resume != nil {
			f.pausedUntil = at.Add(chokedPause)
			return false
		}
	}
	if f.prepared, ok = f.shaper.next(at); ok && early {
		f.outputs[0].stage(f.prepared)
	} else if !ok && f.resume != nil {
		f.resume()
	}
	return ok
}

func (f *flow) someOutputIs(state outputState) bool {
	return slices.ContainsFunc(f.outputs, func(o output) bool { return o.state() == state })
}

// Send is the way out. It implements engine.Flow.
func (f *flow) Send(now pacer.Time) {
	for _, o := range f.outputs {
		o.write(now, f.prepared)
	}
	f.sent.add(len(f.prepared.payload()))
	f.reframes = f.prepared.header > 0
	f.spacing.Observe(now, f.shaper.sent(now))
	if f.rtcp != nil {
		f.rtcp.mediaSent(now)
	}
	if f.resume != nil {
		f.resume()
	}
}

func (f *flow) queued() uint64 {
	f.scratch = Stats{}
	f.shaper.report(&f.scratch)
	return f.scratch.Queued.Datagrams
}

// report fills stats, whose Outputs has room for every output.
func (f *flow) report(now pacer.Time, stats *Stats) {
	stats.Received, stats.Sent = f.received, f.sent
	stats.Sender, stats.Silence = f.sender, now.Sub(f.heard)
	stats.Draining = f.draining
	f.shaper.report(stats)
	if f.rtcp != nil {
		stats.RTCP = f.rtcp.stats
	}
	for _, o := range f.outputs {
		stats.Outputs = append(stats.Outputs, o.report(now))
	}
}
