package plan

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"evenflow/internal/analysis"
	"evenflow/internal/meter"
	"evenflow/internal/report"
	"evenflow/internal/stats"
	"evenflow/pacer"
	"evenflow/stream"
)

// Write writes the plan for people to read. It returns an error if the rate asked for will not do.
func (p *Plan) Write(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(out, "%s: a mean of %s over %s\n", p.Title, report.Rate(p.Before.Rate.Mean), report.Time(p.Before.Seconds*1000))
	for _, note := range p.Notes {
		fmt.Fprintf(out, "Note: %s.\n", note)
	}
	if warning := p.Stats.TS.MisfitWarning(); warning != "" {
		fmt.Fprintf(out, "Warning: %s.\n", warning)
	}
	fmt.Fprintf(out, "\n%s\n\n", p.answer())
	p.writeChoices(out)
	p.writeEffect(out)
	fault := stats.TSOverload(&stream.Stats{}, &p.Stats)
	if fault == nil {
		fmt.Fprintf(out, "\n    %s\n", p.Command())
	}
	if err := out.Flush(); err != nil || fault == nil {
		return err
	}
	return fmt.Errorf("%v will not do for this stream: leave out --rate to find the lowest that will", p.Config.Rate)
}

func (p *Plan) isTS() bool { return p.Config.Mode == stream.TS }

func (p *Plan) answer() string {
	delay := meter.Round(p.Stats.MaxDelay)
	text := fmt.Sprintf("At %v, packets wait up to %v", p.Config.Rate, delay)
	if p.Rate == 0 {
		text = fmt.Sprintf("The lowest rate that loses nothing within %v is %v. Packets then wait up to %v", p.Limit, p.Config.Rate, delay)
	}
	switch {
	case p.Before.From == nil:
		text += " beyond their time in the source."
	case p.isTS():
		text += fmt.Sprintf(", at a latency of %v.", p.Config.Latency)
	default:
		text += fmt.Sprintf(", and the bucket holds up to %s.", size(p.Stats.MostQueued))
	}
	if p.Unsteady > 0 {
		text += fmt.Sprintf("\nThe network delays some packets by %v more than others. The latency covers that, which a higher rate would not.", meter.Round(p.Unsteady))
	}
	switch {
	case p.AtMean && p.Constant:
		text += "\nThat is the stream's own constant rate. Less might do for this recording, but not if the encoder fills its nulls."
	case p.AtMean:
		text += "\nThat is the mean rate of the stream's content. Less might do for this recording, but not for long; on air, add a few percent."
	case !p.isTS() && p.Stats.Rate < pacer.Bitrate(p.Before.Rate.Mean):
		text += "\nThat rate is below the stream's mean, so the delay would grow for as long as the stream lasts."
	}
	return text
}

func size(bytes pacer.Size) string { return fmt.Sprintf("%.1f kB", float64(bytes)/1000) }

func (p *Plan) writeChoices(out io.Writer) {
	if p.isTS() {
		fmt.Fprintln(out, "  rate\tgreatest delay\tleast DTS margin\tlate frames\tdecoder overflows\t")
	} else {
		fmt.Fprintln(out, "  rate\tgreatest delay\tmost queued\t")
	}
	for _, s := range p.Choices {
		fmt.Fprintf(out, "  %v\t%v\t", s.Rate, meter.Round(s.MaxDelay))
		if p.isTS() {
			fmt.Fprintf(out, "%s\t%d\t%d\t", margin(s.TS.LeastMargin, s.TS.HasMargin), s.TS.LateFrames, s.TS.Overflows)
		} else {
			fmt.Fprintf(out, "%s\t", size(s.MostQueued))
		}
		if s.Rate == p.Stats.Rate {
			fmt.Fprint(out, "<")
		}
		fmt.Fprintln(out)
	}
}

func margin(d time.Duration, known bool) string {
	if !known {
		return "unknown"
	}
	return d.Round(time.Millisecond).String()
}

func (p *Plan) writeEffect(out io.Writer) {
	fmt.Fprintln(out, "\n\tbefore\tafter")
	if p.After == nil {
		fmt.Fprintf(out, "  peak over 100 ms\t%s\t%s\n", report.Rate(p.Before.Rate.Peak100ms), p.Stats.Rate.Approx())
	} else {
		row := func(label string, figure func(*analysis.Flow) string) {
			fmt.Fprintf(out, "  %s\t%s\t%s\n", label, figure(p.Before), figure(p.After))
		}
		row("peak over 10 ms", func(f *analysis.Flow) string { return report.Rate(f.Rate.Peak10ms) })
		row("peak over 100 ms", func(f *analysis.Flow) string { return report.Rate(f.Rate.Peak100ms) })
		row("shortest gap", func(f *analysis.Flow) string { return report.Time(f.Gap.Min) })
		row("longest gap", func(f *analysis.Flow) string { return report.Time(f.Gap.Max) })
		row("delay factor", func(f *analysis.Flow) string { return report.Time(f.DelayFactor) })
	}
	if ts := &p.Stats.TS; p.isTS() {
		fmt.Fprintf(out, "  least DTS margin\t%s\t%s\n", margin(ts.SourceMargin, ts.HasMargin), margin(ts.LeastMargin, ts.HasMargin))
	}
}

// Command returns the relay command that carries out the plan. Its output is on
// loopback, never an address from the capture.
func (p *Plan) Command() string {
	c, f := p.Config, p.largest
	var decoder string
	if c.Decoder == stream.SoftwareDecoder {
		decoder = " --decoder software"
	}
	if f.From == nil {
		return fmt.Sprintf("evenflow relay %s udp://127.0.0.1:7000 --rate %v%s", shellWord(p.Input), c.Rate, decoder)
	}
	scheme, port := "udp", 7000
	if f.SSRC.Known() {
		scheme = "rtp"
	}
	if near := int(f.To.Port()) - port; near >= -1 && near <= 1 {
		port += 10
	}
	input := fmt.Sprintf("%s://:%d", scheme, f.To.Port())
	if f.To.Addr().IsMulticast() {
		input = fmt.Sprintf("%s://@%v", scheme, f.To)
	}
	command := fmt.Sprintf("evenflow relay %s %s://127.0.0.1:%d --rate %v --buffer %v", shellWord(input), scheme, port, c.Rate, c.Buffer)
	if p.isTS() {
		return fmt.Sprintf("%s --latency %v%s", command, c.Latency, decoder)
	} else if f.IsTS() {
		return command + " --mode packets"
	}
	return command
}

var plainWord = regexp.MustCompile(`^[\w./:@=+-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
