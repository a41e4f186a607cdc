package endpoint

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// Claims is what an endpoint needs of the machine while it is open.
type Claims struct {
	// Listens are the UDP sockets by which an input receives, one for each track.
	Listens []Socket
	// Sends are where an output sends, one for each track.
	Sends []Socket
	// Servers are ports that it shares with other endpoints.
	Servers []Server
	// Owns are things that no other endpoint may use, such as a file that it writes.
	// Reads are those that others may read too. A key says what kind of thing it names.
	Owns, Reads []string
}

// Server is a port, on both TCP and UDP, that endpoints can share if their Settings are the same.
type Server struct {
	Socket
	Settings string
}

// Clash is why two endpoints cannot be open at once.
type Clash int

// The clashes.
const (
	NoClash        Clash = iota
	SamePort             // both would bind one port
	ServerSettings       // they would share a server, but need different ones
	SameThing            // one owns what the other uses
)

// ClashWith returns why c and other cannot be open at once, if they cannot.
func (c *Claims) ClashWith(other *Claims) Clash {
	same := func(a, b string) bool { return a == b }
	shared := func(a, b Server) bool { return a.Name == b.Name && a.AddrPort() == b.AddrPort() }
	switch {
	case AnyPair(c.binds(), slices.Concat(other.binds(), other.serverSockets()), Socket.Clashes),
		AnyPair(c.serverSockets(), other.binds(), Socket.Clashes),
		AnyPair(c.Servers, other.Servers, func(a, b Server) bool { return a.Clashes(b.Socket) && !shared(a, b) }):
		return SamePort
	case AnyPair(c.Servers, other.Servers, func(a, b Server) bool { return shared(a, b) && a.Settings != b.Settings }):
		return ServerSettings
	case AnyPair(c.Owns, slices.Concat(other.Owns, other.Reads), same), AnyPair(c.Reads, other.Owns, same):
		return SameThing
	}
	return NoClash
}

// SharesDestination reports whether two outputs would send to one place by one way.
func (c *Claims) SharesDestination(other *Claims) bool {
	return AnyPair(c.Sends, other.Sends, Socket.SameDestination)
}

// Keys returns a key for each port and thing that c claims. Endpoints with no key
// in common do not clash, so an index by key saves comparing every pair.
func (c *Claims) Keys() []string {
	keys := slices.Concat(c.Owns, c.Reads)
	for _, s := range slices.Concat(c.binds(), c.serverSockets()) {
		keys = append(keys, s.Keys()...)
	}
	return keys
}

// Keys returns the key of each port that s takes, as [Claims.Keys] has it.
func (s Socket) Keys() []string {
	keys := []string{fmt.Sprint("port ", s.Port)}
	if s.RTP {
		keys = append(keys, fmt.Sprint("port ", s.Port+1))
	}
	return keys
}

// binds returns the sockets that the endpoint binds for itself alone.
func (c *Claims) binds() []Socket {
	sockets := slices.Clone(c.Listens)
	for _, s := range c.Sends {
		if s.LocalPort != 0 {
			sockets = append(sockets, Socket{RTP: s.RTP, Host: s.Source(), Port: s.LocalPort})
		}
	}
	return sockets
}

func (c *Claims) serverSockets() (sockets []Socket) {
	for _, s := range c.Servers {
		sockets = append(sockets, s.Socket)
	}
	return sockets
}

// AnyPair reports whether some x and some y are related.
func AnyPair[T any](xs, ys []T, related func(x, y T) bool) bool {
	return slices.ContainsFunc(xs, func(x T) bool { return slices.ContainsFunc(ys, func(y T) bool { return related(x, y) }) })
}

// InUseError is an endpoint that did not open as something else has one of its ports.
type InUseError struct {
	Port uint16
	Err  error
}

func (e *InUseError) Error() string { return e.Err.Error() }
func (e *InUseError) Unwrap() error { return e.Err }

// Explains reports whether c's own ports are the only reason for an error.
func (c *Claims) Explains(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) { //nolint:errorlint // this walks the chain
		case *InUseError:
			return slices.Contains(c.Keys(), Socket{Port: e.Port}.Keys()[0])
		case interface{ Unwrap() []error }:
			return !slices.ContainsFunc(e.Unwrap(), func(each error) bool { return !c.Explains(each) })
		}
	}
	return false
}

// FileKey returns the key by which an endpoint owns or reads a file.
func FileKey(path string) string { return "file " + filepath.Clean(path) }
