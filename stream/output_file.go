package stream

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/term"

	"evenflow/internal/capture"
	"evenflow/pacer"
)

// writeSize is large enough that system calls cost little, and small enough to stay in the cache.
const writeSize = 256 << 10

// fileOutput writes to a file or a pipe, and blocks when that does. It harms no
// existing file until it has something to write.
type fileOutput struct {
	offLink
	file      *os.File
	buffer    *bufio.Writer
	behind    *writeBehind // between buffer and file, at full speed
	stats     OutputStats
	recording *recording // nil unless it is a capture

	open      func() (*os.File, error) // if file is not open yet
	created   bool
	continues bool   // the file has its start already
	stale     bool   // the file still holds what it held before
	rename    string // where the file goes once it is whole
}

// writesAtFullSpeed reports whether an output is a file, which no reader is waiting on.
func (e endpoint) writesAtFullSpeed() bool {
	info, err := os.Stat(e.text)
	return e.kind == file && (err != nil || info.Mode().IsRegular() || e.text == os.DevNull)
}

// openFileOutput opens an output. If whole is set, a file appears under its
// name only once it is complete.
func openFileOutput(e endpoint, input *inputFile, s *setup, whole bool) (*fileOutput, error) {
	o := &fileOutput{stats: OutputStats{Address: e.text}}
	info, err := os.Stat(e.text)
	if e.kind == standard {
		info, err = os.Stdout.Stat()
	}
	exists := err == nil
	switch {
	case exists && input != nil && info.Mode()&fs.ModeSocket == 0 && os.SameFile(info, input.info):
		return nil, errors.New("that is the input, which would be destroyed: write to another file")
	case e.kind == standard && term.IsTerminal(int(os.Stdout.Fd())):
		return nil, errors.New("stdout is a terminal: pipe it to a program, or name a file")
	case e.kind == standard:
		o.file, err = os.Stdout, nil
	case exists && info.IsDir():
		return nil, errors.New("it is a directory: name a file in it")
	case exists && info.Mode()&fs.ModeNamedPipe != 0:
		o.open = func() (*os.File, error) { return os.OpenFile(e.text, os.O_WRONLY, 0) } // blocks until it has a reader
	case exists && info.Mode().IsRegular() && !whole && slices.Contains(s.Appends, e.text):
		o.file, err = os.OpenFile(e.text, os.O_WRONLY|os.O_APPEND, 0)
		o.continues = info.Size() > 0
	case exists && info.Mode().IsRegular() && !s.Force:
		return nil, errors.New("the file exists: to overwrite it add --force, or `force = true` in a config")
	case whole && (!exists || info.Mode().IsRegular()):
		if o.rename, err = filepath.EvalSymlinks(e.text); err != nil {
			o.rename = e.text
		}
		err = o.create(filepath.Join(filepath.Dir(o.rename), ".evenflow-"+rand.Text()[:8]+".part"))
		if err == nil && exists {
			_ = o.file.Chmod(info.Mode().Perm()) // some file systems have no modes
		}
	case exists:
		o.file, err = os.OpenFile(e.text, os.O_WRONLY, 0)
		o.stale = info.Mode().IsRegular()
	default:
		err = o.create(e.text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write it: %w", errors.Unwrap(err))
	}
	return o, nil
}

func (o *fileOutput) create(path string) (err error) {
	o.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	o.created = true
	return err
}

func (o *fileOutput) begin() (err error) {
	if o.file == nil {
		o.file, err = o.open()
	} else if o.stale {
		err = o.file.Truncate(0)
	}
	if o.buffer = bufio.NewWriterSize(o.file, writeSize); o.behind != nil {
		o.behind.start(o.file)
		o.buffer.Reset(o.behind)
	}
	if o.recording != nil && err == nil {
		if o.recording.writer, err = capture.NewWriter(o.buffer); o.continues {
			o.buffer.Reset(o.file) // which drops the header
		}
	}
	return err
}

func (o *fileOutput) write(now pacer.Time, p packet) {
	if o.buffer == nil {
		o.stats.LastError = o.begin()
	}
	switch {
	case o.stats.LastError != nil:
	case o.recording != nil:
		o.stats.LastError = o.recording.write(now, p)
	default:
		_, o.stats.LastError = o.buffer.Write(p.payload())
	}
	if o.stats.LastError == nil {
		o.stats.Sent++
	} else {
		o.stats.Failed++
	}
}

func (o *fileOutput) flush() {
	if o.buffer != nil && o.stats.LastError == nil {
		o.stats.LastError = o.buffer.Flush()
	}
}

func (o *fileOutput) failure() error { return o.stats.LastError }

func (o *fileOutput) state() outputState {
	if o.stats.LastError != nil {
		return dead
	}
	return ready
}

func (o *fileOutput) report(pacer.Time) OutputStats { return o.stats }

func (o *fileOutput) close(keep bool) error {
	o.flush()
	err := o.stats.LastError
	if o.behind != nil && o.buffer != nil {
		err = cmp.Or(o.behind.wait(), err)
	}
	if o.file != nil && o.file != os.Stdout {
		err = errors.Join(err, o.file.Close())
	}
	whole := keep && err == nil
	if o.rename != "" && whole {
		err = os.Rename(o.file.Name(), o.rename)
	}
	if o.created && (o.rename != "" && (!whole || err != nil) || o.rename == "" && o.buffer == nil) {
		_ = os.Remove(o.file.Name())
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err // its path may be the temporary one
	}
	if err != nil {
		return fmt.Errorf("output %q: cannot write it: %w", o.stats.Address, err)
	}
	return nil
}
