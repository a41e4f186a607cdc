package stream

import (
	"net/netip"

	"evenflow/internal/meter"
	"evenflow/internal/udp"
	"evenflow/pacer"
	"evenflow/rtp"
)

// flow is a stream as the pacing thread sees it: input, shaper, outputs. Only
// that thread touches it.
type flow struct {
	input   *netInput
	shaper  shaper
	outputs []*netOutput
	rtcp    *rtcpRelay // nil unless the input is rtp://

	rate     pacer.Rate
	prepared []byte
	spacing  meter.Spacing

	received, sent Count
	filtered       uint64
	sender         netip.AddrPort
	heard          pacer.Time

	ended   bool          // no more input will come
	emptied chan struct{} // closed once it has ended and all is sent
	scratch Stats
}

// receive is the way in.
func (f *flow) receive(now pacer.Time, d udp.Datagram) {
	if f.rtcp != nil && rtp.IsRTCP(d.Data) {
		f.rtcp.fromSender(now, d, sharedPort)
		return
	}
	f.received.add(len(d.Data))
	if !f.input.address.Accepts(d.From.Addr()) {
		f.filtered++
		return
	}
	if f.rtcp != nil && f.sender.IsValid() && d.From != f.sender {
		f.rtcp.senderOfReport = netip.AddrPort{} // that was the old sender's
	}
	f.sender, f.heard = d.From, now
	f.shaper.put(now, d)
}

// Due implements engine.Flow.
func (f *flow) Due() pacer.Time {
	due := f.shaper.due()
	if due == pacer.Never {
		f.spacing.Pause()
		if f.ended && f.emptied != nil {
			close(f.emptied)
			f.emptied = nil
		}
	}
	return due
}

// Prepare implements engine.Flow.
func (f *flow) Prepare(at pacer.Time, early bool) (ok bool) {
	if f.prepared, ok = f.shaper.next(at); ok && early {
		f.outputs[0].media.Stage(f.prepared, f.outputs[0].to)
	}
	return ok
}

// Send is the way out. It implements engine.Flow.
func (f *flow) Send(now pacer.Time) {
	for _, o := range f.outputs {
		o.write(now, f.prepared)
	}
	f.sent.add(len(f.prepared))
	f.spacing.Observe(now, f.rate.TimeFor(pacer.Size(len(f.prepared))))
	f.shaper.sent(now)
	if f.rtcp != nil {
		f.rtcp.mediaSent(now)
	}
}

func (f *flow) queued() uint64 {
	f.shaper.report(&f.scratch)
	return f.scratch.Queued.Datagrams
}

// report fills stats, whose Outputs has room for every output.
func (f *flow) report(now pacer.Time, stats *Stats) {
	stats.Received, stats.Sent = f.received, f.sent
	stats.Sender, stats.Silence = f.sender, now.Sub(f.heard)
	stats.Dropped[Filtered] = f.filtered
	stats.Dropped[Kernel] = f.input.media.KernelDrops()
	stats.Received.Datagrams += stats.Dropped[Kernel]
	f.shaper.report(stats)
	if f.rtcp != nil {
		stats.RTCP = f.rtcp.stats
	}
	for _, o := range f.outputs {
		stats.Outputs = append(stats.Outputs, o.report(now))
	}
}

func (f *flow) close() {
	f.input.close()
	for _, o := range f.outputs {
		o.close()
	}
}
