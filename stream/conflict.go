package stream

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"evenflow/internal/socket"
)

// Conflicts finds what keeps streams from running side by side. Each fault is
// a [*ConfigError], under the index of the stream that it concerns.
func Conflicts(names []string, configs []Config) map[int]error {
	setups, faults := make([]*setup, len(configs)), map[int]error{}
	byPort := map[uint16][]int{} // the streams that listen on each port, so that not every pair is compared
	var others []int             // those with a path or a file
	for i, c := range configs {
		s, _ := c.setUp()
		if setups[i] = s; s.Input == "" {
			continue
		}
		var near []int
		for _, port := range s.ports() {
			near, byPort[port] = append(near, byPort[port]...), append(byPort[port], i)
		}
		if len(s.claims()) > 0 {
			near, others = append(near, others...), append(others, i)
		}
		for _, j := range near {
			if err := s.conflict(setups[j], names[j]); j != i && err != nil && faults[i] == nil {
				faults[i] = err
			}
		}
	}

	// A depth-first search for a stream whose output comes back to it by way of others.
	const unseen, open, closed = 0, 1, 2
	state := make([]int, len(setups))
	var visit func(i int)
	visit = func(i int) {
		state[i] = open
		for _, o := range setups[i].outputs {
			for _, j := range byPort[o.address.Port] {
				if !anyPair(setups[i].sends(o), setups[j].listens, socket.Address.Feeds) {
					continue
				}
				switch state[j] {
				case open:
					faults[i] = errors.Join(faults[i], &ConfigError{"outputs", fmt.Errorf("%q loops back here by way of stream %q: choose another port", o.text, names[j])})
				case unseen:
					visit(j)
				}
			}
		}
		state[i] = closed
	}
	for i := range setups {
		if state[i] == unseen {
			visit(i)
		}
	}
	return faults
}

// sockets returns the UDP addresses that a stream listens on, for its input and for WebRTC.
func (s *setup) sockets() (input, web []socket.Address) {
	for _, e := range s.claims() {
		if a, err := socket.Parse("udp://" + e.web.Listen); e.web.Listen != "" && err == nil {
			web = append(web, a)
		}
	}
	return s.listens, web
}

func (s *setup) ports() (ports []uint16) {
	input, web := s.sockets()
	for _, a := range slices.Concat(input, web) {
		if ports = append(ports, a.Port); a.RTP {
			ports = append(ports, a.Port+1)
		}
	}
	return ports
}

// claims returns the stream's paths, files and standard streams.
func (s *setup) claims() []endpoint {
	return slices.DeleteFunc(append([]endpoint{s.input}, s.outputs...), func(e endpoint) bool { return e.kind == network || e.kind == description })
}

func (s *setup) conflict(other *setup, name string) error {
	input, web := s.sockets()
	otherInput, otherWeb := other.sockets()
	shared := func(a, b socket.Address) bool { return a.AddrPort() == b.AddrPort() }
	switch {
	case anyPair(input, slices.Concat(otherInput, otherWeb), socket.Address.Clashes):
		return &ConfigError{"input", fmt.Errorf("%q has a port that stream %q uses: choose another (rtp:// also uses the port above)", s.Input, name)}
	case anyPair(web, otherInput, socket.Address.Clashes), anyPair(web, otherWeb, func(a, b socket.Address) bool { return a.Clashes(b) && !shared(a, b) }):
		return &ConfigError{"outputs", fmt.Errorf("its WebRTC port is one that stream %q uses otherwise: choose another", name)}
	case anyPair(web, otherWeb, shared) && s.server() != other.server():
		return &ConfigError{"tls_cert", fmt.Errorf("it shares a port with stream %q, so it needs the same certificate and public address", name)}
	}
	for _, e := range s.claims() {
		for _, theirs := range other.claims() {
			bothRead := e.text == s.Input && theirs.text == other.Input
			if e.sameAs(theirs) && (e.kind != file || !bothRead) && (e.kind != standard || bothRead == (e.text == s.Input)) {
				key := "outputs"
				if e.text == s.Input {
					key = "input"
				}
				return &ConfigError{key, fmt.Errorf("%q is used by stream %q too: choose another", e.text, name)}
			}
		}
	}
	return nil
}

// ServesOn reports whether a stream has WebRTC on a TCP port.
func (c Config) ServesOn(port string) bool {
	s, _ := c.setUp()
	return slices.ContainsFunc(s.claims(), func(e endpoint) bool {
		_, theirs, _ := net.SplitHostPort(e.web.Listen)
		return theirs == port
	})
}

// IsPath reports whether an input or output names a file.
func IsPath(text string) bool {
	e, err := parseEndpoint(text)
	return err == nil && (e.kind == file || e.kind == description)
}
