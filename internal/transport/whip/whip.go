// Package whip is the whip:// input: a path at which a WebRTC publisher sends to us.
package whip

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/pipeline"
	"evenflow/internal/transport"
	"evenflow/internal/webrtc"
	"evenflow/rtp"
)

// TokenVariable is the environment variable that holds the publishers' token, where no file is named.
const TokenVariable = "EVENFLOW_PUBLISH_TOKEN"

// keyFrameInterval is how often a publisher is asked for a key frame on behalf of receivers that cannot ask.
const keyFrameInterval = 2 * time.Second

type source struct{ transport.Served }

// ParseInput reads a whip:// address.
func ParseInput(text string, o transport.Options) (transport.Source, error) {
	served, err := transport.ParseServed(text, o.Server, transport.TokenSource{Key: "publish_token_file", File: o.PublishTokenFile, Variable: TokenVariable})
	e := &served.Endpoint
	e.Live, e.Described, e.Tracks, e.NotTS = true, true, media.Tracks, "RTP"
	public := o.Server.PublicAddress
	proxied := public != "" && public != "localhost" && !net.ParseIP(public).IsLoopback()
	if err == nil && served.Token == "" && (proxied || !served.Web.OnLoopback()) {
		err = fmt.Errorf("it lets anyone on the network publish: set %s, or name a publish token file", TokenVariable)
	}
	return source{served}, err
}

// Open implements transport.Source.
func (s source) Open(_ context.Context, env transport.Env) (*transport.Input, error) {
	ingest, err := env.Hub.Ingest(s.Web, s.Server, s.Token, env.Rate, env.KeyFrameWanted, env.Describe)
	if err != nil {
		return nil, &endpoint.InUseError{Port: s.Endpoint.Servers[0].Port, Err: err} // its files were read a moment ago
	}
	r := &reader{ingest: ingest, keyFrameWanted: env.KeyFrameWanted}
	return &transport.Input{
		Endpoint: s.Endpoint, Close: ingest.Close,
		NewReader: func(bool) (pipeline.Reader, error) { return r, nil },
		Upkeep: transport.Upkeep{Tune: func(t transport.Tuning) []string {
			ingest.SetRate(t.Rate)
			r.asksRegularly.Store(t.NeedsKeyFrames)
			return nil
		}},
	}, nil
}

// reader yields the RTP and RTCP of whoever publishes.
type reader struct {
	ingest         *webrtc.Ingest
	keyFrameWanted *atomic.Bool
	asksRegularly  atomic.Bool
	asked          time.Time
}

// Read implements pipeline.Reader. It gives no sender, as a publisher's address is ICE's business and may change.
func (r *reader) Read(buffer []byte) (datagram.Datagram, error) {
	packet, err := r.ingest.Read()
	if r.asksRegularly.Load() && time.Since(r.asked) > keyFrameInterval {
		r.asked = time.Now()
		r.keyFrameWanted.Store(true)
	}
	d := datagram.Datagram{Data: buffer[:copy(buffer, packet.Data)], Track: packet.Track}
	if rtp.IsRTCP(d.Data) {
		d.Format = datagram.RTCP
	}
	return d, err
}
