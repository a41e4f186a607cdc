package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"evenflow/internal/analysis"
	"evenflow/internal/capture"
	"evenflow/internal/endpoint"
	"evenflow/internal/report"
	"evenflow/internal/scheme"
	"evenflow/pacer"
)

const (
	// analysisHeap makes the collector keep the whole process within 64 MB.
	analysisHeap = 40 << 20
	// longFile is the size from which a terminal gets a progress bar.
	longFile = 100 << 20
)

type analyzeCommand struct {
	Inputs []string `arg:"" name:"input" help:"A capture, a transport stream file, - for stdin, or a udp:// or rtp:// address to listen on."`

	Flow      string        `placeholder:"FLOW" help:"Only flows with this SSRC, port or address: 0x1A2B3C4D, 5004, to=239.1.1.1:5004."`
	Rate      pacer.Bitrate `placeholder:"RATE" help:"Judge spacing against this rate, and not against each second's own mean."`
	ClockRate uint32        `placeholder:"HZ" help:"The RTP clock rate of dynamic payload types, such as 90000."`
	Duration  time.Duration `default:"10s" help:"How long to listen on an address."`

	JSON bool   `xor:"format" help:"Print JSON."`
	CSV  bool   `xor:"format" help:"Print a row of CSV for each packet."`
	HTML string `placeholder:"FILE" help:"Also write a page with plots. Two inputs appear side by side."`

	analysis.Limits
}

func (analyzeCommand) Help() string {
	return `Finds the flows in each input, and measures their bursts, jitter, loss and PCRs.

Examples:

  evenflow analyze capture.pcap
  evenflow analyze before.pcap after.pcap --html report.html
  evenflow analyze udp://:7000 --duration 30s --rate 8M --max-delay-factor 5ms
  tcpdump -i eth0 -w - udp | evenflow analyze - --json`
}

func (c *analyzeCommand) Run() error {
	debug.SetMemoryLimit(analysisHeap)
	filter, err := capture.ParseFilter(c.Flow)
	if err != nil {
		return usageError("flow", err)
	}
	if err := checkReplaceable(c.HTML); err != nil {
		return usageError("html", err)
	}
	if c.Duration <= 0 {
		return usageError("duration", errors.New("it must be above zero, such as 10s"))
	}
	options := analysis.Options{Filter: filter, Rate: c.Rate, ClockRate: int(c.ClockRate), Plots: c.HTML != ""}
	var rows *report.CSV
	if c.CSV {
		rows = report.NewCSV(os.Stdout)
		options.Each = rows.Write
	}

	results, failure := c.analyzeAll(options)
	faults := []error{failure}
	switch {
	case len(results) == 0:
		return failure
	case c.CSV:
		faults = append(faults, rows.Flush())
	case c.JSON:
		faults = append(faults, report.JSON(os.Stdout, results))
	default:
		faults = append(faults, report.Table(os.Stdout, results))
	}
	if c.HTML != "" {
		var page bytes.Buffer
		faults = append(faults, report.HTML(&page, results), os.WriteFile(c.HTML, page.Bytes(), 0o666))
	}
	for _, r := range results {
		for _, warning := range r.Warnings {
			fmt.Fprintf(os.Stderr, "evenflow: warning: %q: %s\n", r.Name, warning)
		}
		faults = append(faults, c.Check(r))
	}
	return errors.Join(faults...)
}

// checkReplaceable guards against `--html before.pcap after.pcap`, which would destroy a capture.
func checkReplaceable(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // there is nothing to lose
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if start, _ := io.ReadAll(io.LimitReader(file, 9)); !bytes.EqualFold(start, []byte("<!DOCTYPE")) {
		return fmt.Errorf("%q exists and is no web page: name another file for the report", path)
	}
	return nil
}

// analyzeAll listens on all addresses at once, and reads the files in turn. One bad input spoils no other.
func (c *analyzeCommand) analyzeAll(options analysis.Options) (results []*analysis.Result, err error) {
	ctx, stop := untilInterrupted()
	defer stop()
	all, errs := make([]*analysis.Result, len(c.Inputs)), make([]error, len(c.Inputs))
	var listening sync.WaitGroup
	for i, name := range c.Inputs {
		if endpoint.IsSocket(name) {
			listening.Go(func() { all[i], errs[i] = c.listen(ctx, name, options) })
		}
	}
	for i, name := range c.Inputs {
		if !endpoint.IsSocket(name) {
			all[i], errs[i] = analyzeFile(ctx, name, options)
		}
	}
	listening.Wait()
	for i, r := range all {
		if errs[i] == nil {
			errs[i] = r.Empty()
		}
		if errs[i] == nil {
			results = append(results, r)
		} else {
			err = errors.Join(err, fmt.Errorf("%q: %w", scheme.Name(c.Inputs[i]), errs[i]))
		}
	}
	return results, err
}

func (c *analyzeCommand) listen(ctx context.Context, name string, options analysis.Options) (*analysis.Result, error) {
	address, err := endpoint.ParseSocket(name)
	if err != nil {
		return nil, usageError("input", err)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Duration)
	defer cancel()
	fmt.Fprintf(os.Stderr, "listening on %q for %v\n", name, c.Duration)
	return analysis.Listen(ctx, name, address, options)
}

func analyzeFile(ctx context.Context, name string, options analysis.Options) (*analysis.Result, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, fmt.Errorf("cannot open it: %w", errors.Unwrap(err))
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		result, err := analysis.Read(ctx, name, capture.Interruptible(ctx, file), options)
		if err == nil && ctx.Err() != nil {
			result.Unread = nil // Ctrl-C is how a live capture ends
		}
		return result, err
	}
	var content io.Reader = file
	if info.Size() > longFile && term.IsTerminal(int(os.Stderr.Fd())) {
		bar := progressbar.NewOptions64(info.Size(), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(strconv.Quote(name)),
			progressbar.OptionClearOnFinish(), progressbar.OptionThrottle(100*time.Millisecond))
		defer bar.Close()
		content = io.TeeReader(file, bar)
	}
	return analysis.Read(ctx, name, content, options)
}
