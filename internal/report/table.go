// Package report presents the results of an analysis: as a table, JSON, CSV or a web page.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"evenflow/internal/analysis"
	"evenflow/internal/meter"
	"evenflow/pacer"
)

// The table shows up to mostDetailed flows in full, and up to mostListed more in one line each.
const (
	mostDetailed = 10
	mostListed   = 20
)

const (
	unknown    = "unknown"
	jitterNote = "RFC 3550 jitter compares arrivals with RTP timestamps, so spreading out a video frame raises it. " +
		"Judge spacing by the gaps and the delay factor."
)

func count(f analysis.Figure) string { return format(f, "%.0f") }

func format(f analysis.Figure, verb string) string {
	if !f.Known() {
		return unknown
	}
	return fmt.Sprintf(verb, float64(f))
}

// Rate formats a figure in bits a second.
func Rate(f analysis.Figure) string {
	if !f.Known() {
		return unknown
	}
	return pacer.Bitrate(f).Approx()
}

// Time formats a figure in milliseconds.
func Time(f analysis.Figure) string {
	if !f.Known() {
		return unknown
	}
	return meter.Round(f.Duration()).String()
}

// row is a labelled line of figures.
type row struct{ Label, Text string }

func rows(f *analysis.Flow) (all []row) {
	add := func(label, text string, args ...any) { all = append(all, row{label, fmt.Sprintf(text, args...)}) }
	add("packets", "%d in %s", f.Packets, Time(f.Seconds*1000))
	if f.Cut > 0 {
		all[0].Text += fmt.Sprintf(", %d cut short by the capture", f.Cut)
	}
	add("rate", "mean %s", Rate(f.Rate.Mean))
	add("peak", "%s over 1 ms, %s over 10 ms, %s over 100 ms, %s over 1 s",
		Rate(f.Rate.Peak1ms), Rate(f.Rate.Peak10ms), Rate(f.Rate.Peak100ms), Rate(f.Rate.Peak1s))
	if f.From != nil {
		g, e := f.Gap, f.GapError
		add("gaps", "min %s, mean %s, p50 %s, p90 %s, p99 %s, max %s", Time(g.Min), Time(g.Mean), Time(g.P50), Time(g.P90), Time(g.P99), Time(g.Max))
		add("gap error", "p50 %s, p90 %s, p99 %s; %s clumped", Time(e.P50), Time(e.P90), Time(e.P99), format(f.Clumped, "%.1f%%"))
		add("largest burst", "%s packets, %s bytes, in %s", count(f.Burst.Packets), count(f.Burst.Bytes), Time(f.Burst.Millis))
		add("delay factor", "%s, with a loss rate of %s (RFC 4445, worst second)", Time(f.DelayFactor), format(f.LossRate, "%.0f/s"))
		if f.Lost.Known() {
			add("loss", "%s lost, %s duplicates, %s reordered", count(f.Lost), count(f.Duplicates), count(f.Reordered))
		} else {
			add("loss", "unknown, as there are no sequence numbers")
		}
	}
	if f.ClockRate.Known() {
		add("jitter", "mean %s, max %s (RFC 3550, at %s Hz by %s)", Time(f.Jitter.Mean), Time(f.Jitter.Max), count(f.ClockRate), f.ClockSource)
	} else if f.SSRC.Known() {
		add("jitter", "unknown without the clock rate: give --clock-rate")
	}
	if ts := f.TS; ts != nil {
		add("TS", "%d packets of %d bytes, %s null; %d sync errors, %d continuity errors",
			ts.Packets, ts.PacketSize, format(ts.NullShare, "%.1f%%"), ts.SyncErrors, ts.ContinuityErrors)
		for _, c := range ts.Clocks {
			add(fmt.Sprint("PCR ", c.PID), "accuracy %s, longest interval %s, arrival jitter %s, clock offset %s, %d discontinuities",
				accuracy(c), Time(c.Interval), Time(c.ArrivalJitter), format(c.Offset, "%+.1f ppm"), c.Breaks)
		}
		add("DTS margin", "least %s", Time(ts.LeastMargin))
	}
	return all
}

func accuracy(c analysis.Clock) string {
	if c.Variable() {
		return Time(c.Accuracy/1e6) + " (the rate is variable)"
	}
	return Time(c.Accuracy / 1e6)
}

// Table writes results for people to read.
func Table(w io.Writer, results []*analysis.Result) error {
	var b strings.Builder
	hasJitter := false
	for _, r := range results {
		fmt.Fprintf(&b, "%q%s\n", r.Name, overview(r))
		var rest []*analysis.Flow
		detailed := 0
		for _, f := range r.Flows {
			if f.Minor || detailed == mostDetailed {
				rest = append(rest, f)
				continue
			}
			detailed++
			if len(r.Flows) > 1 {
				fmt.Fprintf(&b, "\n%s  (--flow %s)\n", f.Title(), f.Selector)
			} else {
				fmt.Fprintf(&b, "\n%s\n", f.Title())
			}
			for _, row := range rows(f) {
				fmt.Fprintf(&b, "  %-14s %s\n", row.Label, row.Text)
			}
			fmt.Fprintf(&b, "  %s\n", f.Verdict)
			hasJitter = hasJitter || f.Jitter.Mean.Known()
		}
		list(&b, rest)
		b.WriteString("\n")
	}
	if hasJitter {
		b.WriteString(strings.Replace(jitterNote, ". ", ".\n", 1) + "\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func overview(r *analysis.Result) string {
	if r.Frames == 0 {
		return ""
	}
	text := fmt.Sprintf(": %d frames", r.Frames)
	if len(r.Flows) > 1 {
		text += fmt.Sprintf(", %d flows", len(r.Flows))
	}
	if len(r.Skipped) > 0 {
		text += ", " + r.SkippedText()
	}
	return text
}

func list(b *strings.Builder, flows []*analysis.Flow) {
	if len(flows) > 0 {
		b.WriteString("\nOther flows\n")
	}
	for _, f := range flows[:min(len(flows), mostListed)] {
		fmt.Fprintf(b, "  %s: %d packets\n", f.Title(), f.Packets)
	}
	if len(flows) > mostListed {
		fmt.Fprintf(b, "  and %d more, which --json lists\n", len(flows)-mostListed)
	}
}

// JSON writes results for programs to read.
func JSON(w io.Writer, results []*analysis.Result) error {
	all := struct {
		Flows  []*analysis.Flow   `json:"flows"`
		Inputs []*analysis.Result `json:"inputs"`
	}{[]*analysis.Flow{}, results}
	for _, r := range results {
		all.Flows = append(all.Flows, r.Flows...)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(all)
}
