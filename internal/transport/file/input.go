// Package file is files, named pipes, stdin and stdout, as inputs and outputs. What
// they hold is a [Format]: a transport stream, or one that another package adds.
package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"evenflow/internal/endpoint"
	"evenflow/internal/transport"
)

// Standard is the name of stdin and of stdout.
const Standard = "-"

// Format is a kind of content. A value must be comparable.
type Format interface {
	// Suggests reports whether a file's name says that it holds this format.
	Suggests(path string) bool
	// IsByteStream reports whether it is a transport stream's bytes, with no boundaries between datagrams.
	IsByteStream() bool

	// Holds reports whether an open input holds this format.
	Holds(f *File) bool
	// Open completes in, which is about to play f.
	Open(ctx context.Context, f *File, in *transport.Input, o PlayOptions) error

	// Header returns what a file starts with, which may be nothing.
	Header() []byte
	// NewEncoder returns an encoder for one output.
	NewEncoder(env transport.Env) Encoder
	// RecordSize returns the size of the record that b starts, or 0 if it starts none. If b is
	// too short to tell, but could be the start of one, it returns more than len(b).
	RecordSize(b []byte) int
}

// PlayOptions are the settings that apply to a file that is played.
type PlayOptions struct {
	Loop bool
	Flow string
	// Path is the file's, as a command that runs in the stream's folder would name it.
	Path string
	// Trial is that of transport.Env.
	Trial bool
}

type source struct {
	transport.Described
	path    string
	options PlayOptions
	formats []Format
}

// Input returns the parser of a path or -, which holds the first of the formats that fits it.
func Input(formats ...Format) func(string, transport.Options) (transport.Source, error) {
	return func(path string, o transport.Options) (transport.Source, error) {
		e := endpoint.Endpoint{Name: path, Input: endpoint.Input{Stored: true, Unopened: true, ByteStream: suggested(path, formats).IsByteStream()}}
		if path == Standard {
			e.Owns = []string{"stdin"}
		} else {
			e.Reads = []string{endpoint.FileKey(path)}
		}
		options := PlayOptions{Loop: o.Loop, Flow: o.Flow, Path: path}
		if o.Folder != "" {
			options.Path = strings.TrimPrefix(path, o.Folder+string(os.PathSeparator))
		}
		return source{transport.Described{Endpoint: e}, path, options, formats}, nil
	}
}

// suggested returns the first format that a name suggests, or else the last.
func suggested(path string, formats []Format) Format {
	for _, f := range formats {
		if f.Suggests(path) {
			return f
		}
	}
	return formats[len(formats)-1]
}

// Probe implements transport.Address. It does not open a pipe, which would disturb its writer.
func (s source) Probe(context.Context) (endpoint.Endpoint, error) {
	e := s.Endpoint
	if s.path == Standard {
		return e, nil
	}
	info, err := os.Stat(s.path)
	if err != nil {
		return e, fmt.Errorf("cannot open it: %w", errors.Unwrap(err))
	}
	e.Rereadable = info.Mode().IsRegular() || info.IsDir() // opening a directory says what is wrong
	return e, nil
}

// Open implements transport.Source.
func (s source) Open(ctx context.Context, env transport.Env) (*transport.Input, error) {
	f, err := open(s.path)
	if err != nil {
		return nil, err
	}
	in := &transport.Input{Endpoint: s.Endpoint, File: f.info, Close: f.close}
	in.Unopened, in.Rereadable = false, f.Regular()
	in.Live = !f.Regular() || s.options.Loop
	in.Once = s.path == Standard || f.info.Mode()&fs.ModeNamedPipe == 0 // a named pipe has its next writer
	options := s.options
	options.Trial = env.Trial
	for _, format := range s.formats {
		if format.Holds(f) {
			in.ByteStream = format.IsByteStream()
			err = format.Open(ctx, f, in, options)
			break
		}
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return in, nil
}

// File is a file, a pipe or stdin, opened to be read.
type File struct {
	file *os.File
	info fs.FileInfo
	// from is where a regular file's data starts: stdin may have been read already.
	from         int64
	awaitsWriter bool
}

func open(path string) (*File, error) {
	f := &File{file: os.Stdin}
	var err error
	if path != Standard {
		flag := os.O_RDONLY
		if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
			// Otherwise opening it would block until there is a writer.
			flag |= syscall.O_NONBLOCK
			f.awaitsWriter = !strings.HasPrefix(path, "/dev/") // the shell's <(...) has its writer already
		}
		if f.file, err = os.OpenFile(path, flag, 0); err != nil {
			return nil, fmt.Errorf("cannot open it: %w", errors.Unwrap(err))
		}
	}
	switch f.info, err = f.file.Stat(); {
	case err != nil:
	case f.info.IsDir():
		err = errors.New("it is a directory: name a file in it")
	case path == Standard && term.IsTerminal(int(f.file.Fd())):
		err = errors.New("stdin is a terminal: pipe a stream in, as in `ffmpeg -i INPUT -c copy -f mpegts - | evenflow relay - OUTPUT`")
	case f.Regular():
		f.from, err = f.file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// Regular reports whether it is a regular file, which can be read more than once.
func (f *File) Regular() bool { return f.info.Mode().IsRegular() }

// Reader reads from the start. A regular file may have several at once.
func (f *File) Reader() io.Reader {
	if f.Regular() {
		return io.NewSectionReader(f.file, f.from, 1<<62)
	}
	return &pipeReader{file: f.file, named: f.awaitsWriter, begun: !f.awaitsWriter}
}

func (f *File) close() {
	if f.file != os.Stdin {
		_ = f.file.Close()
	}
}

// pipeReader waits for a named pipe's first writer, before which a read reports the end.
type pipeReader struct {
	file  *os.File
	named bool
	begun bool
}

func (p *pipeReader) Read(b []byte) (n int, err error) {
	for n, err = p.file.Read(b); !p.begun && errors.Is(err, io.EOF); n, err = p.file.Read(b) {
		time.Sleep(pipePoll)
	}
	p.begun = true
	if p.named && errors.Is(err, io.EOF) {
		// While it stays open, the next writer's data would go in and never be read. Now that writer waits.
		_ = p.file.Close()
	}
	return n, err
}

// pipePoll is how often to look for the other end of a named pipe.
const pipePoll = 20 * time.Millisecond
