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

const (
	// ownDelay is how far behind we may be before a gap in the input is put down to our not having read it.
	ownDelay = 10 * time.Millisecond
	// After an outage, what the output's filler lacked is no error of the content that returns.
	outage = time.Second
)

// monitors check a transport stream's input and its output apart. A nil one does nothing.
type monitors struct {
	// Each is made for its first packet, as many streams never have one.
	in, out   *monitor.Monitor
	newSource bool
	heard     pacer.Time
	prepared  []byte
}

// noteDelay takes how late the next send is.
func (m *monitors) noteDelay(now, due pacer.Time) {
	if m != nil && m.in != nil && due < now.Add(-ownDelay) {
		m.in.Pause()
		m.heard = now
	}
}

// arrive notes a datagram whose packets are to follow.
func (m *monitors) arrive(d *datagram.Datagram, source cbr.Input) {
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
	}
	if d.Arrived.Sub(m.heard) > outage {
		m.stopOutput()
	}
	m.heard = d.Arrived
	if m.newSource = false; d.Missing > 0 {
		m.in.Lose()
	}
	m.in.Arrive(d.Arrived.Sub(0))
}

func (m *monitors) putInput(p *mpegts.Packet, skipped int) { m.in.Put(p, skipped) }

// hunting takes how many bytes since the input's last packet were in none.
func (m *monitors) hunting(bytes int) {
	if m != nil {
		m.in.Hunting(bytes)
	}
}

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
