// Package pipeline is one stream's way from its inputs to its outputs:
//
//	inlets -> ingress stages -> shaper -> egress stages -> outlets
//
// A [Pipeline] has no goroutine or clock. A [Driver] owns and runs it, either on a pacing
// thread or on a virtual clock. Inputs and outputs that can block run on goroutines of
// their own, behind a feed or a [Spool].
package pipeline

import (
	"slices"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/egress"
	"evenflow/internal/engine"
	"evenflow/internal/ingress"
	"evenflow/internal/meter"
	"evenflow/internal/shape"
	"evenflow/internal/stats"
	"evenflow/pacer"
	"evenflow/rtp"
)

// fullPause is how long a pipeline whose input can wait leaves its outputs alone while all are full.
const fullPause = 2 * time.Millisecond

// Pipeline is an engine.Flow. Only its driver may call it.
type Pipeline struct {
	options Options
	inlets  []*Inlet
	stages  *ingress.Chain
	// The last shaper takes the input, and the first sends. There are several only
	// while one that a change has replaced sends what it still holds.
	shapers []*shape.Shaper
	egress  egress.Chain
	outlets []*Outlet
	rtcp    rtcpRelay
	link    reservation

	prepared    datagram.Datagram
	pausedUntil pacer.Time
	lineFree    pacer.Time // when the last datagram has had its time at the rate
	spacing     meter.Spacing
	history     stats.HistoryRing
	counts      stats.Stream // its own, and those of the parts that it has replaced
	scratch     stats.Stream

	ended    bool  // no more input will come
	inputErr error // why not, unless it just came to its end
	finished bool
	done     chan struct{} // closed once finished is set
}

func newPipeline() *Pipeline {
	return &Pipeline{
		egress: egress.NewChain(), rtcp: rtcpRelay{byes: egress.NewBYEQueue()},
		spacing: meter.Spacing{Errors: meter.NewDurations(meter.Coarse)}, done: make(chan struct{}),
	}
}

func (p *Pipeline) receivingShaper() *shape.Shaper { return p.shapers[len(p.shapers)-1] }

// receive takes media from an inlet.
func (p *Pipeline) receive(now pacer.Time, d *datagram.Datagram) {
	p.counts.Received.Add(len(d.Data))
	p.history.AddInput(now, len(d.Data))
	for _, o := range p.outlets {
		if o.endpoint.PacesItself && d.Format == datagram.Plain {
			if _, isRTP := rtp.ParseHeader(d.Data); isRTP || rtp.IsRTCP(d.Data) {
				o.output.Write(now, d)
			}
		}
	}
	p.stages.Put(now, d)
}

// shape takes what the ingress stages pass on.
func (p *Pipeline) shape(now pacer.Time, d *datagram.Datagram) { p.receivingShaper().Put(now, d) }

// room returns how many bytes an input that can wait may bring now.
func (p *Pipeline) room() int { return p.receivingShaper().Room() }

func (p *Pipeline) endIfInputsHave(now pacer.Time) {
	if !p.ended && !slices.ContainsFunc(p.inlets, func(in *Inlet) bool { return !in.ended }) {
		p.ended = true
		p.stages.Flush(now)
		p.receivingShaper().End()
	}
}

// drain ends the input before its time.
func (p *Pipeline) drain(now pacer.Time) {
	for _, in := range p.inlets {
		in.ended = true
	}
	p.ended, p.counts.Draining = true, true
	p.stages.Flush(now)
	for _, s := range p.shapers {
		s.Cut()
	}
}

func (p *Pipeline) finish() {
	if !p.finished {
		p.finished = true
		close(p.done)
	}
}

// err returns why the pipeline finished, unless its input just came to its end.
func (p *Pipeline) err() error {
	if err := p.receivingShaper().Err(); p.inputErr == nil && err != nil && len(p.inlets) > 0 {
		return p.inlets[0].endpoint.InputError(err)
	}
	return p.inputErr
}

// Due implements engine.Flow. It finishes the pipeline if nothing more can be sent.
func (p *Pipeline) Due() pacer.Time {
	due := p.shapers[0].Due()
	if due == pacer.Never && len(p.shapers) > 1 {
		due = p.lineFree // then Prepare turns to the next shaper
	}
	due = min(due, p.stages.Due())
	if due == pacer.Never && p.ended || p.receivingShaper().Err() != nil {
		p.finish()
	}
	if due == pacer.Never || p.finished {
		p.spacing.Pause()
		return pacer.Never
	}
	return max(due, p.pausedUntil)
}

