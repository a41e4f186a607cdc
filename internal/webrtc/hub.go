// Package webrtc takes media from publishers by WHIP (RFC 9725), and gives it to
// viewers by WHEP, each through a bucket of its own.
//
// A [Broadcast] turns RTP or a transport stream into frames that all its viewers
// share. Viewers run on an engine of their own, as encrypting and writing to
// them allocates and takes locks.
package webrtc

import (
	"fmt"
	"sync"

	"evenflow/internal/endpoint"
	"evenflow/internal/engine"
	"evenflow/pacer"
)

// ServerSettings are what all paths on one port have in common.
type ServerSettings struct {
	CertificateFile, KeyFile string
	// PublicAddress is the name or IP address by which others reach this machine.
	PublicAddress string
}

// Hub owns an engine's WebRTC servers and the thread that paces their viewers. It starts nothing until
// it is used.
type Hub struct {
	budget *engine.Budget

	mu      sync.Mutex
	servers map[string]*server
	thread  *engine.Thread
	link    pacer.Bitrate
}

// NewHub returns a hub whose viewers use the part of a link's budget that other streams leave free.
func NewHub(budget *engine.Budget) *Hub { return &Hub{budget: budget, servers: map[string]*server{}} }

// SetLink sets the link's rate, or 0 for none.
func (h *Hub) SetLink(rate pacer.Bitrate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.link = rate
	if h.thread != nil {
		h.thread.Do(func() { h.thread.SetLink(rate, h.budget, true) })
	}
}

// ensureThread returns the thread that paces viewers, and starts it on first use.
func (h *Hub) ensureThread() (_ *engine.Thread, err error) {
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
func (h *Hub) mount(a endpoint.Web, settings ServerSettings, r *resource) (unmount func(), err error) {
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
