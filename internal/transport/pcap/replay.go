// Package pcap is the file format of captures: it replays one as an input, and records an output as one.
package pcap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"evenflow/internal/analysis"
	"evenflow/internal/capture"
	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/pipeline"
	"evenflow/internal/transport"
	"evenflow/internal/transport/file"
)

// Format is the file.Format of a capture.
type Format struct{}

// Suggests implements file.Format.
func (Format) Suggests(path string) bool {
	return slices.Contains([]string{".pcap", ".pcapng", ".cap"}, strings.ToLower(filepath.Ext(strings.TrimSuffix(path, ".gz"))))
}

// IsByteStream implements file.Format.
func (Format) IsByteStream() bool { return false }

// Holds implements file.Format. A capture has to be a regular file, as it is read twice.
func (Format) Holds(f *file.File) bool {
	if !f.Regular() {
		return false
	}
	content, err := capture.Unpack(f.Reader())
	if err != nil {
		return false
	}
	start, _ := content.Peek(4)
	return capture.Is(start)
}

// Open implements file.Format.
func (Format) Open(ctx context.Context, f *file.File, in *transport.Input, o file.PlayOptions) error {
	if o.Loop {
		return &endpoint.SettingError{Key: "loop", Err: errors.New("a capture's sequence numbers would repeat: leave it out")}
	}
	filter, err := capture.ParseFilter(o.Flow)
	if err == nil && !o.Trial {
		filter, err = chooseFlow(ctx, f, in, filter)
	}
	in.NewReader = func(bool) (pipeline.Reader, error) {
		content, err := capture.Unpack(f.Reader())
		if err != nil {
			return nil, err
		}
		reader, err := capture.NewReader(content)
		return &replay{reader, filter, capture.Clock{Longest: capture.LongestReplayedSilence}}, err
	}
	return err
}

// chooseFlow reads a capture through, returns which of its datagrams to replay, and describes those in in.
func chooseFlow(ctx context.Context, f *file.File, in *transport.Input, filter capture.Filter) (capture.Filter, error) {
	result, err := analysis.Read(ctx, in.Name, f.Reader(), analysis.Options{Filter: filter})
	if err == nil {
		err = errors.Join(ctx.Err(), result.Empty())
	}
	if err != nil {
		return nil, err
	}
	flows := result.Main()
	if len(flows) > 1 && len(filter) == 0 {
		var list strings.Builder
		for _, f := range flows[:min(len(flows), 10)] {
			fmt.Fprintf(&list, "\n  --flow %s  (%s, %d packets)", f.Selector, f.Title(), f.Packets)
		}
		return nil, &endpoint.SettingError{Key: "flow", Err: fmt.Errorf("%q holds %d flows, so choose one:%s", in.Name, len(flows), &list)}
	}
	first := flows[0]
	if len(flows) == 1 {
		own, _ := capture.ParseFilter(first.Selector)
		filter = append(filter, own...)
	} else {
		in.Notes = append(in.Notes, fmt.Sprintf("replaying all %d flows that match, as one stream", len(flows)))
	}
	if in.CutShort = first.Cut > 0; in.CutShort {
		in.Notes = append(in.Notes, fmt.Sprintf("the capture cut %d packets short, so their ends are sent as zeros", first.Cut))
	}
	if first.Kind != analysis.TS && first.Kind != analysis.TSInRTP {
		in.NotTS = first.Title()
	}
	if result.Unread != nil {
		in.Damage = fmt.Errorf("%w, so only what comes before that was replayed", result.Unread)
	}
	in.Notes = append(in.Notes, result.Warnings...)
	in.RTP, in.Origin = first.SSRC.Known(), endpoint.Origin{From: *first.From, To: *first.To, Start: first.Start}
	return filter, nil
}

// replay reads the chosen datagrams of a capture, each with its time from the first.
type replay struct {
	reader *capture.Reader
	filter capture.Filter
	clock  capture.Clock
}

// Read implements pipeline.Reader.
func (r *replay) Read(buffer []byte) (datagram.Datagram, error) {
	for {
		d, err := r.reader.Next()
		if err != nil {
			return datagram.Datagram{}, io.EOF // chooseFlow has told of any damage
		}
		if r.filter.Chooses(d) {
			at, _ := r.clock.Read(d.At)
			data := buffer[:d.Size]
			clear(data[copy(data, d.Data):])
			return datagram.Datagram{Data: data, From: d.From, Arrived: at}, nil
		}
	}
}
