package file

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sort"
	"sync/atomic"
	"syscall"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/stats"
)

// retryAfter is how long a recorder that has failed drops what it is given before it tries again.
const retryAfter = 100 * time.Millisecond

var (
	errIsInput  = errors.New("that is the input, which would be destroyed: write to another file")
	errNoReader = errors.New("nothing is reading the pipe: start a reader, and it will get the stream")
	errLocked   = errors.New("another stream or program is recording to it: stop that, or choose another name")
)

// recorder is a pipeline.Sink that writes to a file or a pipe. A file always ends with a whole
// record, so that writing can go on there after a full disk, a restart or a crash. It starts another
// file when its name changes with the time, or when the file has been moved, deleted or emptied.
type recorder struct {
	name    name
	format  Format
	encoder Encoder
	input   fs.FileInfo // the stream's input, if that is a file
	opaque  atomic.Bool // the datagrams may hold anything, so a byte stream of them has no records to look for

	overwrites   bool // the file is emptied before the first write
	awaitsReader bool // the first write waits until the named pipe has a reader
	staysOpen    bool // there is no other file to open, so a failure is final

	file    *os.File // nil while it is closed
	path    string
	info    fs.FileInfo
	size    int64   // what it holds, or for a pipe what this reader has been given
	first   [1]byte // of a regular file
	created bool

	failure  error
	failedAt time.Time
	buffer   bytes.Buffer
	ends     []int // of each datagram's record in buffer
}

func (r *recorder) useStdout() { r.file, r.staysOpen = os.Stdout, true }

func (r *recorder) isInput(info fs.FileInfo) bool {
	return r.input != nil && info.Mode()&fs.ModeSocket == 0 && os.SameFile(info, r.input)
}

func (r *recorder) regular() bool { return r.info != nil && r.info.Mode().IsRegular() }

// Write implements pipeline.Sink.
func (r *recorder) Write(ctx context.Context, batch []datagram.Datagram) (written int, err error) {
	if r.failure != nil && (r.staysOpen || time.Since(r.failedAt) < retryAfter) {
		return 0, r.failure
	}
	if err = r.openCurrent(ctx); err == nil {
		written, err = r.append(ctx, batch)
	}
	if r.failure = err; err != nil {
		r.failedAt = time.Now()
		_ = r.close() // which frees the disk if the file has been deleted
	}
	return written, err
}

// openCurrent makes sure that the open file is the one that has the name now.
func (r *recorder) openCurrent(ctx context.Context) error {
	if r.staysOpen {
		return nil
	}
	path := r.name.at(time.Now())
	if r.file != nil && path == r.path && !r.replaced() {
		return nil
	}
	if err := r.close(); err != nil {
		return err
	}
	r.overwrites = false
	err := r.open(path)
	for ; r.awaitsReader && errors.Is(err, errNoReader) && ctx.Err() == nil; err = r.open(path) {
		time.Sleep(pipePoll)
	}
	r.awaitsReader = false
	return err
}

// replaced reports whether the open file has lost its name, or some of what was written to it.
func (r *recorder) replaced() bool {
	if !r.regular() {
		return false
	}
	now, err := os.Stat(r.path)
	return err != nil || !os.SameFile(now, r.info) || now.Size() < r.size
}

// open opens or creates a file, to go on after its last whole record.
func (r *recorder) open(path string) (err error) {
	flag := os.O_RDWR
	info, err := os.Stat(path)
	switch {
	case err != nil:
		if err := r.makeFolder(path); err != nil {
			return err
		}
		flag |= os.O_CREATE
	case r.isInput(info):
		return errIsInput
	case info.Mode()&fs.ModeNamedPipe != 0:
		flag = os.O_WRONLY | syscall.O_NONBLOCK // which fails at once if there is no reader
	case !info.Mode().IsRegular():
		flag = os.O_WRONLY
	}
	file, err := os.OpenFile(path, flag, 0o666)
	if errors.Is(err, syscall.ENXIO) && flag&syscall.O_NONBLOCK != 0 {
		return errNoReader
	} else if err != nil {
		return cannotWrite(err)
	}
	if err := r.resume(file); err != nil {
		_ = file.Close()
		return err
	}
	r.file, r.path, r.created = file, path, flag&os.O_CREATE != 0
	return nil
}

