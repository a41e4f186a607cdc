// Package plan finds the settings that a recorded stream needs, by trying them on
// the relay's own shapers. That is why a plan cannot disagree with the relay.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"evenflow/internal/analysis"
	"evenflow/internal/capture"
	"evenflow/internal/endpoint"
	"evenflow/internal/meter"
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/scheme"
	"evenflow/pacer"
	"evenflow/stream"
)

const (
	defaultMaxDelay = 200 * time.Millisecond
	// largestDatagram is added to a trial's buffer, so that a datagram of any size fits on top of the
	// delay.
	largestDatagram = 1 << 16
)

// Request is what to plan for.
type Request struct {
	Input    string         `arg:"" help:"A capture, a transport stream file, or - for stdin."`
	MaxDelay *time.Duration `xor:"goal" placeholder:"TIME" help:"Find the lowest rate that delays no packet by more (200ms, unless a transport stream's latency needs more)."`
	Rate     pacer.Bitrate  `xor:"goal" placeholder:"RATE" help:"Find the delay and buffer that this rate needs."`
	Flow     string         `placeholder:"FLOW" help:"The flow to plan for, as for analyze. By default, the largest."`
	Mode     stream.Mode    `default:"auto" help:"As for relay: auto, ts or packets."`
	Decoder  stream.Decoder `default:"hardware" help:"As for relay: hardware or software."`
}

// Plan is the recommended settings, and the results of simulating them.
type Plan struct {
	Request
	Before, After *analysis.Flow
	// Title names what is planned for, and Notes qualify the plan.
	Title string
	Notes []string
	// Limit is the delay that the rate was chosen for.
	Limit time.Duration
	// Unsteady is how far apart the delays of a live source's packets are, if the latency was raised for that.
	Unsteady time.Duration

	largest  *analysis.Flow
	selector string
	merged   bool // Before is several flows

	Config stream.Config
	Stats  stream.Stats
	// AtMean is set if the chosen rate is the stream's mean or, if Constant, its own constant rate. A lower
	// one might do for the recording, but not for a stream that continues.
	AtMean, Constant bool
	// Choices are the outcomes at other rates, and at the plan's.
	Choices []stream.Stats
}

// planner runs trials.
type planner struct {
	ctx    context.Context
	config stream.Config
	mean   pacer.Bitrate
}

// Make makes a plan.
func Make(ctx context.Context, r Request) (*Plan, error) {
	if r.MaxDelay != nil && *r.MaxDelay <= 0 {
		return nil, &stream.ConfigError{Key: "max-delay", Err: errors.New("it must be above zero, such as 200ms")}
	}
	if endpoint.IsSocket(r.Input) {
		return nil, &stream.ConfigError{Key: "input", Err: errors.New("a plan needs a recording: make one with `tcpdump -w capture.pcap`")}
	}
	path, remove, err := rereadable(ctx, r.Input)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", scheme.Name(r.Input), err)
	}
	defer remove()
	plan := &Plan{Request: r}
	if r.MaxDelay != nil {
		plan.Limit = *r.MaxDelay
	}
	if err := plan.chooseFlow(ctx, path); err != nil {
		return nil, fmt.Errorf("%q: %w", scheme.Name(r.Input), err)
	}
	p := plan.planner(ctx, path)
	rate := r.Rate
	if p.config.Mode == stream.TS && plan.Before.From != nil {
		err = p.chooseLatency(plan)
	}
	if rate == 0 && err == nil {
		plan.Limit = cmp.Or(plan.Limit, defaultMaxDelay)
		rate, err = p.lowestRate(plan.Limit)
		plan.AtMean = rate == p.mean.RoundUp()
	}
	if err != nil {
		return nil, err
	}
	return plan, p.complete(plan, rate)
}

// rereadable returns a path to the input that can be read many times.
func rereadable(ctx context.Context, input string) (path string, remove func(), err error) {
	from := os.Stdin
	if input != "-" {
		if from, err = os.Open(input); err != nil {
			return "", nil, fmt.Errorf("cannot open it: %w", errors.Unwrap(err))
		}
		defer from.Close()
		if info, err := from.Stat(); err == nil && (info.Mode().IsRegular() || info.IsDir()) {
			return input, func() {}, nil
		}
	}
	to, err := os.CreateTemp("", "evenflow-plan-*")
	if err != nil {
		return "", nil, err
	}
	remove = func() { _ = os.Remove(to.Name()) }
	_, err = io.Copy(to, capture.Interruptible(ctx, from))
	if err = errors.Join(err, to.Close()); err != nil {
		remove()
	}
	return to.Name(), remove, err
}

