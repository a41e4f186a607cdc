package udp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/egress"
	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/pipeline"
	"evenflow/internal/socket"
	"evenflow/internal/stats"
	"evenflow/internal/transport"
	"evenflow/pacer"
	"evenflow/rtp"
)

// A socket is asked to hold socketBufferTime of the rate, and at least
// leastSocketBuffer: a large key frame may arrive while we are not scheduled.
const (
	socketBufferTime  = 100 * time.Millisecond
	leastSocketBuffer = 4 << 20
)

// source listens on one address for each track.
type source struct{ transport.Described }

// ParseInput reads a udp:// or rtp:// input.
func ParseInput(text string, _ transport.Options) (transport.Source, error) {
	e, a, err := parse(text)
	a = a.ForInput()
	unicast := a.Host.IsValid() && !a.Host.IsUnspecified() && !a.Host.IsMulticast()
	for _, name := range a.Options {
		if slices.Contains([]string{"pkt_size", "ttl", "dscp", "tos"}, name) || name == "localaddr" && unicast {
			e.Notes = append(e.Notes, fmt.Sprintf("ignoring %s, which means nothing on this input", name))
		}
	}
	e.Live, e.Listens = true, []endpoint.Socket{a}
	return source{transport.Described{Endpoint: e}}, err
}

// Probe implements transport.Address.
func (s source) Probe(ctx context.Context) (e endpoint.Endpoint, err error) {
	e = s.Endpoint
	if e.Listens, err = resolve(ctx, e.Listens); err == nil && len(e.Listens) > 0 {
		e.Notes = slices.Concat(e.Notes, interfaceNote(e.Listens[0]))
	}
	return e, err
}

// Open implements transport.Source.
func (s source) Open(ctx context.Context, env transport.Env) (_ *transport.Input, err error) {
	e := s.Endpoint
	if e.Listens, err = resolve(ctx, e.Listens); err != nil {
		return nil, err
	}
	var in input
	for track, address := range e.Listens {
		l, err := listen(address, media.Track(track), env.Rate)
		if err != nil {
			in.close()
			return nil, err
		}
		in = append(in, l)
	}
	opened := &transport.Input{Endpoint: e, Polled: in, Close: in.close, Upkeep: transport.Upkeep{Tune: in.tune}}
	// A group is joined on one interface, and a socket may be bound to one. Neither outlives it.
	if device, _ := socket.InterfaceIndex(e.Listens[0]); device != 0 {
		opened.Check = func() error {
			now, err := socket.InterfaceIndex(e.Listens[0])
			if err == nil && now != device {
				return errReplaced
			}
			return err
		}
	}
	return opened, nil
}

// input is a listener for each track.
type input []*listener

func (in input) tune(t transport.Tuning) []string {
	for _, l := range in {
		l.media.SetReceiveBuffer(bufferFor(l.address, t.Rate))
	}
	return capNote(in[0].media.ReceiveBuffer(), bufferFor(in[0].address, t.Rate), "net.core.rmem_max")
}

func (in input) close() {
	for _, l := range in {
		l.close()
	}
}

// Pollers implements pipeline.Peer.
func (in input) Pollers(to pipeline.Receiver) (pollers []pipeline.Poller) {
	for _, l := range in {
		mediaPoller := poller(l.media, func(now pacer.Time, d *datagram.Datagram) { l.receive(now, d, to) })
		mediaPoller.Backlog = l.backlog
		if pollers = append(pollers, mediaPoller); l.control != nil {
			pollers = append(pollers, poller(l.control, func(now pacer.Time, d *datagram.Datagram) { l.receiveRTCP(now, d, datagram.RTCP, to) }))
		}
	}
	return pollers
}

// SendRTCP implements pipeline.Peer.
func (in input) SendRTCP(now pacer.Time, d *datagram.Datagram) pacer.Size {
	if int(d.Track) >= len(in) || in[d.Track].control == nil {
		return 0
	}
	switch l := in[d.Track]; {
	case d.Format == datagram.MuxedRTCP:
		return sendRTCP(now, l.media, d, l.sender)
	case l.reporter.IsValid():
		return sendRTCP(now, l.control, d, l.reporter)
	default:
		return sendRTCP(now, l.control, d, portAbove(l.sender))
	}
}

// Report implements pipeline.Input.
func (in input) Report(s *stats.Input) {
	for _, l := range in {
		s.Kernel += l.media.KernelDrops()
		s.Filtered += l.filtered
	}
}

// listener receives one track.
type listener struct {
	ports
	address endpoint.Socket
	track   media.Track

	sender, reporter netip.AddrPort // where media, and RTCP on the port above, last came from
	heard, reported  pacer.Time     // and when
	filtered         uint64
}

func bufferFor(a endpoint.Socket, rate pacer.Bitrate) int {
	if a.BufferSize > 0 {
		return a.BufferSize
	}
	return max(leastSocketBuffer, int(rate.Rate().SizeIn(socketBufferTime)))
}

func listen(a endpoint.Socket, track media.Track, rate pacer.Bitrate) (l *listener, err error) {
	l = &listener{address: a, track: track}
	l.media, err = socket.Listen(a, bufferFor(a, rate))
	// If the first port is in use by the input that this one replaces, it matters whether the second is free.
	if _, inUse := errors.AsType[*endpoint.InUseError](err); a.RTP && (err == nil || inUse) {
		var controlErr error
		if l.control, controlErr = socket.Listen(a.Above(1), egress.RTCPBurst); controlErr != nil {
			err = errors.Join(err, fmt.Errorf("RTCP needs the port above too: %w", controlErr))
		}
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// backlog returns the most datagrams that the socket can hold.
func (l *listener) backlog() int {
	const leastCharge = 256 // the system charges at least twice this for a datagram, and doubles the buffer
	return max(l.media.ReceiveBuffer(), leastSocketBuffer) / leastCharge
}

func (l *listener) receive(now pacer.Time, d *datagram.Datagram, to pipeline.Receiver) {
	switch {
	case l.control != nil && rtp.IsRTCP(d.Data):
		l.receiveRTCP(now, d, datagram.MuxedRTCP, to)
	case !l.address.Accepts(d.From.Addr()):
		l.filtered++
	default:
		// A new sender's reports may come before its media.
		if d.From != l.sender && l.sender.IsValid() && l.reported <= l.heard {
			l.reporter = netip.AddrPort{}
		}
		l.sender, l.heard, d.Track = d.From, now, l.track
		to.Receive(now, d)
	}
}

func (l *listener) receiveRTCP(now pacer.Time, d *datagram.Datagram, format datagram.Format, to pipeline.Receiver) {
	if !l.address.Accepts(d.From.Addr()) || !rtp.IsRTCP(d.Data) {
		to.Stray()
		return
	}
	if format == datagram.RTCP {
		l.reporter, l.reported = d.From, now
	}
	d.Format, d.Track = format, l.track
	to.Receive(now, d)
}