// makeFolder makes the folder of path, if that changes with the time. A fixed
// one is the user's to make: it may be a disk that is not mounted yet.
func (r *recorder) makeFolder(path string) error {
	folder := name(filepath.Dir(string(r.name)))
	if !folder.changes() {
		return nil
	}
	for folder.changes() {
		folder = name(filepath.Dir(string(folder)))
	}
	if _, err := os.Stat(folder.at(time.Time{})); err != nil {
		return cannotWrite(err)
	}
	return cannotWrite(os.MkdirAll(filepath.Dir(path), 0o777))
}

// resume takes a file for ourselves, and cuts off a record that a crash has torn.
func (r *recorder) resume(file *os.File) (err error) {
	r.size = 0
	if r.info, err = file.Stat(); err != nil || !r.regular() {
		return cannotWrite(err)
	}
	if !lock(file) {
		return errLocked
	}
	if r.overwrites {
		return nil
	}
	_, _ = file.ReadAt(r.first[:], 0) // it may be empty
	if r.size = r.info.Size(); r.opaque.Load() && r.format.IsByteStream() {
		return nil
	}
	if r.size, err = wholeLength(file, r.info.Size(), r.format); err != nil || r.size == r.info.Size() {
		return err
	}
	return cannotWrite(file.Truncate(r.size))
}

// append writes a batch, and returns how many of its datagrams are in the file.
func (r *recorder) append(ctx context.Context, batch []datagram.Datagram) (int, error) {
	if r.overwrites {
		if err := r.file.Truncate(0); err != nil {
			return 0, cannotWrite(err)
		}
		r.overwrites = false
	}
	r.buffer.Reset()
	if r.ends = r.ends[:0]; r.size == 0 {
		r.buffer.Write(r.format.Header())
	}
	for i := range batch {
		if err := r.encoder.Encode(&r.buffer, &batch[i]); err != nil {
			return 0, err
		}
		r.ends = append(r.ends, r.buffer.Len())
	}
	if file := r.file; !r.regular() {
		defer context.AfterFunc(ctx, func() { _ = file.SetWriteDeadline(time.Now()) })()
	}
	n, err := r.write(r.buffer.Bytes())
	if r.regular() && n > 0 && r.emptied() {
		r.overwrites, r.size = true, 0
		return r.append(ctx, batch)
	}
	whole := sort.SearchInts(r.ends, n+1)
	if whole > 0 {
		r.size += int64(r.ends[whole-1])
	}
	if err != nil && r.regular() {
		_ = r.file.Truncate(r.size) // or else the next open does it
	}
	return whole, cannotWrite(err)
}

// emptied reports whether the file was emptied just before a write, as logrotate's copytruncate
// does. The write has then left a hole of zeros in place of the file's start.
func (r *recorder) emptied() bool {
	if r.size == 0 {
		copy(r.first[:], r.buffer.Bytes())
		return false
	}
	var first [1]byte
	_, err := r.file.ReadAt(first[:], 0)
	return err == nil && first[0] == 0 && r.first[0] != 0
}

func (r *recorder) write(b []byte) (int, error) {
	if r.regular() {
		return r.file.WriteAt(b, r.size)
	}
	return r.file.Write(b)
}

// close closes the file, and removes one that we made and never wrote to.
func (r *recorder) close() error {
	if r.file == nil || r.file == os.Stdout {
		return nil
	}
	unused := r.created && r.size == 0 && !r.replaced()
	err := r.file.Close()
	if r.file = nil; unused {
		_ = os.Remove(r.path)
	}
	return cannotWrite(err)
}

// Report implements pipeline.Sink.
func (r *recorder) Report(*stats.Output) {}

// Close implements pipeline.Sink. A recording is kept, whole or not.
func (r *recorder) Close(bool) error { return r.close() }
