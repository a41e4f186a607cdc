// Package whep is the whep:// output: a path at which WebRTC viewers watch, each through a bucket of its own.
package whep

import (
	"context"
	"sync"

	"evenflow/internal/datagram"
	"evenflow/internal/media"
	"evenflow/internal/stats"
	"evenflow/internal/transport"
	"evenflow/internal/webrtc"
)

// TokenVariable is the environment variable that holds the viewers' token, where no file is named.
const TokenVariable = "EVENFLOW_VIEW_TOKEN"

type destination struct{ transport.Served }

// ParseOutput reads a whep:// address.
func ParseOutput(text string, o transport.Options) (transport.Destination, error) {
	served, err := transport.ParseServed(text, o.Server, transport.TokenSource{Key: "view_token_file", File: o.ViewTokenFile, Variable: TokenVariable})
	served.Endpoint.PacesItself = true
	return destination{served}, err
}

// Open implements transport.Destination.
func (d destination) Open(_ context.Context, env transport.Env) (*transport.Output, error) {
	broadcast, err := env.Hub.Broadcast(d.Web, d.Server, d.Token, pacing(env.Tuning), func() { env.KeyFrameWanted.Store(true) })
	if err != nil {
		return nil, err
	}
	s := &sink{broadcast: broadcast}
	tune := func(t transport.Tuning) []string {
		broadcast.SetPacing(pacing(t))
		return nil
	}
	return &transport.Output{Endpoint: d.Endpoint, Sink: s, Describe: s.describe, Upkeep: transport.Upkeep{Tune: tune}}, nil
}

func pacing(t transport.Tuning) webrtc.Pacing {
	return webrtc.Pacing{Rate: t.Rate, Buffer: t.Buffer, Precision: t.Precision, Priority: t.Priority, Fill: t.Fill, MaxViewers: t.MaxViewers}
}

// sink is a broadcast at the end of a spool.
type sink struct {
	mu        sync.Mutex // describe comes from other goroutines
	broadcast *webrtc.Broadcast
}

func (s *sink) describe(formats []media.Format) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broadcast.Describe(formats)
	return nil
}

// Write implements pipeline.Sink.
func (s *sink) Write(_ context.Context, batch []datagram.Datagram) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range batch {
		if d := &batch[i]; d.Format == datagram.TSPackets {
			s.broadcast.TS(d.Payload())
		} else {
			s.broadcast.RTP(d.Track, d.Data)
		}
	}
	return len(batch), nil
}

// Report implements pipeline.Sink.
func (s *sink) Report(to *stats.Output) { to.WebRTC, to.HasViewers = s.broadcast.Stats(), true }

// Close implements pipeline.Sink.
func (s *sink) Close(whole bool) error {
	s.broadcast.Close(whole)
	return nil
}
