package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"evenflow/internal/analysis"
	"evenflow/internal/mpegts/monitor"
)

// The plots are plain SVG in report.html, stretched from a square of this size, so that a place in one is a percentage.
// Their labels are HTML, which keeps its size on a phone. A plotting library would add its fonts to the memory of every relay.
const plotSize = 100

// mostPoints is about as many as a plot has pixels for.
const mostPoints = 400

// chart is one kind of plot. It draws a band from low to high for each bin.
type chart struct {
	title string
	band  func(s *analysis.Series, bin int) (low, high float64)
}

var charts = []chart{
	{"Rate, Mb/s", func(s *analysis.Series, bin int) (float64, float64) { return 0, s.Rate(bin) / 1e6 }},
	{"Gaps, shortest to longest, ms", func(s *analysis.Series, bin int) (float64, float64) {
		return s.Bins[bin].Shortest.Seconds() * 1e3, s.Bins[bin].Longest.Seconds() * 1e3
	}},
	{"Buffer level in a constant-rate receiver, ms", func(s *analysis.Series, bin int) (float64, float64) {
		return 0, s.Bins[bin].Level.Seconds() * 1e3
	}},
}

// figure is a drawn plot, or a time line of errors if it has lanes.
type figure struct {
	Title string
	Path  string
	Lanes []lane
	X, Y  []tick
}

// lane shows when one check failed.
type lane struct {
	Check    string
	Priority int
	Path     string
}

type tick struct {
	At    float64
	Label string
}

// draw plots flows that are shown side by side, on the same scales. A flow may be nil.
func draw(flows []*analysis.Flow) [][]figure {
	var width, length time.Duration
	for _, s := range seriesOf(flows...) {
		length = max(length, s.Width*time.Duration(len(s.Bins)))
		width = max(width, s.Width, length/mostPoints)
	}
	for _, s := range seriesOf(flows...) {
		for s.Width < width {
			s.Widen()
		}
	}
	figures, times := make([][]figure, len(flows)), ticks(length.Seconds(), 6, " s")
	for _, c := range charts {
		top := 0.0
		for _, s := range seriesOf(flows...) {
			top = max(top, c.top(s)*1.05)
		}
		for i, f := range flows {
			if s := seriesOf(f); s != nil && c.top(s[0]) > 0 {
				figures[i] = append(figures[i], figure{Title: c.title, Path: c.draw(s[0], length, top), X: times, Y: ticks(top, 4, "")})
			}
		}
	}
	for i, f := range flows {
		if s := seriesOf(f); s != nil && f.TS != nil && len(f.TS.Errors) > 0 {
			figures[i] = append(figures[i], figure{Title: "Errors", Lanes: drawErrors(s[0], length), X: times})
		}
	}
	return figures
}

func seriesOf(flows ...*analysis.Flow) (all []*analysis.Series) {
	for _, f := range flows {
		if f != nil && f.Series != nil && f.Series.End > 0 {
			all = append(all, f.Series)
		}
	}
	return all
}

func (c chart) top(s *analysis.Series) (top float64) {
	for bin := range s.Bins {
		_, high := c.band(s, bin)
		top = max(top, high)
	}
	return top
}

func (c chart) draw(s *analysis.Series, length time.Duration, top float64) string {
	const thinnest = 1.5 // so that a steady value still shows
	var path strings.Builder
	step := plotSize * float64(s.Width) / float64(length)
	for bin := range s.Bins {
		if low, high := c.band(s, bin); high > 0 {
			rectangle(&path, float64(bin)*step, plotSize*(1-low/top), step, max((high-low)/top*plotSize, thinnest))
		}
	}
	return path.String()
}

// drawErrors returns a lane for each check that failed.
func drawErrors(s *analysis.Series, length time.Duration) (lanes []lane) {
	const narrowest = 0.8 // so that one error still shows
	step := plotSize * float64(s.Width) / float64(length)
	for check := range monitor.Checks {
		var path strings.Builder
		for bin := range s.Bins {
			if s.Bins[bin].Failed(check) {
				rectangle(&path, min(float64(bin)*step, plotSize-narrowest), plotSize, max(step, narrowest), plotSize)
			}
		}
		if path.Len() > 0 {
			lanes = append(lanes, lane{check.String(), check.Priority(), path.String()})
		}
	}
	return lanes
}

func rectangle(path *strings.Builder, left, bottom, width, height float64) {
	fmt.Fprintf(path, "M%.3f %.1fh%.3fv%.1fh%.3fz", left, bottom, width, -height, -width)
}

// ticks returns axis ticks at round values from 0 to top, dividing it into no more than most steps.
func ticks(top, most float64, unit string) (all []tick) {
	if top <= 0 {
		return nil
	}
	step := math.Pow(10, math.Floor(math.Log10(top/most)))
	for _, factor := range []float64{2, 2.5, 2} { // 1, 2, 5, 10
		if top/step > most {
			step *= factor
		}
	}
	for i := 0.0; i*step <= top; i++ {
		all = append(all, tick{math.Round(i*step/top*plotSize*10) / 10, fmt.Sprintf("%.6g%s", i*step, unit)})
	}
	return all
}
