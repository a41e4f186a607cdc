package report

import (
	"bytes"
	"encoding/base64"
	"html/template"
	"image/color"
	"math"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	vgdraw "gonum.org/v1/plot/vg/draw"

	"evenflow/internal/analysis"
)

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
	Image template.URL
}

// draw plots flows that are shown side by side, on the same scales. A flow may be nil.
func draw(flows []*analysis.Flow, colours []color.RGBA) ([][]figure, error) {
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
			if f == nil || f.Series == nil || top == 0 {
				continue
			}
			image, err := c.draw(f.Series, length, top, colours[i])
			if err != nil {
				return nil, err
			}
			figures[i] = append(figures[i], figure{c.title, image})
		}
	}
	return figures, nil
}

func seriesOf(flows []*analysis.Flow) (all []*analysis.Series) {
	for _, f := range flows {
		if f != nil && f.Series != nil && len(f.Series.Bins) > 0 {
			all = append(all, f.Series)
		}
	}
	return all
}

func (c chart) draw(s *analysis.Series, length time.Duration, top float64, colour color.RGBA) (template.URL, error) {
	p := plot.New()
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 225}
	p.Add(grid, bands{c, s, colour})
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, length.Seconds(), 0, top*1.05
	p.X.Label.Text = "seconds"
	for _, style := range []*text.Style{&p.X.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		style.Font = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9}
	}
	writer, err := p.WriterTo(15*vg.Centimeter, 3.8*vg.Centimeter, "svg")
	if err != nil {
		return "", err
	}
	var svg bytes.Buffer
	_, err = writer.WriteTo(&svg)
	return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg.Bytes())), err
}

// bands draws a bar for each bin that has a value.
type bands struct {
	chart
	series *analysis.Series
	colour color.RGBA
}

// Plot implements plot.Plotter.
func (b bands) Plot(canvas vgdraw.Canvas, p *plot.Plot) {
	const thinnest = 1 // point, so that a steady value still shows
	x, y := p.Transforms(&canvas)
	var path vg.Path
	for i, bin := range b.series.Bins {
		if low, high := b.band(bin, b.series.Width); high > 0 {
			step := b.series.Width.Seconds()
			bar := vg.Rectangle{Min: vg.Point{X: x(float64(i) * step), Y: y(low)}, Max: vg.Point{X: x(float64(i+1) * step), Y: max(y(high), y(low)+thinnest)}}
			path = append(path, bar.Path()...)
		}
	}
	canvas.SetColor(b.colour)
	canvas.Fill(path)
}
