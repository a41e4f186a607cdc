package demo

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"evenflow/internal/endpoint"
	"evenflow/internal/meter"
	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/pacer"
	"evenflow/stream"
)

// The chart has a column for each bin, from the first packet on.
const (
	bin         = 18 * time.Millisecond // a whole number of packets at the rate
	chartWidth  = 64
	chartHeight = 6
)

// side is what one receiver saw.
type side struct {
	tap     probe.Tap
	spacing meter.Spacing
	packets int
	first   pacer.Time
	bins    [chartWidth]pacer.Size
}

func listen(a endpoint.Socket) (*side, error) {
	tap, err := probe.Listen(a)
	return &side{tap: tap, spacing: meter.Spacing{Errors: meter.NewDurations(meter.Fine)}}, err
}

func (s *side) observe(d socket.Datagram) {
	size := pacer.Size(len(d.Data))
	s.packets++
	if s.packets == 1 {
		s.first = d.Arrived.Add(-rate.Rate().TimeFor(size) / 2) // keeps paced packets off the edges of bins
	}
	s.spacing.Observe(d.Arrived, rate.Rate().TimeFor(size))
	if i := d.Arrived.Sub(s.first) / bin; i >= 0 && i < chartWidth {
		s.bins[i] += size
	}
}

func (s *side) peak() pacer.Size { return slices.Max(s.bins[:]) }

func show(out io.Writer, before, after *side, relay stream.Stats) {
	full := max(before.peak(), after.peak(), 1)
	chart(out, "Before: each frame is one burst", before, full)
	chart(out, "After: the same packets, evenly spaced", after, full)

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(label string, figure func(*side) string) {
		fmt.Fprintf(table, "%s\t%12s\t%12s\n", label, figure(before), figure(after))
	}
	fmt.Fprintf(table, "\t%12s\t%12s\n", "before", "after")
	row("packets", func(s *side) string { return fmt.Sprint(s.packets) })
	row("peak in the chart", func(s *side) string { return pacer.BitrateOf(s.peak(), bin).Approx() })
	for _, percent := range []float64{50, 90, 99} {
		row(fmt.Sprintf("gap error, p%v", percent), func(s *side) string {
			return fmt.Sprintf("%.1f µs", s.spacing.Errors.Percentile(percent).Seconds()*1e6)
		})
	}
	row("clumped packets", func(s *side) string {
		return fmt.Sprintf("%.1f%%", 100*float64(s.spacing.Clumped)/float64(max(s.packets-1, 1)))
	})
	_ = table.Flush()
	fmt.Fprintf(out, "\nGap error is how far a gap is from the ideal %v. The price: packets waited up to %v.\n",
		rate.Rate().TimeFor(packetSize), relay.MaxDelay.Round(time.Millisecond))
}

// chart draws a side's rate over time. A bin that holds full bytes reaches the top.
func chart(out io.Writer, title string, s *side, full pacer.Size) {
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	fmt.Fprintln(out, title)
	label := fmt.Sprintf("%.0f Mb/s ", float64(pacer.BitrateOf(s.peak(), bin))/1e6)
	for row := chartHeight - 1; row >= 0; row-- {
		var line strings.Builder
		for _, size := range s.bins {
			eighths := int((size*chartHeight*8 + full/2) / full)
			line.WriteRune(blocks[min(max(eighths-8*row, 0), 8)])
		}
		if bars := strings.TrimRight(line.String(), " "); bars != "" {
			fmt.Fprintf(out, "%10s│%s\n", label, bars)
			label = ""
		}
	}
	fmt.Fprintf(out, "%10s└%s %.2f s\n\n", "", strings.Repeat("─", chartWidth-6), (chartWidth * bin).Seconds())
}