func (plan *Plan) planner(ctx context.Context, path string) *planner {
	f := plan.Before
	p := &planner{ctx: ctx, config: stream.Defaults(), mean: pacer.Bitrate(f.Rate.Mean)}
	p.config.Input, p.config.Mode, p.config.Decoder = path, plan.Mode, cmp.Or(plan.Decoder, p.config.Decoder)
	if f.From != nil {
		p.config.Flow = plan.selector
	}
	switch {
	case plan.Mode == stream.Auto && f.TS == nil:
		p.config.Mode = stream.Packets
	case plan.Mode == stream.Auto:
		p.config.Mode = stream.TS
	}
	if p.config.Mode == stream.TS && f.TS != nil {
		content := float64(p.mean) * float64(1-f.TS.NullShare/100)
		if f.From != nil {
			content *= mpegts.PacketSize / float64(f.TS.PacketSize)
		}
		// A live encoder that sends nulls may fill them with content at any time.
		if plan.Constant = f.From != nil && f.TS.NullShare > 0 && len(f.TS.Clocks) > 0 && f.TS.Clocks[0].Rate.Known(); plan.Constant {
			const measuredWithin = 20e-6 // so that 1M is not rounded up to 1.01M
			content = float64(f.TS.Clocks[0].Rate) * (1 - measuredWithin)
		}
		p.mean = max(pacer.Bitrate(content), cbr.MinRate)
	} else if f.Kind == analysis.TSInRTP {
		p.mean += pacer.BitrateOf(pacer.Size(12*(f.Packets-1)), (f.Seconds * 1000).Duration())
	}
	p.mean = min(max(p.mean, stream.MinRate), stream.MaxRate)
	return p
}

// try runs the recording at a rate, with a buffer of about the given time.
func (p *planner) try(rate pacer.Bitrate, buffer time.Duration, each func(*capture.Datagram)) (stream.Stats, error) {
	c := p.config
	c.Rate = stream.Rate(rate)
	size := rate.Rate().SizeIn(buffer) + largestDatagram
	c.Buffer = pacer.Depth{Size: min(size, stream.MaxBuffer, rate.Rate().SizeIn(stream.MaxBufferTime))}
	if each == nil {
		return stream.Simulate(p.ctx, c, nil)
	}
	return stream.Simulate(p.ctx, c, func(at pacer.Time, data []byte) { each(&capture.Datagram{At: at, Size: len(data), Data: data}) })
}

func dropped(s *stream.Stats) uint64 { return s.Dropped[stream.Overflow] + s.TS.Overflow }

// tryUnlimited repeats try with larger and larger buffers, until nothing overflows or the buffer is at
// its limit.
func (p *planner) tryUnlimited(rate pacer.Bitrate) (stats stream.Stats, err error) {
	for buffer := 2 * time.Second; ; buffer *= 8 {
		if stats, err = p.try(rate, buffer, nil); err != nil || dropped(&stats) == 0 || buffer > stream.MaxBufferTime {
			return stats, err
		}
	}
}

