//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"evenflow/internal/meter"
)

// result is one run's figures. NaN marks one that does not apply.
type result struct {
	gapError [4]float64 // p50, p90, p99 and p99.9, in microseconds
	clumped  float64    // percent
	cpu      float64    // percent of one core
	memory   float64    // MB
	ppm      float64    // rate on the wire, from nominal
	lost     float64    // datagrams

	errors meter.Durations
}

func (r *result) figures() []*float64 {
	return []*float64{&r.gapError[0], &r.gapError[1], &r.gapError[2], &r.gapError[3], &r.clumped, &r.cpu, &r.memory, &r.ppm, &r.lost}
}

func (r *result) row() string {
	var b strings.Builder
	for _, f := range r.figures() {
		fmt.Fprintf(&b, "| %s ", figure(*f))
	}
	return b.String() + "|"
}

func figure(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return ""
	case size >= 20 || size == 0:
		return fmt.Sprintf("%.0f", f)
	case size >= 1:
		return fmt.Sprintf("%.1f", f)
	}
	return fmt.Sprintf("%.2f", f)
}

// median returns the median of each figure separately, except loss, for which it returns the worst.
func median(runs []result) (m result) {
	for i, f := range m.figures() {
		values := make([]float64, len(runs))
		for j := range runs {
			values[j] = *runs[j].figures()[i]
		}
		slices.Sort(values)
		*f = values[len(values)/2]
		if f == &m.lost {
			*f = values[len(values)-1]
		}
	}
	return m
}

func printTable(w workload, results [][]result) {
	fmt.Printf("\n### %s\n\n", w.name)
	fmt.Println("| | p50 µs | p90 µs | p99 µs | p99.9 µs | clumped % | CPU % | MB | rate ppm | lost | the peer's p50 / p90 / p99 over this |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|")
	reference := slices.IndexFunc(w.contenders, func(c contender) bool { return c.name == ffmpeg.name || c.name == pionWHEP.name })
	for i, runs := range results {
		if len(runs) == 0 {
			continue
		}
		m := median(runs)
		var ratios []string
		if reference >= 0 && i != reference && len(results[reference]) > 0 {
			theirs := median(results[reference])
			for p := range 3 {
				ratios = append(ratios, figure(theirs.gapError[p]/m.gapError[p])+"×")
			}
		}
		fmt.Printf("| %s %s %s |\n", w.contenders[i].name, m.row(), strings.Join(ratios, " / "))
	}
}
