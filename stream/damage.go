package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

// RateError is a transport stream that does not fit its rate.
type RateError struct {
	Rate, Needed pacer.Bitrate
	// LateFrames missed both their DTS and their time in the source.
	LateFrames uint64
	// Dropped counts packets from the network that found the queue full.
	Dropped uint64
	// Refused is set if this was found before anything was sent or kept.
	Refused bool
}

func (e *RateError) Error() string {
	if e.Refused {
		return fmt.Sprintf("%v is too low for this file, as frames would reach the decoder late (%d of them): it needs a rate of %v", e.Rate, e.LateFrames, e.Needed)
	}
	harm := fmt.Sprintf("frames reached the decoder late (%d)", e.LateFrames)
	if e.Dropped > 0 {
		harm += fmt.Sprintf(" and packets were dropped (%d)", e.Dropped)
	}
	if e.Needed <= e.Rate {
		return harm + ": the rate is enough, but the input came late or in one lump: send it in real time (ffmpeg -re), or raise the latency"
	}
	return fmt.Sprintf("%s: %v is too low for this stream, which needs a rate of %v", harm, e.Rate, e.Needed)
}

// Damage returns a *RateError if a transport stream was harmed between two snapshots, or else nil.
func Damage(before, now *Stats) error {
	e := &RateError{
		Rate: now.Rate, Needed: now.RateAdvised(),
		LateFrames: now.TS.LateFrames - before.TS.LateFrames, Dropped: now.TS.Overflow - before.TS.Overflow,
	}
	if e.LateFrames+e.Dropped == 0 {
		return nil
	}
	return e
}

// ErrVariable is a stream at [SourceRate] that did not stay constant.
var ErrVariable = errors.New("the source's rate has not stayed constant, so neither has the output's: give a rate in bits a second to have it made constant")

// refusal returns what went wrong in a run through a whole file, if anything. A rate that it names has been tried.
func refusal(ctx context.Context, s setup, file *inputFile, stats *Stats, failure error) (err error) {
	if variable, ok := errors.AsType[*mpegts.VariableError](failure); ok {
		variable.Needed, err = rateThatFits(ctx, s, file, max(variable.Needed, mpegts.MinRate))
		return cmp.Or(err, s.inputFault(variable))
	}
	fault, ok := errors.AsType[*RateError](Damage(&Stats{}, stats))
	if failure != nil || !ok {
		return failure
	}
	fault.Refused = true
	fault.Needed, err = rateThatFits(ctx, s, file, max(stats.RateNeeded, fault.Rate+fault.Rate/100))
	return cmp.Or(err, error(fault))
}

// rateThatFits tries an estimate on a file. That is seldom short; where it is, steps of growing size find the rate.
func rateThatFits(ctx context.Context, s setup, file *inputFile, rate pacer.Bitrate) (pacer.Bitrate, error) {
	for step := pacer.Bitrate(1); ; step *= 2 {
		rate = min(rate.RoundUp(), MaxRate)
		s.Rate = Rate(rate)
		if tried, err := simulate(ctx, s, file, nil); err != nil || tried.TS.LateFrames == 0 || rate == MaxRate {
			return rate, err
		}
		rate += rate * step / 100
	}
}
