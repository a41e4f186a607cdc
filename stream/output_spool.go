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

// A sink is an output whose writes can block or allocate.
type sink interface {
	write(at pacer.Time, p packet)
	// flush is called when there is nothing more to write for now.
	flush()
	// failure returns why it will take no more, if so.
	failure() error
	close(keep bool) error
}

// spool stands between the pacing thread and a sink. A goroutine makes the writes.
type spool struct {
	offLink
	to       sink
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
	track  track
	more   bool
}

func startSpool(to sink, address string, rate pacer.Bitrate) *spool {
	n := min(max(int(rate.Rate().SizeIn(spoolTime)/pieceSize), leastPieces), mostPieces)
	s := &spool{to: to, queue: make(chan piece, n), spare: make(chan []byte, n), written: make(chan struct{}), stats: OutputStats{Address: address}}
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
		s.to.write(p.at, packet{data: datagram, header: p.header, track: p.track})
		if datagram = datagram[:0]; len(s.queue) == 0 {
			s.to.flush()
		}
		if err := s.to.failure(); err != nil {
			s.failure.Store(&err)
		}
	}
}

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
			s.queue <- piece{buffer[:n], now, p.header, p.track, more}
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
