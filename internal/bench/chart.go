//go:build linux

package main

import (
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"

	"evenflow/internal/meter"
)

// drawChart draws each contender's gap error against its percentile, over all its runs.
func drawChart(path string, w workload, results [][]result) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = w.name, "percentile", "gap error, µs"
	// The x axis counts nines (90% is 1, 99% is 2), so that the tail has room.
	p.X.Tick.Marker = plot.ConstantTicks{{Value: math.Log10(2), Label: "50"}, {Value: 1, Label: "90"}, {Value: 2, Label: "99"}, {Value: 3, Label: "99.9"}}
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
	p.Add(plotter.NewGrid())
	drawn := 0
	for i, runs := range results {
		name := w.contenders[i].name
		if len(runs) == 0 || w.contenders[i].content != nil || slices.Contains([]string{daemon.name, scraped.name, relay("eco").name}, name) {
			continue
		}
		all := meter.NewDurations(meter.Fine)
		for _, r := range runs {
			all.Merge(r.errors)
		}
		var points plotter.XYs
		for nines := math.Log10(2); nines <= 3; nines += 0.03 {
			points = append(points, plotter.XY{X: nines, Y: max(all.Percentile(100-100*math.Pow(10, -nines)).Seconds()*1e6, 0.01)})
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return err
		}
		line.Color, line.Dashes, line.Width = plotutil.DarkColors[drawn%len(plotutil.DarkColors)], plotutil.Dashes(drawn), 1.5
		drawn++
		p.Add(line)
		p.Legend.Add(name, line)
	}
	p.X.Max = 4 // room for the legend
	p.Legend.Top = true
	return p.Save(22*vg.Centimeter, 11*vg.Centimeter, path)
}
