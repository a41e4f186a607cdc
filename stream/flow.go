package stream

import (
	"net/netip"
	"slices"
	"time"

	"evenflow/internal/engine"
	"evenflow/internal/meter"
	"evenflow/pacer"
)

// An output takes the datagrams of a flow. Only close may block.
type output interface {
	// onWire returns the bytes that writing p puts on the link.
	onWire(p packet) pacer.Size
	// stage does what it can of the next write ahead of time.
	stage(p packet)
	write(now pacer.Time, p packet)
	state() outputState
	report(now pacer.Time) OutputStats
	// close finishes the output. Unless keep is set, what it wrote is not wanted.
	close(keep bool) error
}

// offLink is embedded in outputs that are not sockets.
type offLink struct{}

func (offLink) onWire(packet) pacer.Size { return 0 }
func (offLink) stage(packet)             {}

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
	setup   *setup
	shaper  shaper
	outputs []output
	viewers []*viewersOutput // those of outputs that also take datagrams as they arrive
	rtcp    []*rtcpRelay     // for each track that has RTCP

	// resume is set if the input can wait. It is called when there may be room for more.
	resume      func()
	pausedUntil pacer.Time

	link     *reservations // nil on the virtual clock
	priority pacer.Priority
	constant pacer.Bitrate // the rate that reserved is for
	reserved pacer.Bitrate
	raised   pacer.Time // when it last claimed more
	heldBack bool       // it is constant, and the link has no room for it

	prepared packet
	spacing  meter.Spacing
	history  recorder

	received, sent Count
	withheld       uint64
	sender         netip.AddrPort
	heard          pacer.Time

	draining bool
	ended    bool  // no more input will come
	inputErr error // why not, unless it just came to its end
	finished bool
	done     chan struct{} // closed once finished is set
}

func newFlow(s *setup, shaper shaper, outputs []output) *flow {
	f := &flow{shaper: shaper, spacing: meter.Spacing{Errors: meter.NewDurations(meter.Coarse)}, done: make(chan struct{})}
	f.configure(s, outputs, viewersAmong(outputs))
	return f
}

func (f *flow) configure(s *setup, outputs []output, viewers []*viewersOutput) {
	f.setup, f.priority, f.outputs, f.viewers, f.constant = s, s.priority, outputs, viewers, -1
}

// receive is the way in.
func (f *flow) receive(now pacer.Time, d datagram) {
	f.received.add(len(d.Data))
	f.history.add(now, len(d.Data), 0)
	if d.track == 0 || !f.sender.IsValid() {
		f.sender = d.From
	}
	f.heard = now
	for _, v := range f.viewers {
		v.tap(now, d)
	}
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
func (f *flow) Prepare(at pacer.Time) (offer engine.Offer, ok bool) {
	if !f.someOutputIs(ready) {
		if !f.someOutputIs(choked) {
			f.finish()
			return offer, false
		}
		if f.resume != nil {
			f.pausedUntil = at.Add(chokedPause)
			return offer, false
		}
	}
	if f.prepared, ok = f.shaper.next(at); !ok && f.resume != nil {
		f.resume()
	}
	if !ok || f.link == nil || f.link.link == 0 {
		f.heldBack = false
		return offer, ok
	}
	offer = engine.Offer{Rate: f.setup.bitrate.Rate(), Priority: f.priority}
	if f.reserve(at, f.prepared.constant); f.reserved > 0 {
		offer.Priority = pacer.Reserved
	}
	if !f.heldBack {
		for _, o := range f.outputs {
			offer.Size += o.onWire(f.prepared)
		}
	}
	return offer, true
}

func (f *flow) someOutputIs(state outputState) bool {
	return slices.ContainsFunc(f.outputs, func(o output) bool { return o.state() == state })
}

// Stage implements engine.Flow.
func (f *flow) Stage() {
	if !f.heldBack {
		f.outputs[0].stage(f.prepared)
	}
}

// Send is the way out. It implements engine.Flow.
func (f *flow) Send(now pacer.Time, wait pacer.Wait) {
	for _, o := range f.outputs {
		if !f.heldBack || o.onWire(f.prepared) == 0 {
			o.write(now, f.prepared)
		}
	}
	if size := len(f.prepared.payload()); f.heldBack {
		f.withheld++
	} else {
		f.sent.add(size)
		f.history.add(now, 0, size)
	}
	f.spacing.Observe(now, f.shaper.sent(now, wait))
	for _, r := range f.rtcp {
		r.mediaSent(now)
	}
	if f.resume != nil {
		f.resume()
	}
}

// report fills stats, whose Outputs has room for every output.
func (f *flow) report(now pacer.Time, stats *Stats) {
	stats.Received, stats.Sent = f.received, f.sent
	stats.Sender, stats.Silence = f.sender, now.Sub(f.heard)
	stats.Draining, stats.HeldBack, stats.Withheld, stats.Reserved = f.draining, f.heldBack, f.withheld, f.reserved
	stats.Linked = f.link != nil && f.link.link > 0
	stats.Rate = max(pacer.Bitrate(f.setup.Rate), 0)
	f.shaper.report(stats)
	f.history.report(now, &stats.History)
	for _, r := range f.rtcp {
		stats.RTCP.add(r.stats)
	}
	for _, o := range f.outputs {
		stats.Outputs = append(stats.Outputs, o.report(now))
	}
}
