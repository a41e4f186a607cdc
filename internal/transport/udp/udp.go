// Package udp is udp:// and rtp://, as inputs and outputs, and the SDP files that describe them.
package udp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/pipeline"
	"evenflow/internal/socket"
	"evenflow/pacer"
)

// parse reads an address, and notes the options that it ignores.
func parse(text string) (e endpoint.Endpoint, a endpoint.Socket, err error) {
	a, err = endpoint.ParseSocket(text)
	e.Name, e.RTP = endpoint.Redact(text), a.RTP
	needless := slices.DeleteFunc(slices.Clone(a.Options), func(name string) bool { return !slices.Contains(endpoint.NeedlessOptions, name) })
	if len(needless) > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("ignoring %s, which evenflow does not need", strings.Join(needless, ", ")))
	}
	return e, a, err
}

// resolve looks up the host of each track, and returns the addresses in a new list.
func resolve(ctx context.Context, addresses []endpoint.Socket) (resolved []endpoint.Socket, err error) {
	for i, a := range addresses {
		if i > 0 && a.Name != "" && a.Name == addresses[0].Name {
			a, err = a.WithHost(resolved[0].Host) // a second look-up could give another address
		} else {
			a, err = socket.Resolve(ctx, a)
		}
		if err != nil {
			return nil, err
		}
		resolved = append(resolved, a)
	}
	return resolved, nil
}

// interfaceNote says so if the interface that an address names is missing or down just now.
func interfaceNote(a endpoint.Socket) []string {
	if _, err := socket.InterfaceIndex(a); err != nil {
		return []string{err.Error()}
	}
	return nil
}

var errReplaced = errors.New("its interface was replaced")

// capNote tells the user if the system granted less socket buffer than was asked for.
func capNote(got, want int, setting string) []string {
	if got == 0 || got >= want-1 {
		return nil
	}
	return []string{fmt.Sprintf("the system capped a socket buffer at %d bytes, not the %d asked for, so a large burst may be lost: raise it with `sysctl -w %s=%d`",
		got, want, setting, want)}
}

// poller reads a socket, and gives each datagram to handle.
func poller(s *socket.Socket, handle func(pacer.Time, *datagram.Datagram)) pipeline.Poller {
	var d datagram.Datagram
	return pipeline.Poller{Source: s.Source(), Read: func(now pacer.Time, batch *socket.Batch, limit int) int {
		received := s.Receive(batch, limit)
		for i := range received {
			d = datagram.Datagram{Data: received[i].Data, From: received[i].From}
			handle(now, &d)
		}
		return len(received)
	}}
}

// sendRTCP returns the size on the wire of what it sent, or 0.
func sendRTCP(now pacer.Time, from *socket.Socket, d *datagram.Datagram, to netip.AddrPort) pacer.Size {
	if from == nil || !to.IsValid() || from.Send(now, d.Data, to) != nil {
		return 0
	}
	return endpoint.WireTo(to.Addr()).Size(len(d.Data))
}

func portAbove(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr(), a.Port()+1) }

// ports is the sockets of one track.
type ports struct {
	media   *socket.Socket
	control *socket.Socket // for RTCP on the port above; nil unless rtp://
}

func (p *ports) close() {
	for _, s := range []*socket.Socket{p.media, p.control} {
		if s != nil {
			s.Close()
		}
	}
}
