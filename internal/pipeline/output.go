package pipeline

import (
	"errors"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/stats"
	"evenflow/pacer"
)

// Output takes a stream's datagrams. Its methods are called on the pacing thread, and must not
// block or allocate. An output that blocks is a [Sink] instead, behind a [Spool].
type Output interface {
	Peer
	// Stage does what it can of the next Write ahead of time.
	Stage(d *datagram.Datagram)
	// Write sends a datagram, or counts it as dropped.
	Write(now pacer.Time, d *datagram.Datagram)
	// State says what would become of a Write now.
	State() State
	// Collect adds to s what has been counted since the last call, and sets its present state.
	Collect(now pacer.Time, s *stats.Output)
}

// State is whether an output can take a datagram.
type State int

// The states.
const (
	Ready    State = iota
	Full           // it will, once it has caught up
	Unopened       // it will, once it has opened
	Failed         // it has an error
)

var errNotTS = errors.New("the stream is no transport stream, and the file would keep no boundaries between its datagrams: record to a .pcap file")

// Outlet is an output's place in a pipeline.
type Outlet struct {
	endpoint  endpoint.Endpoint
	output    Output
	track     media.Track
	allTracks bool
	stats     *stats.Output
	polled

	pipeline *Pipeline
}

// NewOutlet returns an outlet for every track. Its counts go to s, which an output
// that is opened again keeps. Only the pipeline may touch s from now on.
func NewOutlet(e endpoint.Endpoint, output Output, s *stats.Output) *Outlet {
	o := NewTrackOutlet(e, output, media.Main, s)
	o.allTracks = true
	return o
}

// NewTrackOutlet is NewOutlet for one track alone.
func NewTrackOutlet(e endpoint.Endpoint, output Output, track media.Track, s *stats.Output) *Outlet {
	o := &Outlet{endpoint: e, output: output, track: track, stats: s}
	o.pollers = output.Pollers(o)
	return o
}

// NewDownOutlet returns an outlet for an output that is not open, and is being tried. It counts every datagram as lost to err.
func NewDownOutlet(e endpoint.Endpoint, err error, s *stats.Output) *Outlet {
	return NewOutlet(e, &down{err: err}, s)
}

// Receive implements Receiver, for the RTCP of the output's receivers.
func (o *Outlet) Receive(now pacer.Time, d *datagram.Datagram) {
	d.Track = o.track
	o.pipeline.returnRTCP(now, d)
}

// Stray implements Receiver.
func (o *Outlet) Stray() { o.pipeline.counts.RTCP.Stray++ }

func (o *Outlet) carries(d *datagram.Datagram) bool { return o.allTracks || d.Track == o.track }

// takesPaced reports whether the output takes a datagram that the shaper has let go. One
// that paces itself has had RTP as that arrived, but needs a transport stream on our clock.
func (o *Outlet) takesPaced(d *datagram.Datagram) bool {
	return o.carries(d) && (d.Format == datagram.TSPackets || !o.endpoint.PacesItself)
}

// onWire returns the bytes that writing d puts on the link.
func (o *Outlet) onWire(d *datagram.Datagram) pacer.Size {
	if !o.takesPaced(d) {
		return 0
	}
	return o.endpoint.Wire.Size(len(d.Bytes(o.endpoint.RTP)))
}

func (o *Outlet) report(now pacer.Time) stats.Output {
	o.output.Collect(now, o.stats)
	return *o.stats
}

// down stands in for an output that is not open.
type down struct {
	NoPeer
	err    error
	failed uint64
}

func (*down) Stage(*datagram.Datagram)               {}
func (d *down) Write(pacer.Time, *datagram.Datagram) { d.failed++ }
func (*down) State() State                           { return Unopened }

func (d *down) Collect(_ pacer.Time, s *stats.Output) {
	s.Failed, s.LastError, s.Down, s.Unheard = s.Failed+d.failed, d.err, true, false
	d.failed = 0
}
