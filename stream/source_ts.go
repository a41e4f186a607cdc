package stream

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"evenflow/internal/capture"
	"evenflow/internal/mpegts"
)

// tsSource reads a transport stream.
type tsSource struct {
	file   *inputFile
	loop   bool
	reader io.Reader
	begun  bool
}

func newTSSource(file *inputFile, loop bool) *tsSource {
	return &tsSource{file: file, loop: loop, reader: file.reader()}
}

func (t *tsSource) read(buffer []byte) (c chunk, err error) {
	const enoughToTell = 8
	n, err := io.ReadAtLeast(t.reader, buffer[:chunkSize], 1)
	if !t.begun {
		if t.begun = true; n > 0 && n < enoughToTell {
			more, _ := io.ReadAtLeast(t.reader, buffer[n:chunkSize], enoughToTell-n)
			n += more
		}
		if err := explainNotTS(buffer[:n]); err != nil {
			return c, err
		}
	}
	if errors.Is(err, io.EOF) && t.loop {
		t.reader, c.seam = t.file.reader(), true
		n, err = io.ReadAtLeast(t.reader, buffer[:chunkSize], 1)
	}
	c.Data = buffer[:n]
	return c, err
}

// explainNotTS says what to do about an input that starts with the given bytes.
func explainNotTS(start []byte) error {
	const remedy = "remux it: ffmpeg -i INPUT -c copy -f mpegts - | evenflow relay - OUTPUT --rate RATE"
	for _, format := range []struct {
		name, magic string
		at          int
	}{{"MP4 or QuickTime", "ftyp", 4}, {"MP4", "styp", 4}, {"FLV", "FLV\x01", 0}, {"Matroska or WebM", "\x1a\x45\xdf\xa3", 0}, {"an HLS playlist", "#EXTM3U", 0}} {
		if end := format.at + len(format.magic); len(start) >= end && string(start[format.at:end]) == format.magic {
			return fmt.Errorf("%w but %s: %s", mpegts.ErrNotTS, format.name, remedy)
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
