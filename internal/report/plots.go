package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"evenflow/internal/analysis"
)

// The plots are plain SVG in report.html, of this size within their axes. A
// plotting library would add its fonts to the memory of every relay.
const plotWidth, plotHeight = 540, 100

// mostPoints is about as many as a plot has pixels for.
const mostPoints = 400

// chart is one kind of plot. It draws a band from low to high for each bin.
type chart struct {
	title string
	band  func(b analysis.Bin, width time.Duration) (low, high float64)
}

var charts = []chart{
	{"Rate, Mb/s", func(b analysis.Bin, width time.Duration) (float64, float64) {
		return 0, float64(b.Bytes) * 8 / width.Seconds() / 1e6
	}},
	{"Gaps, shortest to longest, ms", func(b analysis.Bin, _ time.Duration) (float64, float64) {
		return b.Shortest.Seconds() * 1e3, b.Longest.Seconds() * 1e3
	}},
	{"Buffer level in a constant-rate receiver, ms", func(b analysis.Bin, _ time.Duration) (float64, float64) {
		return 0, b.Level.Seconds() * 1e3
	}},
}

// figure is a drawn plot.
type figure struct {
	Title string
	Path  string
	X, Y  []tick
}

type tick struct {
	At    float64
	Label string
}

// draw plots flows that are shown side by side, on the same scales. A flow may be nil.
func draw(flows []*analysis.Flow) [][]figure {
	var width, length time.Duration
	for _, s := range seriesOf(flows) {
		length = max(length, s.Width*time.Duration(len(s.Bins)))
		width = max(width, s.Width, length/mostPoints)
	}
	for _, s := range seriesOf(flows) {
		for s.Width < width {
			s.Widen()
		}
	}
	figures := make([][]figure, len(flows))
	for _, c := range charts {
		top := 0.0
		for _, s := range seriesOf(flows) {
			for _, b := range s.Bins {
				_, high := c.band(b, s.Width)
				top = math.Max(top, high)
			}
		}
		for i, f := range flows {
			if f != nil && f.Series != nil && top > 0 {
				figures[i] = append(figures[i], c.draw(f.Series, length, top*1.05))
			}
		}
	}
	return figures
}

func seriesOf(flows []*analysis.Flow) (all []*analysis.Series) {
	for _, f := range flows {
		if f != nil && f.Series != nil && len(f.Series.Bins) > 0 {
			all = append(all, f.Series)
		}
	}
	return all
}

func (c chart) draw(s *analysis.Series, length time.Duration, top float64) figure {
	const thinnest = 1.5 // so that a steady value still shows
	var path strings.Builder
	step := plotWidth * float64(s.Width) / float64(length)
	for i, bin := range s.Bins {
		if low, high := c.band(bin, s.Width); high > 0 {
			fmt.Fprintf(&path, "M%.2f %.1fh%.2fv%.1fh%.2fz", float64(i)*step, -low/top*plotHeight, step, -max((high-low)/top*plotHeight, thinnest), -step)
		}
	}
	return figure{c.title, path.String(), ticks(length.Seconds(), 8, plotWidth, " s"), ticks(top, 4, -plotHeight, "")}
}

// ticks returns axis ticks at round values from 0 to top, dividing it into no more than most steps.
// size is the length of the axis.
func ticks(top, most, size float64, unit string) (all []tick) {
	step := math.Pow(10, math.Floor(math.Log10(top/most)))
	for _, factor := range []float64{2, 2.5, 2} { // 1, 2, 5, 10
		if top/step > most {
			step *= factor
		}
	}
	for i := 0.0; i*step <= top; i++ {
		all = append(all, tick{math.Round(i * step / top * size), fmt.Sprintf("%.6g%s", i*step, unit)})
	}
	return all
}
