package shape

import (
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/mpegts/monitor"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

// ownDelay is how far behind we may be before a gap in the input is put down to our not having read it.
const ownDelay = 10 * time.Millisecond

// monitors check a transport stream's input and its output apart. A nil one does nothing.
type monitors struct {
	// Each is made for its first packet, as many streams never have one.
	in, out   *monitor.Monitor
	newSource bool
	prepared  []byte
}

// arrive notes a datagram whose packets are to follow. behind is how late the next send is.
func (m *monitors) arrive(d *datagram.Datagram, source cbr.Input, behind time.Duration) {
	if m == nil {
		return
	}
	timing := monitor.ByPCR // when a file or a pipe is read says nothing of it
	if source == cbr.Network {
		timing = monitor.ByArrival
	}
	switch {
	case m.in == nil:
		m.in = monitor.New(timing)
	case m.newSource:
		m.in.Restart(timing)
	case behind > ownDelay:
		m.in.Pause()
	}
	if m.newSource = false; d.Missing > 0 {
		m.in.Lose()
	}
	m.in.Arrive(d.Arrived.Sub(0))
}

func (m *monitors) putInput(p *mpegts.Packet, skipped int) { m.in.Put(p, skipped) }

func (m *monitors) changeSource() {
	if m != nil {
		m.newSource = true
	}
}

func (m *monitors) changeRate() {
	if m != nil && m.out != nil {
		m.out.Lose()
	}
}

// prepare notes the next datagram of the output. It is checked only once it has left, so as not to hold it up.
func (m *monitors) prepare(packets []byte) {
	if m != nil {
		m.prepared = packets
	}
}

func (m *monitors) sent(now pacer.Time) {
	if m == nil {
		return
	}
	if m.out == nil {
		m.out = monitor.New(monitor.ByArrival)
	}
	m.out.Arrive(now.Sub(0))
	for b := m.prepared; len(b) >= mpegts.PacketSize; b = b[mpegts.PacketSize:] {
		m.out.Put((*mpegts.Packet)(b), 0)
	}
}

// stopOutput says that the output has gone off the air. When it returns, a receiver has to tune in anew.
func (m *monitors) stopOutput() {
	if m != nil && m.out != nil {
		m.out.Restart(monitor.ByArrival)
	}
}

func (m *monitors) report(s *stats.Monitor) {
	if m != nil && m.in != nil {
		s.Input = m.in.Tallies
	}
	if m != nil && m.out != nil {
		s.Output, s.Programmes = m.out.Tallies, m.out.Programmes
	}
}
