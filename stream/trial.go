package stream

import (
	"cmp"
	"context"
	"errors"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// tryFile runs a transport stream file through the shaper at a rate, and sends nothing.
func tryFile(ctx context.Context, s setup, file *inputFile, rate Rate) (stats Stats, err error) {
	s.Rate, s.Loop = rate, false
	shaper := newTSShaper(&s, mpegts.File)
	f := newFlow(shaper, []output{discard{}})
	run := &simulation{flow: f, cbr: shaper.cbr, source: newTSSource(file, false), whole: true}
	run.wait(ctx)
	stats.Rate = pacer.Bitrate(rate)
	f.report(run.now, &stats)
	return stats, cmp.Or(ctx.Err(), f.inputErr, shaper.err())
}

// refusal turns the damage done to a file into a refusal, with a rate that has been tried.
func refusal(ctx context.Context, s *setup, file *inputFile, stats *Stats) error {
	fault, ok := errors.AsType[*RateError](Damage(&Stats{}, stats))
	if !ok {
		return nil
	}
	fault.Refused = true
	// The estimate is seldom short. Where it is, steps of growing size find the rate.
	rate := max(stats.RateNeeded, fault.Rate+fault.Rate/100)
	for step := pacer.Bitrate(1); ; step *= 2 {
		fault.Needed = min(rate.RoundUp(), MaxRate)
		tried, err := tryFile(ctx, *s, file, Rate(fault.Needed))
		if err != nil {
			return err
		}
		if tried.TS.LateFrames == 0 || fault.Needed == MaxRate {
			return fault
		}
		rate = fault.Needed + fault.Needed*step/100
	}
}
