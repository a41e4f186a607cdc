//go:build linux

// Command bench measures evenflow beside its peers, on loopback, and prints the
// tables of docs/performance.md. Run it from the repository on a quiet machine. As
// root it runs in a network namespace of its own, where it can try `tc tbf` too.
//
//	go run ./internal/bench
package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Runs   int           `default:"5" help:"Runs of each contender. The table gives medians."`
	Length time.Duration `default:"3s" help:"Measured time of each run."`
	Work   string        `default:"." help:"Run only work whose name matches this pattern."`
	Only   string        `default:"." help:"Run only contenders whose name matches this pattern."`
	Chart  string        `help:"Write an SVG chart of the first work's gap errors." placeholder:"FILE"`
	Binary string        `help:"Measure this evenflow instead of building one." type:"existingfile"`
}

type commands struct {
	Compare  options         `cmd:"" default:"withargs" help:"Run the comparison."`
	Soak     soakCommand     `cmd:"" help:"Run the daemon under churn, and check that nothing leaks or goes missing."`
	Decoder  decoderCommand  `cmd:"" help:"Judge constant transport streams, ours and the peers', as a hardware decoder would."`
	Spin     spinCommand     `cmd:"" hidden:""`
	Pion     pionCommand     `cmd:"" hidden:""`
	PionWHEP pionWHEPCommand `cmd:"" hidden:"" name:"pion-whep"`
}

func main() {
	log.SetFlags(0)
	command := kong.Parse(&commands{})
	command.FatalIfErrorf(command.Run())
}

func (o *options) Run() error {
	if os.Geteuid() == 0 && !inOwnNetwork() {
		return runInOwnNetwork()
	}
	wanted, err := regexp.Compile(o.Work)
	if err != nil {
		return err
	}
	only, err := regexp.Compile(o.Only)
	if err != nil {
		return err
	}
	ws, err := newWorkspace(o)
	if err != nil {
		return err
	}
	defer os.RemoveAll(ws.dir)

	for _, j := range allJobs() {
		if wanted.MatchString(j.name) {
			if err := ws.timeJob(j); err != nil {
				return fmt.Errorf("%s: %w", j.name, err)
			}
		}
	}
	for _, w := range allWorkloads() {
		if !wanted.MatchString(w.name) {
			continue
		}
		results := make([][]result, len(w.contenders))
		for run := range o.Runs { // contenders alternate, so that a spell of noise affects them all alike
			for i, c := range w.contenders {
				if !only.MatchString(c.name) || c.name == tbf.name && !inOwnNetwork() || w.once > 0 && run > 0 {
					continue
				}
				r, err := ws.measure(w, c)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", w.name, c.name, err)
				}
				log.Printf("%s, run %d: | %s %s", w.name, run+1, c.name, r.row())
				results[i] = append(results[i], r)
			}
		}
		printTable(w, results)
		if o.Chart != "" {
			if err := drawChart(o.Chart, w, results); err != nil {
				return err
			}
			o.Chart = ""
		}
	}
	return nil
}
