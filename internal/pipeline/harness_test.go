package pipeline_test

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/engine"
	"evenflow/internal/enginetest"
	"evenflow/internal/pipeline"
	"evenflow/internal/settings"
	"evenflow/internal/socket"
	"evenflow/internal/stats"
	"evenflow/internal/testkit"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// host is a pacing thread in virtual time.
type host struct {
	*enginetest.Machine
	t      *testing.T
	thread *pipeline.Thread
	budget engine.Budget
}

func newHost(t *testing.T) *host {
	m := enginetest.NewMachine()
	return &host{Machine: m, t: t, thread: pipeline.NewThread(m.Loop, m.Do)}
}

func (h *host) setLink(rate pacer.Bitrate) { h.thread.SetLink(rate, &h.budget) }

// wire is a stream on a host, with a network before it and a receiver after it.
type wire struct {
	*host
	pipeline.Driver
	*network
	*receiver
	config settings.Config
}

// newWire starts a stream of 2 Mb/s on a host of its own.
func newWire(t *testing.T, change func(*settings.Config)) *wire { return newHost(t).start(change) }

func (h *host) start(change func(*settings.Config)) *wire {
	w := &wire{host: h, Driver: h.thread.NewDriver(0), network: h.newNetwork(), receiver: &receiver{}, config: settings.Defaults()}
	w.config.Input, w.config.Outputs, w.config.Rate = "udp://127.0.0.1:1", []string{"udp://127.0.0.1:9"}, 2e6
	s := w.settle(change)
	testkit.Must(h.t, w.Apply(pipeline.Change{
		Options: s.Pipeline(false), Inlets: []*pipeline.Inlet{pipeline.NewInlet(s.Input, w.network)},
		Outlets: []*pipeline.Outlet{pipeline.NewOutlet(s.Outputs[0], w.receiver, &stats.Output{})},
	}))
	return w
}

func (w *wire) settle(change func(*settings.Config)) *settings.Settings {
	w.t.Helper()
	if change != nil {
		change(&w.config)
	}
	s, err := settings.New(w.config)
	testkit.Must(w.t, err)
	return s
}

// update changes the stream's config.
func (w *wire) update(change func(*settings.Config)) {
	testkit.Must(w.t, w.Apply(pipeline.Change{Options: w.settle(change).Pipeline(false)}))
}

// network is an input. What is sent to it waits there until the loop reads it.
type network struct {
	pipeline.NoPeer
	source   timer.Source
	waiting  []datagram.Datagram
	read     int
	received uint64
}

func (h *host) newNetwork() *network {
	n := &network{}
	n.source = h.NewSource(h.t, func() bool { return n.read < len(n.waiting) })
	return n
}

func (n *network) inlet(name string) *pipeline.Inlet {
	return pipeline.NewInlet(endpoint.Endpoint{Name: name}, n)
}

// send sends datagrams from a port. They must not change until they have been read.
func (n *network) send(port uint16, datagrams ...[]byte) {
	if n.read == len(n.waiting) {
		n.waiting, n.read = n.waiting[:0], 0
	}
	for _, d := range datagrams {
		n.received++
		n.waiting = append(n.waiting, datagram.Datagram{Data: d, From: netip.AddrPortFrom(netip.IPv6Loopback(), port)})
	}
}

func (n *network) Report(*stats.Input) {}

func (n *network) Pollers(to pipeline.Receiver) []pipeline.Poller {
	read := func(now pacer.Time, _ *socket.Batch, limit int) (count int) {
		for ; count < limit && n.read < len(n.waiting); count++ {
			to.Receive(now, &n.waiting[n.read])
			n.read++
		}
		return count
	}
	return []pipeline.Poller{{Source: n.source, Read: read, Backlog: func() int { return len(n.waiting) }}}
}

// receiver is an output.
type receiver struct {
	out     []datagram.Datagram
	forgets bool // it only counts
	count   uint64
	noPeer
}

// noPeer keeps the methods of a receiver a level below those of a network, in a wire.
type noPeer struct{ pipeline.NoPeer }

func (*receiver) Stage(*datagram.Datagram)          {}
func (*receiver) State() pipeline.State             { return pipeline.Ready }
func (*receiver) Collect(pacer.Time, *stats.Output) {}

func (r *receiver) Write(_ pacer.Time, d *datagram.Datagram) {
	if r.count++; !r.forgets {
		r.out = append(r.out, *d)
		r.out[len(r.out)-1].Data = bytes.Clone(d.Data)
	}
}

// gap returns the time before the i-th datagram.
func (r *receiver) gap(i int) time.Duration { return r.out[i].Left.Sub(r.out[i-1].Left) }
