package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"evenflow/internal/analysis"
	"evenflow/internal/capture"
	"evenflow/internal/socket"
)

// LongestSilence is what a longer one in a capture is cut down to.
const LongestSilence = 10 * time.Second

// holdsCapture reports whether a regular file is a capture.
func (in *inputFile) holdsCapture() bool {
	if !in.regular() {
		return false
	}
	content, err := capture.Unpack(in.reader())
	if err != nil {
		return false
	}
	start, _ := content.Peek(4)
	return capture.Is(start)
}

// captureSource reads the chosen datagrams of a capture, each with its time from the first.
type captureSource struct {
	reader *capture.Reader
	filter capture.Filter
	clock  capture.Clock
}

func newCaptureSource(file *inputFile, filter capture.Filter) (*captureSource, error) {
	content, err := capture.Unpack(file.reader())
	if err != nil {
		return nil, err
	}
	reader, err := capture.NewReader(content)
	return &captureSource{reader, filter, capture.Clock{Longest: LongestSilence}}, err
}

func (c *captureSource) read(buffer []byte) (chunk, error) {
	for {
		d, err := c.reader.Next()
		if err != nil {
			return chunk{}, io.EOF // chooseFlow has told of any damage
		}
		if c.filter.Chooses(d) {
			at, _ := c.clock.Read(d.At)
			data := buffer[:d.Size]
			clear(data[copy(data, d.Data):])
			return chunk{datagram: datagram{Datagram: socket.Datagram{Data: data, From: d.From}}, timed: true, due: at}, nil
		}
	}
}

// chooseFlow reads a capture through, and settles which of its datagrams to replay.
func (s *setup) chooseFlow(ctx context.Context, file *inputFile) error {
	result, err := analysis.Read(ctx, s.Input, file.reader(), analysis.Options{Filter: s.filter})
	if err == nil {
		err = errors.Join(ctx.Err(), result.Empty())
	}
	if err != nil {
		return s.inputFault(err)
	}
	flows := result.Main()
	if len(flows) > 1 && len(s.filter) == 0 {
		var list strings.Builder
		for _, f := range flows[:min(len(flows), 10)] {
			fmt.Fprintf(&list, "\n  --flow %s  (%s, %d packets)", f.Selector, f.Title(), f.Packets)
		}
		s.faultf("flow", "%q holds %d flows, so choose one:%s", s.Input, len(flows), &list)
		return errors.Join(s.faults...)
	}
	first := flows[0]
	if s.mode == TS && first.Kind != analysis.TS && first.Kind != analysis.TSInRTP {
		return s.inputFault(fmt.Errorf("%s is no transport stream: leave out the mode, and send it to the network or a .pcap file", first.Title()))
	}
	if len(flows) == 1 {
		own, _ := capture.ParseFilter(first.Selector)
		s.filter = append(s.filter, own...)
	} else {
		s.notef("replaying all %d flows that match, as one stream", len(flows))
	}
	if first.Cut > 0 {
		s.notef("the capture cut %d packets short, so their ends are sent as zeros", first.Cut)
		if s.mode == Auto {
			s.mode = Packets
		}
	}
	for _, warning := range result.Warnings {
		s.notef("%q: %s", s.Input, warning)
	}
	s.recording = recording{from: *first.From, to: *first.To, inRTP: first.SSRC.Known(), start: first.Start}
	return nil
}
