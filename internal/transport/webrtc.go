package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"evenflow/internal/endpoint"
	"evenflow/internal/textfile"
	"evenflow/internal/webrtc"
)

// Served is a path on a WebRTC server: what whip:// and whep:// have in common.
type Served struct {
	Described
	Web    endpoint.Web
	Server webrtc.ServerSettings
	Token  string
}

// TokenSource is where a token is kept: in a file that a key names or, without that, in the environment.
type TokenSource struct{ Key, File, Variable string }

// ParseServed reads an address, its token and its certificate. If only those
// files are at fault, the error is an UnavailableError and the rest is valid.
func ParseServed(text string, server webrtc.ServerSettings, from TokenSource) (s Served, err error) {
	if s.Web, err = endpoint.ParseWeb(text); err != nil {
		return s, err
	}
	s.Server, s.Endpoint = server, endpoint.Endpoint{Name: endpoint.Redact(text), Claims: s.Web.Claims(fmt.Sprintf("%q", server))}
	unavailable := func(key string, err error) error {
		return &endpoint.SettingError{Key: key, Err: &endpoint.UnavailableError{Err: err}}
	}
	if s.Token, err = from.read(); err != nil {
		return s, unavailable(from.Key, fmt.Errorf("%q: %w", from.File, err))
	}
	if server.CertificateFile != "" && server.KeyFile != "" {
		if _, err := tls.LoadX509KeyPair(server.CertificateFile, server.KeyFile); err != nil {
			return s, unavailable("tls_cert", fmt.Errorf("cannot load it: %w", err))
		}
	}
	return s, nil
}

func (t TokenSource) read() (string, error) {
	if t.File == "" {
		return strings.TrimSpace(os.Getenv(t.Variable)), nil
	}
	text, err := textfile.Read(t.File)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = errors.New("it is empty, which would let everyone in")
	}
	return text, err
}