// lowestRate returns the lowest rate, to three significant digits and no less than the mean, at which
// nothing is lost, late or delayed by more than limit.
func (p *planner) lowestRate(limit time.Duration) (rate pacer.Bitrate, err error) {
	works := func(rate pacer.Bitrate) bool {
		var s stream.Stats
		if err == nil {
			s, err = p.try(rate, max(limit, time.Second), nil)
		}
		return err != nil || s.Overload() == nil && s.MaxDelay <= limit
	}
	// A transport stream's trial takes time in proportion to its rate, so the search stops well short of the highest.
	highest := stream.MaxRate
	if p.config.Mode == stream.TS {
		highest = min(100*p.mean, highest)
	}
	low, high := pacer.Bitrate(0), p.mean.RoundUp()
	for ; !works(high); low, high = high, min((2*high).RoundUp(), highest) {
		if high == highest {
			return 0, fmt.Errorf("no rate up to %v keeps the delay within %v: allow more with --max-delay", highest.RoundUp(), limit)
		}
	}
	for low > 0 {
		middle := ((low + high) / 2).RoundUp()
		if middle >= high {
			break
		}
		if works(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high, err
}

// coverUnsteadyArrivals raises the latency by the spread of the network's delay, if without that the rate would have to make up for it.
func (p *planner) coverUnsteadyArrivals(plan *Plan) error {
	const step = 100 * time.Millisecond
	var spread time.Duration
	for _, c := range plan.Before.TS.Clocks {
		if c.ArrivalJitter.Known() {
			spread = max(spread, c.ArrivalJitter.Duration())
		}
	}
	if spread < step {
		return nil
	}
	covered := *p
	covered.config.Latency = min((p.config.Latency + spread).Round(step), stream.MaxLatency)
	rate, err := covered.lowestRate(2 * stream.MaxLatency)
	if err != nil {
		return err
	}
	stats, err := p.tryUnlimited(rate + rate/20)
	if err == nil && (stats.Overload() != nil || stats.TS.Slips > 0) {
		*p, plan.Unsteady = covered, spread
	}
	return err
}

// chooseLatency fits a live transport stream's latency to the delay allowed.
// Packets that come early wait longer than the latency, whatever the rate.
func (p *planner) chooseLatency(plan *Plan) error {
	const slack = 10 * time.Millisecond
	if plan.Limit == 0 {
		if err := p.coverUnsteadyArrivals(plan); err != nil {
			return err
		}
	}
	ample := min(4*p.mean, stream.MaxRate)
	stats, err := p.tryUnlimited(ample)
	// A source that comes late by more than the latency needs a longer one.
	for ; err == nil && stats.TS.Slips > 0 && plan.Limit == 0 && 2*p.config.Latency < stream.MaxLatency; stats, err = p.tryUnlimited(ample) {
		p.config.Latency *= 2
	}
	if err != nil {
		return err
	}
	if plan.Limit == 0 {
		plan.Limit = meter.Round(stats.MaxDelay + 2*slack)
		return nil
	}
	early := max(stats.MaxDelay-p.config.Latency, 0)
	p.config.Latency = min((plan.Limit - early - slack).Truncate(time.Millisecond), stream.MaxLatency)
	if p.config.Latency < stream.MinLatency {
		return fmt.Errorf("this stream comes up to %v early or late by its own clock, so no rate keeps the delay within %v: allow more with --max-delay, or use --mode packets",
			meter.Round(early), plan.Limit)
	}
	return nil
}

// complete fills in the plan's settings and results at the chosen rate, and the results at a few other
// rates for comparison.
func (p *planner) complete(plan *Plan, rate pacer.Bitrate) (err error) {
	rates := []pacer.Bitrate{rate}
	for _, percent := range []pacer.Bitrate{105, 125, 150, 200, 400} {
		if other := min((p.mean * percent / 100).RoundUp(), stream.MaxRate); other*100 < rate*97 || other*100 > rate*103 {
			rates = append(rates, other)
		}
	}
	slices.Sort(rates)
	for _, r := range slices.Compact(rates) {
		stats, err := p.tryUnlimited(r)
		if err != nil {
			return err
		}
		plan.Choices = append(plan.Choices, stats)
		if r == rate {
			plan.Stats = stats
		}
	}
	plan.Config = p.config
	plan.Config.Rate, plan.Config.Buffer = stream.Rate(rate), pacer.Depth{Time: bufferFor(&plan.Stats)}
	if plan.Before.From == nil {
		return nil
	}
	after := analysis.New("", analysis.Options{AsOne: plan.merged})
	_, err = p.try(rate, plan.Config.Buffer.Time, func(d *capture.Datagram) {
		d.From, d.To = *plan.Before.From, *plan.Before.To
		after.Add(d)
	})
	if flows := after.Finish().Flows; len(flows) > 0 {
		plan.After = flows[0]
	}
	return err
}

// bufferFor returns a buffer size, as a time, that holds the trial's peak queue plus a quarter. It
// adds a margin because a real machine can be late where the virtual clock never is.
func bufferFor(s *stream.Stats) time.Duration {
	const step, latenessMargin = 10 * time.Millisecond, 50 * time.Millisecond
	most := s.Rate.Rate().TimeFor(s.MostQueued)
	return min((most + most/4 + latenessMargin + step).Truncate(step), stream.MaxBufferTime, s.Rate.Rate().TimeFor(stream.MaxBuffer).Truncate(step))
}
