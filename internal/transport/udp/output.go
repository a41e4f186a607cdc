package udp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/pipeline"
	"evenflow/internal/socket"
	"evenflow/internal/stats"
	"evenflow/internal/transport"
	"evenflow/pacer"
)

// unheardFor is how long one ICMP error marks a receiver as down. Routers send
// them about once a second at most.
const unheardFor = 2500 * time.Millisecond

// destination sends each track to a port of its own.
type destination struct {
	transport.Described
	sdpOut string
}

// ParseOutput reads a udp:// or rtp:// output.
func ParseOutput(text string, o transport.Options) (transport.Destination, error) {
	e, a, err := parse(text)
	switch {
	case err != nil:
		return nil, err
	case a.Name == "" && (!a.Host.IsValid() || a.Host.IsUnspecified()):
		return nil, fmt.Errorf("it names no host to send to: write one, such as 127.0.0.1:%d", a.Port)
	case len(a.Sources) > 0:
		return nil, errors.New("it has a source filter, which is for inputs: leave it out")
	case o.Input.Tracks > 1 && max(a.Port, a.LocalPort) > 65532:
		return nil, errors.New("it leaves no room for the audio, which goes two ports up: choose a lower port")
	}
	for track := range media.Track(max(o.Input.Tracks, 1)) {
		e.Sends = append(e.Sends, a.Above(track.PortOffset()))
	}
	e.PacketSize, e.Wire = a.PacketSize, endpoint.WireTo(a.Host)
	if o.SDPOut != "" {
		e.Owns = []string{endpoint.FileKey(o.SDPOut)}
	}
	return destination{transport.Described{Endpoint: e}, o.SDPOut}, checkSDPOut(o)
}

func (d destination) resolved(ctx context.Context) (e endpoint.Endpoint, err error) {
	e = d.Endpoint
	if e.Sends, err = resolve(ctx, e.Sends); err == nil {
		e.Wire = endpoint.WireTo(e.Sends[0].Host)
	}
	return e, err
}

// Probe implements transport.Address.
func (d destination) Probe(ctx context.Context) (endpoint.Endpoint, error) {
	e, err := d.resolved(ctx)
	if err == nil {
		e.Notes = slices.Concat(e.Notes, interfaceNote(e.Sends[0]))
	}
	return e, err
}

// Open implements transport.Destination. An unattended stream starts without a route, and sends once there is one.
func (d destination) Open(ctx context.Context, env transport.Env) (*transport.Output, error) {
	e, err := d.resolved(ctx)
	if err == nil && !env.Unattended {
		err = socket.CheckRoute(e.Sends[0])
	}
	if err != nil {
		return nil, err
	}
	first := e.Sends[0]
	var senders []*sender
	opened := &transport.Output{Endpoint: e, Close: func() {
		for _, s := range senders {
			s.close()
		}
	}}
	for _, address := range e.Sends {
		s, err := dial(address)
		if err != nil {
			opened.Close()
			return nil, err
		}
		senders, opened.Tracks = append(senders, s), append(opened.Tracks, s)
	}
	opened.Tune = func(transport.Tuning) []string {
		return capNote(senders[0].media.SendBuffer(), first.BufferSize, "net.core.wmem_max")
	}
	// While its interface is down or missing, sends fail and are counted. One that is made anew needs a new socket.
	if device, _ := socket.InterfaceIndex(first); device != 0 {
		opened.Check = func() error {
			if now, err := socket.InterfaceIndex(first); err == nil && now != device {
				return errReplaced
			}
			return nil
		}
	}
	if d.sdpOut != "" {
		opened.Describe = func(formats []media.Format) error { return writeSDP(d.sdpOut, formats, first) }
	}
	return opened, nil
}

// sender sends one track. Each has its own socket, so one that is congested or down cannot hold up another.
type sender struct {
	ports
	to                 netip.AddrPort
	sent, full, failed uint64
	lastError          error
}

func dial(a endpoint.Socket) (s *sender, err error) {
	s = &sender{to: a.AddrPort()}
	if a.RTP {
		s.media, s.control, err = socket.DialPair(a)
	} else {
		s.media, err = socket.Dial(a)
	}
	return s, err
}

// Pollers implements pipeline.Peer. Reports are taken only from the output's host.
func (s *sender) Pollers(to pipeline.Receiver) []pipeline.Poller {
	hear := func(from *socket.Socket, format datagram.Format) pipeline.Poller {
		return poller(from, func(now pacer.Time, d *datagram.Datagram) {
			receiver, sender := s.to.Addr(), d.From.Addr()
			if d.Format = format; sender == receiver || receiver.IsMulticast() || receiver.IsLoopback() && sender.IsLoopback() {
				to.Receive(now, d)
			} else {
				to.Stray()
			}
		})
	}
	pollers := []pipeline.Poller{hear(s.media, datagram.MuxedRTCP)}
	if s.control != nil {
		pollers = append(pollers, hear(s.control, datagram.RTCP))
	}
	return pollers
}

// SendRTCP implements pipeline.Peer. RTCP leaves on the kind of port that it came by.
func (s *sender) SendRTCP(now pacer.Time, d *datagram.Datagram) pacer.Size {
	if d.Format == datagram.MuxedRTCP {
		return sendRTCP(now, s.media, d, s.to)
	}
	return sendRTCP(now, s.control, d, portAbove(s.to))
}

// Stage implements pipeline.Output.
func (s *sender) Stage(d *datagram.Datagram) { s.media.Stage(d.Bytes(s.control != nil), s.to) }

// State implements pipeline.Output. Each send is a new try.
func (s *sender) State() pipeline.State { return pipeline.Ready }

// Write implements pipeline.Output.
func (s *sender) Write(now pacer.Time, d *datagram.Datagram) {
	switch err := s.media.Send(now, d.Bytes(s.control != nil), s.to); {
	case err == nil:
		s.sent++
	case errors.Is(err, socket.ErrFull):
		s.full++
	default:
		s.failed, s.lastError = s.failed+1, err
	}
}

// Collect implements pipeline.Output.
func (s *sender) Collect(now pacer.Time, to *stats.Output) {
	to.Sent, to.Full, to.Failed = to.Sent+s.sent, to.Full+s.full, to.Failed+s.failed
	if s.failed > 0 {
		to.LastError = s.lastError
	}
	s.sent, s.full, s.failed = 0, 0, 0
	bounced := s.media.Bounced()
	to.Down, to.Unheard = false, bounced != 0 && now.Sub(bounced) < unheardFor
}
