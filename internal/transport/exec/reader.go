package exec

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"evenflow/internal/backoff"
	"evenflow/internal/datagram"
	"evenflow/internal/mpegts"
)

// searchLimit is how many bytes a run may write before its first transport packet.
const searchLimit = 64 << 10

var errNoStream = errors.New("it wrote no transport stream to its stdout: end an ffmpeg command with `-f mpegts -`")

// reader reads a command's output, through as many runs as it takes.
type reader struct {
	source
	journal *journal
	ctx     context.Context // ends when it is closed
	cancel  context.CancelFunc

	// running is held for as long as a process exists, so that close can wait for that.
	running sync.Mutex

	// These belong to the goroutine that reads.
	process *process // nil between two runs
	began   time.Time
	stream  io.Reader     // its stdout, once that is known to be a transport stream
	join    datagram.Join // of the next data
	retry   backoff.Delay
}

func newReader(s source) *reader {
	r := &reader{source: s, journal: newJournal(s.words)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Read implements pipeline.Reader.
func (r *reader) Read(buffer []byte) (datagram.Datagram, error) {
	for {
		n, err := r.readRun(buffer)
		if n > 0 {
			d := datagram.Datagram{Data: buffer[:n], Format: datagram.TSBytes, Join: r.join}
			r.join = datagram.Follows
			return d, nil
		}
		if r.ctx.Err() != nil {
			return datagram.Datagram{}, io.EOF
		}
		if err = r.journal.noteEnd(err, r.Endpoint.Restarts); !r.Endpoint.Restarts {
			return datagram.Datagram{}, cmp.Or(err, io.EOF)
		}
		backoff.Sleep(r.ctx, r.prepareRestart(err))
	}
}

// prepareRestart takes how a run ended, and returns how long to wait for the next.
func (r *reader) prepareRestart(failure error) time.Duration {
	ran := time.Since(r.began)
	if failure == nil || ran > backoff.Longest {
		r.retry = backoff.Delay{}
	}
	if failure == nil {
		r.join = datagram.Loops
		return backoff.Shortest - ran
	}
	if r.stream != nil { // it may have stopped in the middle of a frame
		r.join = datagram.NewSource
	}
	return r.retry.Next()
}

// readRun reads from the present run, which it starts if need be. At the run's end it returns 0, and why that failed, if it did.
func (r *reader) readRun(buffer []byte) (n int, err error) {
	if r.process == nil {
		r.began, r.stream = time.Now(), nil
		r.journal.noteStart()
		if r.process, err = r.start(); err != nil {
			return 0, err
		}
	}
	// Only the time spent waiting here is silence. While the queue is full, it is the command that waits.
	p, inTime := r.process, func() bool { return true }
	if r.patience > 0 {
		inTime = time.AfterFunc(r.patience, p.stop).Stop
	}
	var gaveUp bool
	if r.stream == nil {
		if r.stream, gaveUp = findStream(p.stdout, buffer); r.stream != nil {
			r.journal.noteWorking()
		} else if gaveUp {
			p.stop()
		}
	}
	if r.stream != nil {
		if n, _ = io.ReadAtLeast(r.stream, buffer, 1); n > 0 {
			inTime()
			return n, nil
		}
	}
	r.process, err = nil, p.wait()
	switch {
	case !inTime():
		return 0, fmt.Errorf("it wrote no transport stream for %v, and was stopped: check its source", r.patience)
	case err != nil && !gaveUp:
		return 0, fmt.Errorf("it failed (%w)", err)
	case r.stream == nil:
		return 0, errNoStream
	}
	return 0, nil
}

// findStream reads until there is a transport packet, and returns a reader of all from the start. If there is
// none it returns nil, and reports whether it gave up before the end. So other output never reaches the stream.
func findStream(from io.Reader, scratch []byte) (stream io.Reader, gaveUp bool) {
	var start []byte
	framer, found := mpegts.NewFramer(), false
	note := func(*mpegts.Packet) { found = true }
	for err := error(nil); !found; {
		if err != nil || len(start) > searchLimit {
			return nil, err == nil
		}
		var n int
		n, err = from.Read(scratch)
		start = append(start, scratch[:n]...)
		if framer.Write(scratch[:n], false, note); err != nil {
			framer.Flush(note)
		}
	}
	return io.MultiReader(bytes.NewReader(start), from), false
}

func (r *reader) start() (*process, error) {
	path, err := r.lookUp()
	if err != nil {
		return nil, err
	}
	return start(r.ctx, program{path: path, words: r.words, folder: r.folder, stderr: r.journal}, &r.running)
}

// close returns once no process is left, and none can start.
func (r *reader) close() {
	r.cancel()
	r.running.Lock()
	defer r.running.Unlock()
}
