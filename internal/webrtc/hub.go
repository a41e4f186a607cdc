// Package webrtc takes media from publishers by WHIP (RFC 9725), and gives it to
// viewers by WHEP, each through a bucket of its own.
//
// A [Broadcast] turns RTP or a transport stream into frames that all its viewers
// share. Viewers run on an engine of their own, as encrypting and writing to
// them allocates and takes locks.
package webrtc

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"evenflow/internal/engine"
	"evenflow/pacer"
)

// Address is a parsed whip:// or whep:// address.
type Address struct {
	Listen string // host and port, for both HTTP and media
	Path   string
}

var plainPath = regexp.MustCompile(`^(/[\w-][\w.-]*)+$`)

// ParseAddress reads an address such as whep://127.0.0.1:8889/live. With no host it is on loopback.
func ParseAddress(text string) (Address, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return Address{}, errors.Unwrap(err)
	}
	host, path := u.Hostname(), strings.TrimSuffix(u.Path, "/")
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	switch port, err := strconv.ParseUint(u.Port(), 10, 16); {
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return Address{}, errors.New("it takes only a host, a port and a path: a token goes in a file or the environment")
	case err != nil || port == 0:
		return Address{}, fmt.Errorf("it needs a port, such as %s://127.0.0.1:8889/live", u.Scheme)
	case !plainPath.MatchString(path):
		return Address{}, fmt.Errorf("it needs a path of letters, digits, - and _, such as %s://%s/live", u.Scheme, u.Host)
	}
	return Address{net.JoinHostPort(host, u.Port()), path}, nil
}

// OnLoopback reports whether only this machine can reach the address.
func (a Address) OnLoopback() bool {
	host, _, _ := net.SplitHostPort(a.Listen)
	return net.ParseIP(host).IsLoopback()
}

// ServerSettings are what all paths on one port have in common.
type ServerSettings struct {
	CertificateFile, KeyFile string
	// PublicAddress is the name or IP address by which others reach this machine.
	PublicAddress string
}

// Hub is all of an engine's WebRTC. It starts nothing until it is used.
type Hub struct {
	budget *engine.Budget

	mu      sync.Mutex
	servers map[string]*server
	thread  *engine.Thread
	link    pacer.Bitrate
}

// NewHub returns a hub whose viewers use what others leave of a link's budget.
func NewHub(budget *engine.Budget) *Hub { return &Hub{budget: budget, servers: map[string]*server{}} }

// SetLink sets the link's rate, or 0 for none.
func (h *Hub) SetLink(rate pacer.Bitrate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.link = rate; h.thread != nil {
		h.thread.Do(func() { h.thread.SetLink(rate, h.budget, true) })
	}
}

func (h *Hub) viewersThread() (_ *engine.Thread, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.thread == nil {
		if h.thread, err = engine.Start(engine.Options{}); err == nil {
			h.thread.Do(func() { h.thread.SetLink(h.link, h.budget, true) })
		}
	}
	return h.thread, err
}

// mount serves a resource at an address, and returns how to stop. The port is open while any resource needs it.
func (h *Hub) mount(a Address, settings ServerSettings, r *resource) (unmount func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.servers[a.Listen]
	if s == nil {
		if s, err = listen(a.Listen, settings); err != nil {
			return nil, err
		}
		h.servers[a.Listen] = s
	} else if s.settings != settings {
		return nil, fmt.Errorf("another stream uses %s with another certificate or public address: give them the same, or another port", a.Listen)
	}
	if err := s.add(a.Path, r); err != nil {
		return nil, err
	}
	return func() {
		r.closeSessions(true)
		h.mu.Lock()
		defer h.mu.Unlock()
		if s.remove(a.Path) == 0 {
			s.close()
			delete(h.servers, a.Listen)
		}
	}, nil
}

// Close ends the viewers' thread. Close every broadcast and ingest first.
func (h *Hub) Close() {
	if h.thread != nil {
		h.thread.Close()
	}
}
