package plan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"evenflow/internal/analysis"
	"evenflow/internal/capture"
	"evenflow/pacer"
	"evenflow/stream"
)

func (plan *Plan) measure(ctx context.Context, path, selector string, asOne bool) (*analysis.Result, error) {
	filter, err := capture.ParseFilter(selector)
	if err != nil {
		return nil, &stream.ConfigError{Key: "flow", Err: err}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	result, err := analysis.Read(ctx, plan.Input, file, analysis.Options{Filter: filter, AsOne: asOne, LongestSilence: capture.LongestReplayedSilence})
	if err != nil {
		return nil, err
	}
	return result, result.Empty()
}

// chooseFlow picks the largest flow. Unless that is a transport stream, it includes any others with
// the same destination, because a relay takes everything that comes to its port.
func (plan *Plan) chooseFlow(ctx context.Context, path string) error {
	result, err := plan.measure(ctx, path, plan.Flow, false)
	if err != nil {
		return err
	}
	main := result.Main()
	f := main[0]
	plan.largest, plan.Before, plan.Title, plan.selector, plan.Notes = f, f, f.Title(), plan.Flow+","+f.Selector, result.Warnings
	others := slices.DeleteFunc(slices.Clone(main[1:]), func(other *analysis.Flow) bool { return *other.To == *f.To && f.TS == nil })
	if sharing := len(main) - len(others); sharing > 1 {
		plan.Title, plan.selector, plan.merged = fmt.Sprintf("%d flows to %v", sharing, f.To), fmt.Sprintf("%s,to=%v", plan.Flow, f.To), true
		if result, err = plan.measure(ctx, path, plan.selector, true); err != nil {
			return err
		}
		plan.Before = result.Flows[0]
	}
	switch {
	case len(others) > 0:
		plan.Notes = append(plan.Notes, fmt.Sprintf("this is the largest of %d flows: `evenflow analyze` lists them, and --flow chooses", len(main)))
	case plan.Flow != "" && f.SSRC.Known() && len(main) == 1:
		plan.Notes = append(plan.Notes, "a relay takes all that comes to its port, so if other flows share that, choose by the port")
	}
	if f.IsTS() && f.TS == nil {
		plan.Notes = append(plan.Notes, "the capture cut the transport stream's packets short, so this plan is for packets mode")
	}
	switch {
	case !plan.Before.Rate.Mean.Known() && f.From != nil:
		return errors.New("it is too short to have a rate: record a few seconds")
	case plan.Mode == stream.TS && f.TS == nil, plan.Mode == stream.Packets && f.From == nil:
		return &stream.ConfigError{Key: "mode", Err: fmt.Errorf("%s does not fit this input: leave it out", plan.Mode)}
	case !plan.Before.Rate.Mean.Known():
		return plan.timeWithoutPCRs(ctx, path)
	}
	return nil
}

// timeWithoutPCRs finds a file's length and mean rate by playing it at higher and higher rates, until that no longer shortens it.
func (plan *Plan) timeWithoutPCRs(ctx context.Context, path string) error {
	f, p := plan.Before, planner{ctx: ctx, config: stream.Defaults()}
	p.config.Input, p.config.Decoder = path, stream.SoftwareDecoder // so that no buffer holds it back
	found := func(length time.Duration, note string) error {
		f.Seconds, f.Rate.Mean = analysis.Figure(length.Seconds()), analysis.Figure(pacer.BitrateOf(pacer.Size(f.Bytes), length))
		plan.Notes = append(plan.Notes, "it has too few PCRs to go by, so "+note)
		return nil
	}
	before := time.Duration(math.MaxInt64)
	for rate := pacer.Mbps; rate <= stream.MaxRate; rate *= 4 {
		stats, err := p.try(rate, time.Second, nil)
		if err != nil {
			return err
		}
		length := rate.Rate().TimeFor(stats.Sent.Bytes)
		if length > before-before/10 {
			return found(length, "it is timed by its DTS")
		}
		before = length
	}
	if plan.Rate == 0 {
		return errors.New("it has no clock but its bytes, so it plays at whatever rate it is given: give --rate, as the rate that it was made at")
	}
	return found(plan.Rate.Rate().TimeFor(pacer.Size(f.Bytes)), "its bytes are its clock, and its length follows from the rate")
}
