package pipeline

import (
	"errors"
	"io"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/socket"
	"evenflow/internal/stats"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// Input is an input that the pacing thread reads itself. Its methods are called there, and
// must not block or allocate. An input that blocks is a [Reader] instead.
type Input interface {
	Peer
	// Report sets the counts of what the input itself has dropped.
	Report(s *stats.Input)
}

// Peer is the part of an input or an output that hears from the network, and answers it.
type Peer interface {
	// Pollers returns what the thread is to read, into to. It is called once, on any goroutine.
	Pollers(to Receiver) []Poller
	// SendRTCP sends RTCP to the far end, and returns its size on the wire, or 0 if it could not.
	SendRTCP(now pacer.Time, d *datagram.Datagram) pacer.Size
}

// NoPeer is embedded in inputs and outputs that have no RTCP and no sockets.
type NoPeer struct{}

// Pollers implements Peer.
func (NoPeer) Pollers(Receiver) []Poller { return nil }

// SendRTCP implements Peer.
func (NoPeer) SendRTCP(pacer.Time, *datagram.Datagram) pacer.Size { return 0 }

// Poller is something that the pacing thread reads whenever it is ready.
type Poller struct {
	Source timer.Source
	// Read passes on up to limit datagrams, and returns how many there were. It may use the thread's batch.
	Read func(now pacer.Time, batch *socket.Batch, limit int) int
	// Backlog returns the most datagrams that can be waiting. It is nil if they need not be read before closing.
	Backlog func() int
}

// Receiver takes what a Poller reads.
type Receiver interface {
	// Receive takes a datagram, and copies what it keeps.
	Receive(now pacer.Time, d *datagram.Datagram)
	// Stray counts RTCP that came from a stranger.
	Stray()
}

// Reader is an input whose reads block, such as a file or a pipe.
type Reader interface {
	// Read returns the next datagram or piece of a byte stream, in buffer, which has
	// datagram.MaxSize bytes. If Arrived is set, it is to arrive that long after the first.
	// At the end the error is io.EOF.
	Read(buffer []byte) (datagram.Datagram, error)
}

// Inlet is an input's place in a pipeline.
type Inlet struct {
	endpoint endpoint.Endpoint
	input    Input  // nil until a Reader is given to the pacing thread
	reader   Reader // nil if the thread reads the input itself
	feed     *feed  // between the two
	polled

	pipeline *Pipeline
	index    uint8
	stats    stats.Input
	heard    pacer.Time
	ended    bool
}

// NewInlet returns an inlet for an input that the pacing thread reads.
func NewInlet(e endpoint.Endpoint, input Input) *Inlet {
	in := &Inlet{endpoint: e, input: input, stats: stats.Input{Address: e.Name}}
	in.pollers = input.Pollers(in)
	return in
}

// NewReaderInlet returns an inlet for an input that blocks.
func NewReaderInlet(e endpoint.Endpoint, reader Reader) *Inlet {
	return &Inlet{endpoint: e, reader: reader, stats: stats.Input{Address: e.Name, ByteStream: e.ByteStream}}
}

// Receive implements Receiver. It is the way in.
func (in *Inlet) Receive(now pacer.Time, d *datagram.Datagram) {
	d.Arrived, d.Input = now, in.index
	switch {
	case d.Format.IsRTCP():
		in.pipeline.forwardRTCP(now, d)
	case !in.ended:
		in.stats.Received.Add(len(d.Data))
		if d.Track == 0 || !in.stats.Sender.IsValid() {
			in.stats.Sender = d.From
		}
		in.heard = now
		in.pipeline.receive(now, d)
	}
}

// Stray implements Receiver.
func (in *Inlet) Stray() { in.pipeline.counts.RTCP.Stray++ }

// pour gives the pipeline a whole datagram or, up to limit, as much of a byte stream as
// there is room for. It leaves the rest in d, and reports whether it gave all.
func (in *Inlet) pour(now pacer.Time, d *datagram.Datagram, limit int) (done bool) {
	if d.Format != datagram.TSBytes {
		in.Receive(now, d)
		return true
	}
	all := d.Data
	if n := min(len(all), in.pipeline.room(), limit); n > 0 {
		d.Data = all[:n]
		in.Receive(now, d)
		d.Data, d.Join = all[n:], datagram.Follows
	}
	return len(d.Data) == 0
}

// end notes that a Reader has returned err. The pipeline ends with its last input.
func (in *Inlet) end(now pacer.Time, err error) {
	if !errors.Is(err, io.EOF) && in.pipeline.inputErr == nil {
		in.pipeline.inputErr = in.endpoint.InputError(err)
	}
	in.ended = true
	in.pipeline.endIfInputsHave(now)
}

func (in *Inlet) report(now pacer.Time) stats.Input {
	s := in.stats
	if in.input != nil {
		in.input.Report(&s)
	}
	s.Received.Datagrams += s.Kernel + s.Filtered
	s.Silence, s.Ended = now.Sub(in.heard), in.ended
	return s
}

// Close releases what the pipeline added to the input. Call it once the inlet is in no running pipeline.
func (in *Inlet) Close() {
	if in.feed != nil {
		in.feed.close()
	}
}
