package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

const mostConnections = 256

// connections keeps a server within mostConnections by closing the one that has
// been quiet for longest. If newcomers had to wait instead, idle clients could
// keep a health check from being answered.
type connections struct {
	mu   sync.Mutex
	open []connection // in order of their last change of state
}

type connection struct {
	net.Conn
	state http.ConnState
}

// note is an http.Server's ConnState hook.
func (c *connections) note(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // closing the TLS layer could wait for the peer
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.open, func(o connection) bool { return o.Conn == conn })
	switch {
	case i >= 0:
		c.open = slices.Delete(c.open, i, i+1)
	case state != http.StateNew:
		return // we closed it
	case len(c.open) == mostConnections:
		// Close the longest-quiet connection that has no request in progress, looking only in the
		// older half; if there is none, close the oldest. Sparing every active one would let stalled
		// requests fill the server, and leave new connections to evict each other.
		quietest := slices.IndexFunc(c.open[:mostConnections/2], func(o connection) bool { return o.state != http.StateActive })
		quietest = max(quietest, 0)
		_ = c.open[quietest].Close()
		c.open = slices.Delete(c.open, quietest, quietest+1)
	}
	if state != http.StateClosed && state != http.StateHijacked {
		c.open = append(c.open, connection{conn, state})
	}
}
