package exec

import (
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
	framer  *mpegts.Framer // nil once the run has written a packet
	join    datagram.Join  // of the next data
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
	if failure != nil {
		if r.framer == nil { // it may have stopped in the middle of a frame
			r.join = datagram.NewSource
		}
		return r.retry.Next()
	}
	r.join = datagram.Loops
	return backoff.Shortest - ran
}

// readRun reads from the present run, which it starts if need be. At the run's end it returns 0, and why that failed, if it did.
func (r *reader) readRun(buffer []byte) (n int, err error) {
	if r.process == nil {
		r.began, r.framer = time.Now(), mpegts.NewFramer()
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
	if n, _ = io.ReadAtLeast(p.stdout, buffer, 1); n > 0 {
		inTime()
		if r.framer != nil {
			r.framer.Write(buffer[:n], false, r.notePacket)
		}
		return n, nil
	}
	if r.framer != nil {
		r.framer.Flush(r.notePacket)
	}
	r.process, err = nil, p.wait()
	switch {
	case !inTime():
		return 0, fmt.Errorf("it wrote nothing for %v, and was stopped: check its source", r.patience)
	case err != nil:
		return 0, fmt.Errorf("it failed (%w)", err)
	case r.framer != nil:
		return 0, errNoStream
	}
	return 0, nil
}

func (r *reader) notePacket(*mpegts.Packet) {
	if r.framer != nil {
		r.framer = nil
		r.journal.noteWorking()
	}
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
