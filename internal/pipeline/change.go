package pipeline

import (
	"slices"

	"evenflow/internal/egress"
	"evenflow/internal/ingress"
	"evenflow/internal/shape"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Options are all of a stream's settings that its pipeline depends on.
type Options struct {
	Ingress   ingress.Options
	Shape     shape.Options
	Precision timer.Precision
	Priority  pacer.Priority
	// AlwaysConstant is set if the output's rate is known to be constant before there is any input.
	AlwaysConstant bool
	// InputCanWait pauses the stream while its outputs are full.
	InputCanWait bool
	// OutlivesOutputs keeps the stream going when every output has failed, as they may come back.
	OutlivesOutputs bool
}

// Change is what to put in place in a pipeline. What is nil stays as it is. A pipeline starts
// with a change that sets everything, so one that is changed is made as a new one is.
type Change struct {
	Options *Options
	Inlets  []*Inlet
	Outlets []*Outlet
}

// parts is what a pipeline builds from its options. That allocates, so it is done off the pacing thread.
type parts struct {
	options                   Options
	stages                    *ingress.Chain
	shaper                    *shape.Shaper
	forwardLimit, returnLimit egress.RTCPLimit
}

func (p *Pipeline) build(o *Options) *parts {
	if o == nil {
		return nil
	}
	return &parts{
		options: *o, stages: ingress.NewChain(o.Ingress, p.shape), shaper: shape.New(o.Shape),
		forwardLimit: egress.NewRTCPLimit(o.Shape.Rate), returnLimit: egress.NewRTCPLimit(o.Shape.Rate),
	}
}

// apply makes a change. fresh was built from its options.
func (p *Pipeline) apply(now pacer.Time, c Change, fresh *parts) {
	newSource := c.Inlets != nil && !slices.ContainsFunc(c.Inlets, func(in *Inlet) bool { return in.pipeline == p })
	if c.Inlets != nil {
		p.setInlets(now, c.Inlets, newSource)
	}
	if fresh != nil {
		p.install(now, fresh, newSource)
	}
	if c.Outlets != nil {
		p.setOutlets(now, c.Outlets)
	}
	p.claimLink(now)
}

func (p *Pipeline) setInlets(now pacer.Time, inlets []*Inlet, newSource bool) {
	for _, in := range p.inlets {
		if !slices.Contains(inlets, in) {
			last := in.report(now)
			addInputDrops(&last, &p.counts)
		}
	}
	if newSource && p.stages != nil {
		p.stages.Flush(now)
	}
	for i, in := range inlets {
		in.pipeline, in.index = p, uint8(i)
	}
	p.inlets = inlets
}

func (p *Pipeline) setOutlets(now pacer.Time, outlets []*Outlet) {
	for _, o := range p.outlets {
		o.output.Collect(now, o.stats)
	}
	for _, o := range outlets {
		o.pipeline = p
	}
	p.outlets = outlets
}

// install puts new parts to work. The running shaper takes on the new settings if it can. If
// not, a new one takes the input, and sends once the old one has sent what it holds.
func (p *Pipeline) install(now pacer.Time, fresh *parts, newSource bool) {

	switch {
	case p.stages == nil:
		p.stages, p.shapers = fresh.stages, []*shape.Shaper{fresh.shaper}
		fresh.shaper.Start(now)
	case p.options.Shape.CanAdopt(&fresh.options.Shape):
		if newSource {
			p.receivingShaper().Replace()
			p.addCountsOf(p.stages.Report, &p.counts)
			p.stages, p.ended = fresh.stages, false
		} else {
			p.stages.Adopt(fresh.stages)
		}
		p.receivingShaper().Reconfigure(fresh.options.Shape)
		if len(p.shapers) == 1 {
			p.shapers[0].Start(now)
		}
	case !p.ended || newSource:
		p.stages.Flush(now)
		p.addCountsOf(p.stages.Report, &p.counts)
		if p.receivingShaper().End(); newSource {
			p.receivingShaper().Cut()
		}
		p.stages, p.shapers, p.ended = fresh.stages, append(p.shapers, fresh.shaper), false
	default:
		fresh.options.Shape = p.options.Shape // it has had all its input, and plays that out as it is
	}
	p.options, p.rtcp.forwardLimit, p.rtcp.returnLimit = fresh.options, fresh.forwardLimit, fresh.returnLimit
	p.resumeInputs()
}

// retireShaper turns from a shaper that has sent all it held to the next.
func (p *Pipeline) retireShaper(now pacer.Time) {
	p.addCountsOf(p.shapers[0].Report, &p.counts)
	p.shapers[0], p.shapers = nil, p.shapers[1:]
	p.shapers[0].Start(now)
	p.spacing.Pause()
	p.claimLink(now)
}
