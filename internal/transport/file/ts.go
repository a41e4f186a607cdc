package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"evenflow/internal/capture"
	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/mpegts"
	"evenflow/internal/pipeline"
	"evenflow/internal/transport"
)

// readSize is a whole number of packets, so that those of a plain file are never split.
const readSize = datagram.MaxSize / mpegts.PacketSize * mpegts.PacketSize

// TS is the Format of a transport stream. Any file is taken for one that no other format claims.
type TS struct{}

// Suggests implements Format.
func (TS) Suggests(string) bool { return false }

// IsByteStream implements Format.
func (TS) IsByteStream() bool { return true }

// Holds implements Format.
func (TS) Holds(*File) bool { return true }

// Open implements Format.
func (TS) Open(_ context.Context, f *File, in *transport.Input, o PlayOptions) error {
	switch {
	case o.Flow != "":
		return &endpoint.SettingError{Key: "flow", Err: fmt.Errorf("it chooses among the flows of a capture file, which %q is not: leave it out", in.Name)}
	case o.Loop && !f.Regular():
		return &endpoint.SettingError{Key: "loop", Err: errors.New("a pipe cannot be read twice: name the file, or use ffmpeg's -stream_loop -1")}
	}
	remedy := "remux it: ffmpeg -i INPUT -c copy -f mpegts - | evenflow relay - OUTPUT --rate RATE"
	if f.Regular() && o.Path != Standard {
		path := o.Path
		if !filepath.IsAbs(path) && strings.Contains(path, ":") { // ffmpeg would take it for a protocol
			path = "./" + path
		}
		remedy = "make the input " + transport.ByFFmpeg(path)
	}
	in.NewReader = func(trial bool) (pipeline.Reader, error) {
		return &tsReader{file: f, loop: o.Loop && !trial, reader: f.Reader(), remedy: remedy}, nil
	}
	return nil
}

// Header implements Format.
func (TS) Header() []byte { return nil }

// NewEncoder implements Format.
func (TS) NewEncoder(transport.Env) Encoder { return tsEncoder{} }

// RecordSize implements Format.
func (TS) RecordSize(b []byte) int {
	if len(b) > 0 && b[0] != mpegts.SyncByte {
		return 0
	}
	return mpegts.PacketSize
}

type tsEncoder struct{}

func (tsEncoder) Tune(transport.Tuning) {}

func (tsEncoder) Encode(to *bytes.Buffer, d *datagram.Datagram) error {
	_, err := to.Write(d.Payload())
	return err
}

// tsReader reads a transport stream.
type tsReader struct {
	file   *File
	loop   bool
	reader io.Reader
	begun  bool
	remedy string // for a file in another container
}

// Read implements pipeline.Reader.
func (t *tsReader) Read(buffer []byte) (datagram.Datagram, error) {
	const enoughToTell = 8
	d, buffer := datagram.Datagram{Format: datagram.TSBytes}, buffer[:readSize]
	n, err := io.ReadAtLeast(t.reader, buffer, 1)
	if !t.begun {
		if t.begun = true; n > 0 && n < enoughToTell {
			more, _ := io.ReadAtLeast(t.reader, buffer[n:], enoughToTell-n)
			n += more
		}
		if err := explainNotTS(buffer[:n], t.remedy); err != nil {
			return d, err
		}
	}
	if errors.Is(err, io.EOF) && t.loop {
		t.reader, d.Join = t.file.Reader(), datagram.Loops
		n, err = io.ReadAtLeast(t.reader, buffer, 1)
	}
	d.Data = buffer[:n]
	return d, err
}

// explainNotTS says what to do about an input that starts with the given bytes.
func explainNotTS(start []byte, remedy string) error {
	for _, format := range []struct {
		name, magic string
		at          int
	}{{"MP4 or QuickTime", "ftyp", 4}, {"MP4", "styp", 4}, {"FLV", "FLV\x01", 0}, {"Matroska or WebM", "\x1a\x45\xdf\xa3", 0}, {"an HLS playlist", "#EXTM3U", 0}} {
		if end := format.at + len(format.magic); len(start) >= end && string(start[format.at:end]) == format.magic {
			return fmt.Errorf("it is not an MPEG transport stream but %s: %s; if it holds VP8, VP9, AV1, Vorbis or PCM, write -c:v libx264 -c:a aac for -c copy", format.name, remedy)
		}
	}
	if capture.Is(start) || bytes.HasPrefix(start, []byte("\x1f\x8b\x08")) {
		return errors.New("it is a capture in a pipe, or compressed: a capture must be a file, and a transport stream must be plain")
	}
	if len(start) == 0 {
		return errors.New("it is empty: if ffmpeg should be writing it, see its errors, and end its command with `-f mpegts -`")
	}
	return nil
}
