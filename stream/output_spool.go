package stream

import (
	"fmt"
	"sync/atomic"
	"time"

	"evenflow/pacer"
)

const (
	// A spool holds spoolTime of the stream, in pieces, within limits on their number.
	spoolTime   = 2 * time.Second
	pieceSize   = 1536
	leastPieces = 128
	mostPieces  = 1 << 15

	// spoolPatience is how long closing waits for a writer that makes no progress.
	spoolPatience = 5 * time.Second
)

// spool stands between the pacing thread and a fileOutput, whose writes can
// block. A goroutine makes those.
type spool struct {
	to       *fileOutput
	queue    chan piece
	spare    chan []byte
	failure  atomic.Pointer[error]
	written  chan struct{}
	stats    OutputStats // owned by the pacing thread
	lastSize int
}

// piece is all or part of a datagram.
type piece struct {
	data   []byte
	at     pacer.Time
	header int
	more   bool
}

func startSpool(to *fileOutput, rate pacer.Bitrate) *spool {
	n := min(max(int(rate.Rate().SizeIn(spoolTime)/pieceSize), leastPieces), mostPieces)
	s := &spool{to: to, queue: make(chan piece, n), spare: make(chan []byte, n), written: make(chan struct{}), stats: to.stats}
	memory := make([]byte, n*pieceSize)
	for i := range n {
		s.spare <- memory[i*pieceSize:][:pieceSize:pieceSize]
	}
	go s.run()
	return s
}

func (s *spool) run() {
	defer close(s.written)
	var datagram []byte
	for p := range s.queue {
		datagram = append(datagram, p.data...)
		s.spare <- p.data[:pieceSize]
		if p.more {
			continue
		}
		s.to.write(p.at, packet{datagram, p.header})
		if datagram = datagram[:0]; len(s.queue) == 0 {
			s.to.flush()
		}
		if s.to.state() == dead {
			s.failure.Store(&s.to.stats.LastError)
		}
	}
}

func (s *spool) stage(packet) {}

func (s *spool) state() outputState {
	switch {
	case s.failure.Load() != nil:
		return dead
	case len(s.spare) <= s.lastSize/pieceSize:
		return choked
	}
	return ready
}

func (s *spool) write(now pacer.Time, p packet) {
	data := p.data
	switch s.lastSize = len(data); s.state() {
	case dead:
		s.stats.Failed++
		s.stats.LastError = *s.failure.Load()
	case choked:
		s.stats.Full++
	case ready:
		s.stats.Sent++
		for more := true; more; {
			buffer := <-s.spare
			n := copy(buffer, data)
			data, more = data[n:], n < len(data)
			s.queue <- piece{buffer[:n], now, p.header, more}
		}
	}
}

func (s *spool) report(pacer.Time) OutputStats { return s.stats }

func (s *spool) close(keep bool) error {
	close(s.queue)
	patience := spoolPatience
	if !keep {
		patience /= 50
	}
	for left := -1; left != len(s.queue); {
		left = len(s.queue)
		select {
		case <-s.written:
			return s.to.close(keep)
		case <-time.After(patience):
		}
	}
	go func() {
		<-s.written
		_ = s.to.close(false)
	}()
	return fmt.Errorf("output %q: nothing is reading it, so its last data is unwritten", s.stats.Address)
}
