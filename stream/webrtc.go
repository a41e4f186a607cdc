package stream

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"strings"

	"evenflow/internal/media"
	"evenflow/internal/textfile"
	"evenflow/internal/timer"
	"evenflow/internal/webrtc"
)

// The environment variables that hold tokens, where no file is named.
const (
	PublishTokenVariable = "EVENFLOW_PUBLISH_TOKEN"
	ViewTokenVariable    = "EVENFLOW_VIEW_TOKEN"
)

// MostViewers is the highest that MaxViewers can be.
const MostViewers = 10_000

// ViewerStats counts over all the viewers of a whep:// output.
type ViewerStats = webrtc.ViewerStats

// Codec is an encoding that browsers play: "H264", "VP8", "VP9", "AV1" or "opus".
type Codec = media.Codec

// WebRTC is the settings of whip:// inputs and whep:// outputs.
type WebRTC struct {
	Codec            Codec  `toml:"codec" placeholder:"NAME" help:"What an rtp:// input carries, for viewers: h264, vp8, vp9, av1 or opus."`
	MaxViewers       int    `toml:"max_viewers" default:"100" help:"How many may watch each whep:// output."`
	PublishTokenFile string `toml:"publish_token_file" path:"" placeholder:"FILE" help:"A file with the token that publishers need; or set EVENFLOW_PUBLISH_TOKEN."`
	ViewTokenFile    string `toml:"view_token_file" path:"" placeholder:"FILE" help:"A file with the token that viewers need; or set EVENFLOW_VIEW_TOKEN."`
	TLSCert          string `toml:"tls_cert" path:"" name:"tls-cert" placeholder:"FILE" help:"Serve HTTPS with this PEM certificate."`
	TLSKey           string `toml:"tls_key" path:"" name:"tls-key" placeholder:"FILE" help:"Its private key."`
	PublicAddress    string `toml:"public_address" placeholder:"HOST" help:"The name or IP address by which others reach this machine, if it is behind NAT."`
}

func (w WebRTC) server() webrtc.ServerSettings {
	return webrtc.ServerSettings{CertificateFile: w.TLSCert, KeyFile: w.TLSKey, PublicAddress: w.PublicAddress}
}

func (s *setup) hasViewers() bool {
	return slices.ContainsFunc(s.outputs, func(e endpoint) bool { return e.kind == whep })
}

func (s *setup) checkWebRTC() {
	if s.input.kind == whip {
		s.publishToken = s.token("publish_token_file", s.PublishTokenFile, PublishTokenVariable)
		proxied := s.PublicAddress != "" && s.PublicAddress != "localhost" && !net.ParseIP(s.PublicAddress).IsLoopback()
		if s.publishToken == "" && s.PublishTokenFile == "" && (proxied || !s.input.web.OnLoopback()) {
			s.faultf("input", "%q lets anyone on the network publish: set %s, or name a publish token file", s.Input, PublishTokenVariable)
		}
	}
	if s.hasViewers() {
		s.viewToken = s.token("view_token_file", s.ViewTokenFile, ViewTokenVariable)
	}
	if s.MaxViewers < 1 || s.MaxViewers > MostViewers {
		s.faultf("max_viewers", "%d is out of range: choose from 1 to %d", s.MaxViewers, MostViewers)
	}
	if (s.TLSCert == "") != (s.TLSKey == "") {
		s.faultf("tls_key", "a certificate and its key go together: give both")
	} else if s.TLSCert != "" {
		if _, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey); err != nil {
			s.faultf("tls_cert", "cannot load it: %w", err)
		}
	}
	if s.Codec != "" {
		if s.fault("codec", s.Codec.UnmarshalText([]byte(s.Codec))); s.input.kind != network && s.input.kind != file {
			s.faultf("codec", "this input names its own codecs: leave it out")
		}
		s.formats = []media.Format{media.FormatOf(s.Codec)}
	}
	if s.hasViewers() && s.Rate == SourceRate {
		s.faultf("rate", "each viewer's bucket needs a rate of its own: give one in bits a second")
	}
}

// token reads a token from a file or, if none is named, from the environment.
func (s *setup) token(key, path, variable string) string {
	if path == "" {
		return strings.TrimSpace(os.Getenv(variable))
	}
	text, err := textfile.Read(path)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = errors.New("it is empty, which would let everyone in")
	}
	if err != nil {
		s.faultf(key, "%q: %w", path, err)
	}
	return text
}

func (s *setup) viewerPacing() webrtc.Pacing {
	return webrtc.Pacing{
		Rate: s.bitrate, Buffer: s.capacity, Precision: timer.Precision(s.Precision), Priority: s.priority, Fill: s.Fill, MaxViewers: s.MaxViewers,
	}
}
