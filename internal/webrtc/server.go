package webrtc

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/pion/ice/v4"
	"github.com/pion/logging"
	pion "github.com/pion/webrtc/v4"

	"evenflow/internal/socket"
	"evenflow/internal/web"
)

const (
	socketBuffer = 4 << 20
	// ICE marks a silent peer as disconnected after disconnectAfter, and as failed after a further
	// failAfter.
	disconnectAfter = 5 * time.Second
	failAfter       = 5 * time.Second
)

// server is one port: HTTP on TCP, and all of its sessions' media on UDP.
type server struct {
	settings  ServerSettings
	names     []string
	http      *http.Server
	media     ice.UDPMux
	transport pion.SettingEngine

	mu        sync.Mutex
	resources map[string]*resource
}

func listen(address string, settings ServerSettings) (*server, error) {
	host, _, _ := net.SplitHostPort(address)
	s := &server{settings: settings, names: []string{host, settings.PublicAddress}, resources: map[string]*resource{}}
	var secure *tls.Config
	if settings.CertificateFile != "" {
		certificate, err := tls.LoadX509KeyPair(settings.CertificateFile, settings.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cannot load the TLS certificate: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	if err := s.announce(settings.PublicAddress); err != nil {
		return nil, err
	}
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot open the UDP port for media: %w", err)
	}
	udp := conn.(*net.UDPConn)
	_, _ = udp.SetReadBuffer(socketBuffer), udp.SetWriteBuffer(socketBuffer) // the system may cap them

	silent := &logging.DefaultLoggerFactory{Writer: io.Discard}
	s.media = pion.NewICEUDPMux(silent.NewLogger(""), socket.NonBlocking(udp))
	s.transport.LoggerFactory = silent
	s.transport.SetICEUDPMux(s.media)
	// A lite agent only answers. It sends nothing to the addresses in an offer, and needs no STUN server.
	s.transport.SetLite(true)
	s.transport.SetICEMulticastDNSMode(ice.MulticastDNSModeDisabled)
	s.transport.SetNetworkTypes([]pion.NetworkType{pion.NetworkTypeUDP4, pion.NetworkTypeUDP6})
	s.transport.SetIncludeLoopbackCandidate(true)
	s.transport.SetICETimeouts(disconnectAfter, failAfter, 2*time.Second)
	if s.http, err = web.Serve(address, secure, s); err != nil {
		_ = s.media.Close()
		return nil, err
	}
	return s, nil
}

// announce adds the public address to the ICE candidates that peers are given.
func (s *server) announce(public string) error {
	if public == "" {
		return nil
	}
	ips, err := net.LookupHost(public)
	if err != nil {
		return fmt.Errorf("cannot find the public address: %w", err)
	}
	return s.transport.SetICEAddressRewriteRules(pion.ICEAddressRewriteRule{
		External: ips, AsCandidateType: pion.ICECandidateTypeHost, Mode: pion.ICEAddressRewriteAppend,
	})
}

func (s *server) add(at string, r *resource) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resources[at] != nil {
		return fmt.Errorf("the path %s is in use on that port: choose another", at)
	}
	r.server, s.resources[at] = s, r
	return nil
}

// remove removes the resource at a path, and returns how many are left.
func (s *server) remove(at string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.resources, at)
	return len(s.resources)
}

func (s *server) close() {
	_ = s.http.Close()
	_ = s.media.Close()
}

// find returns the resource that a path names, and the session under it, if any.
func (s *server) find(at string) (r *resource, session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r = s.resources[at]; r == nil {
		return s.resources[path.Dir(at)], path.Base(at)
	}
	return r, ""
}

// refusal is an error with its HTTP status.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func (s *server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if err := s.serve(w, request); err != nil {
		r, _ := errors.AsType[refusal](err)
		switch r.status {
		case http.StatusConflict, http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", "2")
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		http.Error(w, err.Error(), cmp.Or(r.status, http.StatusBadRequest))
	}
}

func (s *server) serve(w http.ResponseWriter, request *http.Request) error {
	at := strings.TrimSuffix(request.URL.Path, "/")
	r, session := s.find(at)
	if r == nil {
		return refuse(http.StatusNotFound, "there is no stream at this path")
	}
	if err := s.checkOrigin(w, request, r); err != nil {
		return err
	}
	allowed := "GET, POST, OPTIONS"
	if session != "" {
		allowed = "DELETE, OPTIONS"
	}
	w.Header().Set("Allow", allowed)
	switch method := request.Method; {
	case method == http.MethodOptions:
		w.Header().Set("Accept-Post", "application/sdp")
		w.WriteHeader(http.StatusNoContent)
	case session == "" && (method == http.MethodGet || method == http.MethodHead):
		web.Page(w, r.page)
	case !r.authorises(request):
		return refuse(http.StatusUnauthorized, "this needs the right token, sent as `Authorization: Bearer TOKEN`")
	case session == "" && method == http.MethodPost:
		return s.post(w, request, r, at)
	case session != "" && method == http.MethodDelete:
		return r.closeSession(session)
	default:
		// That includes PATCH, for trickle ICE: a lite agent has no use for the peer's candidates.
		return refuse(http.StatusMethodNotAllowed, "the methods here are %s", allowed)
	}
	return nil
}

// checkOrigin allows requests from any origin if the resource has a token, since the token protects
// it. Without a token, it allows only our own pages and clients that send no Origin header.
func (s *server) checkOrigin(w http.ResponseWriter, request *http.Request, r *resource) error {
	if r.token != "" {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Methods", "POST, DELETE, PATCH, OPTIONS")
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type, If-Match")
		w.Header().Set("Access-Control-Expose-Headers", "Location, Retry-After")
		return nil
	}
	if !web.KnownHost(request, s.names...) {
		return refuse(http.StatusForbidden, "this machine is not known by that name: use its IP address, or set the public address")
	}
	if origin := request.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, request.Host) {
			return refuse(http.StatusForbidden, "a page from another origin needs a token, and this stream has none")
		}
	}
	return nil
}

func (r *resource) authorises(request *http.Request) bool {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	given, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(r.token))
	return r.token == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], want[:]) == 1
}

func (s *server) post(w http.ResponseWriter, request *http.Request, r *resource, at string) error {
	if kind, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type")); kind != "application/sdp" {
		return refuse(http.StatusUnsupportedMediaType, "send an offer as application/sdp")
	}
	offer, err := io.ReadAll(request.Body)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refuse(http.StatusRequestEntityTooLarge, "the offer is too large")
	} else if err != nil {
		return err
	}
	id, answer, err := r.open(string(offer))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/sdp")
	w.Header().Set("Location", at+"/"+id)
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, answer)
	return nil
}
