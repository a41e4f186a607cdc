// Package report presents the results of an analysis: as a table, JSON, CSV or a web page.
package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"evenflow/internal/analysis"
	"evenflow/internal/meter"
	"evenflow/internal/words"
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
	if !f.Seconds.Known() {
		all[0].Text = fmt.Sprint(f.Packets)
	}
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
		if b := f.Burst; b.Packets.Known() {
			add("largest burst", "%s, %s, in %s", words.Count(int64(b.Packets), "packet"), words.Count(int64(b.Bytes), "byte"), Time(b.Millis))
		}
		add("delay factor", "%s, with a loss rate of %s (RFC 4445, worst second)", Time(f.DelayFactor), format(f.LossRate, "%.0f/s"))
		if f.Lost.Known() {
			add("loss", "%s lost, %s, %s reordered", count(f.Lost), words.Count(int64(f.Duplicates), "duplicate"), count(f.Reordered))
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
		add("TS", "%s of %d bytes, %s null; %s, %s", words.Count(ts.Packets, "packet"), ts.PacketSize, format(ts.NullShare, "%.1f%%"),
			words.Count(ts.SyncErrors, "sync error"), words.Count(ts.ContinuityErrors, "continuity error"))
		for _, c := range ts.Clocks {
			add(fmt.Sprint("PCR ", c.PID), "accuracy %s, longest interval %s, arrival jitter %s, clock offset %s, %s",
				accuracy(c), Time(c.Interval), Time(c.ArrivalJitter), format(c.Offset, "%+.1f ppm"), words.Count(c.Breaks, "discontinuity"))
		}
		add("DTS margin", "least %s", Time(ts.LeastMargin))
		all = append(all, contents(ts)...)
	}
	return all
}

// contents lists a transport stream's PIDs, a row for each, by programme.
func contents(ts *analysis.Transport) (all []row) {
	order := func(p analysis.PID) analysis.Figure {
		if !p.Programme.Known() {
			return math.MaxInt32
		}
		return p.Programme
	}
	group := ""
	for _, p := range slices.SortedStableFunc(slices.Values(ts.PIDs), func(a, b analysis.PID) int { return cmp.Compare(order(a), order(b)) }) {
		r := row{"other PIDs", fmt.Sprintf("PID %d: %s, %s", p.PID, p.Codec, Rate(p.Rate))}
		if p.Programme.Known() {
			r.Label = "programme " + count(p.Programme)
		}
		if p.Packets == 0 || !p.Rate.Known() {
			r.Text = fmt.Sprintf("PID %d: %s, %s", p.PID, p.Codec, words.Count(p.Packets, "packet"))
		}
		if r.Label == group {
			r.Label = ""
		} else {
			group = r.Label
		}
		all = append(all, r)
	}
	return all
}

// errorRows lists a transport stream's errors.
func errorRows(f *analysis.Flow) (all []row) {
	if f.TS == nil {
		return nil
	}
	for _, e := range f.TS.Errors {
		all = append(all, row{fmt.Sprint("priority ", e.Priority), fmt.Sprintf("%s, %s: %s", e.Check, e.Where(), e.Detail)})
	}
	if len(all) == 0 {
		return []row{{"errors", "none, by TR 101 290"}}
	}
	return all
}

// mostTelling splits items into up to mostDetailed to show in full, and the rest. Faulty ones are the last to be left out.
func mostTelling[T any](items []T, isFaulty func(T) bool) (shown, rest []T) {
	room := map[bool]int{true: mostDetailed, false: mostDetailed}
	for _, item := range items {
		if isFaulty(item) {
			room[false]--
		}
	}
	for _, item := range items {
		if faulty := isFaulty(item); room[faulty] > 0 {
			shown = append(shown, item)
			room[faulty]--
		} else {
			rest = append(rest, item)
		}
	}
	return shown, rest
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
	for _, r := range results {
		fmt.Fprintf(&b, "%q%s\n", r.Name, overview(r))
		shown, rest := mostTelling(r.Main(), (*analysis.Flow).IsFaulty)
		rest = append(rest, slices.DeleteFunc(slices.Clone(r.Flows), func(f *analysis.Flow) bool { return !f.Minor })...)
		for _, f := range shown {
			if len(r.Flows) > 1 {
				fmt.Fprintf(&b, "\n%s  (--flow %s)\n", f.Title(), f.Selector)
			} else {
				fmt.Fprintf(&b, "\n%s\n", f.Title())
			}
			for _, row := range append(rows(f), errorRows(f)...) {
				fmt.Fprintf(&b, "  %-14s %s\n", row.Label, row.Text)
			}
			fmt.Fprintf(&b, "  %s\n", f.Verdict)
		}
		list(&b, rest)
		b.WriteString("\n")
	}
	if slices.ContainsFunc(results, hasJitter) {
		b.WriteString(strings.Replace(jitterNote, ". ", ".\n", 1) + "\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func hasJitter(r *analysis.Result) bool {
	return slices.ContainsFunc(r.Flows, func(f *analysis.Flow) bool { return f.Jitter.Mean.Known() })
}

func overview(r *analysis.Result) string {
	if r.Frames == 0 {
		return ""
	}
	text := ": " + words.Count(r.Frames, "frame")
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
		fmt.Fprintf(b, "  %s: %s\n", f.Title(), brief(f))
	}
	if len(flows) > mostListed {
		fmt.Fprintf(b, "  and %d more, which --json lists\n", len(flows)-mostListed)
	}
}

// brief sums up a flow that is not shown in full.
func brief(f *analysis.Flow) string {
	if !f.Minor && f.IsFaulty() {
		return words.Count(f.Packets, "packet") + ". " + f.Verdict
	}
	return words.Count(f.Packets, "packet")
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
