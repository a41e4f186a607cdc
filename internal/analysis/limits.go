package analysis

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Limits are thresholds that an input's main flows must keep. One that is nil is not checked.
type Limits struct {
	MaxJitter      *time.Duration `placeholder:"TIME" help:"Exit 1 if RFC 3550 jitter ever passes this, such as 5ms."`
	MaxLoss        *Loss          `placeholder:"LOSS" help:"Exit 1 if more packets than this are lost: a count such as 0, or a share such as 0.1%."`
	MaxDelayFactor *time.Duration `placeholder:"TIME" help:"Exit 1 if the delay factor ever passes this, such as 50ms."`
	MaxErrors      *uint64        `placeholder:"N" help:"Exit 1 if a transport stream has more errors than this of TR 101 290's priorities 1 and 2."`
}

// Loss is a number of packets, or a share of those expected.
type Loss struct {
	amount  float64
	percent bool
}

// UnmarshalText reads "3" or "0.1%".
func (l *Loss) UnmarshalText(text []byte) (err error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	l.amount, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
	l.percent = percent
	if err != nil || !(l.amount >= 0) || !percent && l.amount != float64(int64(l.amount)) {
		return fmt.Errorf("%q is not a loss: write a count of packets such as 3, or a share such as 0.1%%", text)
	}
	return nil
}

// of returns a flow's loss in the limit's unit, packets or percent. A bare transport stream has no
// sequence numbers, so its continuity counters are used.
func (l *Loss) of(f *Flow) Figure {
	lost, received := f.Lost, Figure(f.Packets)-f.Duplicates
	if !lost.Known() && f.TS != nil {
		lost, received = Figure(f.TS.Missing), Figure(f.TS.Packets)
	}
	if l.percent {
		return 100 * lost / (lost + received)
	}
	return lost
}

// Check returns an error for every limit that a result exceeds. Missing data is never a pass, so it
// also fails if part of the input went unmeasured, or if no flow has the figure that a limit needs.
func (l Limits) Check(r *Result) error {
	var faults []error
	if err := cmp.Or(r.Unread, r.Unmeasured); err != nil && l != (Limits{}) {
		faults = append(faults, fmt.Errorf("%q: the limits cannot be checked for all of it, as %w", r.Name, err))
	}
	check := func(what string, limit Figure, unit string, figure func(*Flow) Figure) {
		measured := false
		for _, f := range r.Main() {
			value := figure(f)
			measured = measured || value.Known()
			if value > limit {
				faults = append(faults, fmt.Errorf("%q, %s: %s is %.6g%s, which is over the limit of %.6g%s", r.Name, f.Title(), what, value, unit, limit, unit))
			}
		}
		if !measured {
			faults = append(faults, fmt.Errorf("%q: %s is unknown for every flow, so its limit cannot be checked", r.Name, what))
		}
	}
	if l.MaxJitter != nil {
		check("jitter", millis(*l.MaxJitter), " ms", func(f *Flow) Figure { return f.Jitter.Max })
	}
	if l.MaxDelayFactor != nil {
		check("the delay factor", millis(*l.MaxDelayFactor), " ms", func(f *Flow) Figure { return f.DelayFactor })
	}
	if l.MaxLoss != nil {
		unit := ""
		if l.MaxLoss.percent {
			unit = "%"
		}
		check("the loss of packets", Figure(l.MaxLoss.amount), unit, l.MaxLoss.of)
	}
	if l.MaxErrors != nil {
		check("the count of errors of priority 1 and 2", Figure(*l.MaxErrors), "", func(f *Flow) Figure {
			if f.TS == nil {
				return Unknown
			}
			return Figure(f.TS.Failures())
		})
	}
	for _, f := range r.Main() {
		if f.Cut > 0 && (f.Kind == TS && l.MaxLoss != nil || f.IsTS() && l.MaxErrors != nil) {
			faults = append(faults, fmt.Errorf("%q, %s: its content cannot be checked, as its packets are cut short: capture with `tcpdump -s 0`", r.Name, f.Title()))
		}
		if f.CollidesWith != nil && l.MaxErrors != nil {
			faults = append(faults, fmt.Errorf("%q, %s: a receiver would have errors without end, as it collides with %v", r.Name, f.Title(), f.CollidesWith))
		}
	}
	return errors.Join(faults...)
}