// Prepare implements engine.Flow.
func (p *Pipeline) Prepare(at pacer.Time) (offer engine.Offer, ok bool) {
	if !p.outputsAllowSend(at) {
		return offer, false
	}
	p.stages.Expire(at)
	if len(p.shapers) > 1 && p.shapers[0].Due() == pacer.Never {
		p.retireShaper(at)
		return offer, false
	}
	if !p.shapers[0].Next(at, &p.prepared) {
		p.resumeInputs()
		return offer, false
	}
	p.egress.Apply(&p.prepared)
	return p.offer(at), true
}

// outputsAllowSend pauses or finishes the pipeline if no output is ready and there is a better course than dropping.
func (p *Pipeline) outputsAllowSend(at pacer.Time) bool {
	someOutputIs := func(state State) bool {
		return slices.ContainsFunc(p.outlets, func(o *Outlet) bool { return o.output.State() == state })
	}
	switch {
	case someOutputIs(Ready):
		return true
	case !someOutputIs(Full) && !someOutputIs(Unopened) && !p.options.OutlivesOutputs:
		p.finish()
		return false
	case someOutputIs(Full) && p.options.InputCanWait:
		p.pausedUntil = at.Add(fullPause)
		return false
	}
	return true
}

// Stage implements engine.Flow.
func (p *Pipeline) Stage() {
	if first := p.outlets[0]; !p.link.heldBack && first.takesPaced(&p.prepared) {
		first.output.Stage(&p.prepared)
	}
}

// Send implements engine.Flow. It is the way out.
func (p *Pipeline) Send(now pacer.Time, wait pacer.Wait) {
	d := &p.prepared
	d.Left = now
	for _, o := range p.outlets {
		switch {
		case !o.takesPaced(d), p.link.heldBack && o.onWire(d) > 0:
		case o.endpoint.TSOnly && d.Format == datagram.Plain && p.options.Shape.Mode != stats.Packets: // in that mode we do not look
			o.stats.Failed++
			o.stats.LastError = errNotTS
		default:
			o.output.Write(now, d)
			o.stats.Offered.Add(int(o.onWire(d)))
		}
	}
	size := len(d.Payload())
	takes := p.shapers[0].Sent(now, wait)
	if p.link.heldBack {
		p.counts.Withheld++
	} else {
		p.counts.Sent.Add(size)
		p.history.AddOutput(now, size, takes)
	}
	p.spacing.Observe(now, takes)
	p.lineFree = now.Add(takes)
	p.releaseBYEs(now)
	p.resumeInputs()
}

// resumeInputs wakes the inputs that were waiting for room.
func (p *Pipeline) resumeInputs() {
	for _, in := range p.inlets {
		if in.feed != nil {
			in.feed.resume()
		}
	}
}

// report fills s. Its lists should have room for every input and output, so that the thread need not allocate.
func (p *Pipeline) report(now pacer.Time, s *stats.Stream) {
	inputs, outputs := s.Inputs, s.Outputs
	*s = stats.Stream{
		Draining: p.counts.Draining, Received: p.counts.Received, Sent: p.counts.Sent, Withheld: p.counts.Withheld, RTCP: p.counts.RTCP,
		Linked: p.link.shared.exists(), Reserved: p.link.reserved, HeldBack: p.link.heldBack, Inputs: inputs, Outputs: outputs,
	}
	p.stages.Report(s)
	p.receivingShaper().Report(s)
	for _, earlier := range p.shapers[:len(p.shapers)-1] {
		p.addCountsOf(earlier.Report, s)
	}
	s.AddCounts(&p.counts)
	p.history.Report(now, &s.History)
	for _, in := range p.inlets {
		s.Inputs = append(s.Inputs, in.report(now))
		addInputDrops(&s.Inputs[len(s.Inputs)-1], s)
	}
	for _, o := range p.outlets {
		s.Outputs = append(s.Outputs, o.report(now))
	}
}

func (p *Pipeline) addCountsOf(report func(*stats.Stream), to *stats.Stream) {
	p.scratch = stats.Stream{}
	report(&p.scratch)
	to.AddCounts(&p.scratch)
}

func addInputDrops(in *stats.Input, to *stats.Stream) {
	to.Dropped[stats.Kernel] += in.Kernel
	to.Dropped[stats.Filtered] += in.Filtered
	to.Received.Datagrams += in.Kernel + in.Filtered
}
