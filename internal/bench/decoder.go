//go:build linux

package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"evenflow/internal/tstest"
)

// decoderCommand makes the test clip constant with evenflow and its peers, and plays each result into the standard's decoder.
type decoderCommand struct {
	Rates []int64 `default:"4600000,8000000,38000000" help:"Rates to try, in bits a second."`
}

// In a multiplexer's command, IN and OUT are files and RATE is in bits a second.
var multiplexers = []struct{ name, command string }{
	{"evenflow", "evenflow relay IN OUT --rate RATE"},
	{"ffmpeg", "ffmpeg -nostdin -i IN -c copy -muxrate RATE -f mpegts OUT"},
	{"ffmpeg, tuned", "ffmpeg -nostdin -i IN -c copy -muxrate RATE -muxdelay 0.15 -pes_payload_size 0 -f mpegts OUT"},
	{"GStreamer", "gst-launch-1.0 filesrc location=IN ! tsdemux name=d mpegtsmux name=m bitrate=RATE ! filesink location=OUT " +
		"d. ! queue ! h264parse ! m. d. ! queue ! aacparse ! m."},
}

func (d *decoderCommand) Run() error {
	ws, err := newWorkspace(&options{})
	if err != nil {
		return err
	}
	defer os.RemoveAll(ws.dir)
	in, out := filepath.Join(ws.dir, "in.ts"), filepath.Join(ws.dir, "out.ts")
	if err := encodeTestClip(in, 16); err != nil {
		return err
	}
	fmt.Print("| | Mb/s | Late frames | Main buffer overflows | Transport buffer overflows | Other errors | Fullest buffer |\n|---|--:|--:|--:|--:|--:|--:|\n")
	if err := printVerdict("The source", in, 0); err != nil {
		return err
	}
	for _, rate := range d.Rates {
		for _, m := range multiplexers {
			words := strings.Fields(strings.NewReplacer("evenflow", ws.evenflow, "IN", in, "OUT", out, "RATE", fmt.Sprint(rate)).Replace(m.command))
			if err := run(words[0], words[1:]...); err != nil {
				return err
			}
			if err := printVerdict(m.name, out, rate); err != nil {
				return err
			}
			_ = os.Remove(out)
		}
	}
	return nil
}

func printVerdict(name, path string, rate int64) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	stream, err := tstest.Read(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	v := stream.Judge(rate)
	late, main, transport := v.Count(tstest.LateFrame), v.Count(tstest.BufferOverflow), v.Count(tstest.TransportOverflow)
	fmt.Printf("| %s | %g | %d | %d | %d | %d | %.0f%% |\n", name, float64(rate)/1e6, late, main, transport,
		len(v.Faults)-late-main-transport, 100*slices.Max(slices.Collect(maps.Values(v.Fullest))))
	return nil
}
