package stream

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"evenflow/internal/mpegts"
	"evenflow/internal/socket"
	"evenflow/pacer"
	"evenflow/rtp"
)

// chunkSize is a whole number of packets, so that those of a plain file are never split.
const chunkSize = mpegts.MaxWrite / mpegts.PacketSize * mpegts.PacketSize

// A source is an input that blocks when it is read: a file or a pipe.
type source interface {
	// read returns the next chunk, in buffer, or io.EOF.
	read(buffer []byte) (chunk, error)
}

// chunk is a piece of a source.
type chunk struct {
	datagram
	timed bool       // it is one datagram,
	due   pacer.Time // due so long after the start
	seam  bool       // the file starts over here
	spent bool       // all of it has been poured
}

// pour gives a flow a datagram or, up to limit, as many bytes as its transport stream has room for.
func (c *chunk) pour(now pacer.Time, f *flow, cbr *mpegts.Shaper, limit int) {
	if c.timed {
		if len(f.rtcp) > 0 && rtp.IsRTCP(c.Data) {
			f.rtcp[c.track].fromSender(now, c.Datagram, portAbove)
		} else {
			f.receive(now, c.datagram)
		}
		c.spent = true
		return
	}
	if c.seam {
		cbr.Seam()
		c.seam = false
	}
	if n := min(len(c.Data), cbr.Room(), limit); n > 0 {
		f.receive(now, datagram{Datagram: socket.Datagram{Data: c.Data[:n]}})
		c.Data = c.Data[n:]
	}
	c.spent = len(c.Data) == 0
}

// readFile returns the source and the shaper for a file or pipe. cbr is the
// shaper's core if that sets the pace of reading, and nil for a capture, which has its own.
func (s *setup) readFile(file *inputFile, kind mpegts.Input, now pacer.Time) (_ source, _ shaper, cbr *mpegts.Shaper, err error) {
	if file.holdsCapture() {
		from, err := newCaptureSource(file, s.filter)
		return from, newShaper(s, now), nil, err
	}
	ts := newTSShaper(s, kind)
	return newTSSource(file, s.Loop), ts, ts.cbr, nil
}

// inputFile is a file, a pipe or stdin, opened to be read.
type inputFile struct {
	file *os.File
	info fs.FileInfo
	// from is where a regular file's data starts: stdin may have been read already.
	from         int64
	awaitsWriter bool
}

func openInputFile(e endpoint) (*inputFile, error) {
	in := &inputFile{file: os.Stdin}
	var err error
	if e.kind == file {
		flag := os.O_RDONLY
		if info, err := os.Stat(e.text); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
			// Otherwise opening it would block until there is a writer.
			flag |= syscall.O_NONBLOCK
			in.awaitsWriter = !strings.HasPrefix(e.text, "/dev/") // the shell's <(...) has its writer already
		}
		if in.file, err = os.OpenFile(e.text, flag, 0); err != nil {
			return nil, fmt.Errorf("cannot open it: %w", errors.Unwrap(err))
		}
	}
	switch in.info, err = in.file.Stat(); {
	case err != nil:
	case in.info.IsDir():
		err = errors.New("it is a directory: name a file in it")
	case e.kind == standard && term.IsTerminal(int(in.file.Fd())):
		err = errors.New("stdin is a terminal: pipe a stream in, as in `ffmpeg -i INPUT -c copy -f mpegts - | evenflow relay - OUTPUT`")
	case in.regular():
		in.from, err = in.file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *inputFile) regular() bool { return in.info.Mode().IsRegular() }

// reader reads from the start. A regular file may have several at once.
func (in *inputFile) reader() io.Reader {
	if in.regular() {
		return io.NewSectionReader(in.file, in.from, 1<<62)
	}
	return &pipeReader{file: in.file, begun: !in.awaitsWriter}
}

func (in *inputFile) close() {
	if in.file != os.Stdin {
		_ = in.file.Close()
	}
}

// pipeReader waits for a named pipe's first writer, before which a read reports the end.
type pipeReader struct {
	file  *os.File
	begun bool
}

func (p *pipeReader) Read(b []byte) (n int, err error) {
	for n, err = p.file.Read(b); !p.begun && errors.Is(err, io.EOF); n, err = p.file.Read(b) {
		time.Sleep(20 * time.Millisecond)
	}
	p.begun = true
	return n, err
}
