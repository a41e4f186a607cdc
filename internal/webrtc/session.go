package webrtc

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pion/interceptor"
	pion "github.com/pion/webrtc/v4"

	"evenflow/internal/media"
)

const (
	connectTimeout = 15 * time.Second
	// mostSections bounds the work that one offer can ask for.
	mostSections = 8
)

// resource is a path that takes offers, and its sessions.
type resource struct {
	server *server
	page   []byte
	token  string
	// negotiate sets up a session for an offer, and returns the answer.
	negotiate func(s *session, offer string) (answer string, err error)

	mu       sync.Mutex
	limit    int
	sessions map[string]*session
	closed   bool
}

// session is one peer.
type session struct {
	*resource
	id        string
	connected chan struct{}
	ended     chan struct{}
	end       func()
	running   sync.WaitGroup // counts the session's goroutines
}

func (r *resource) open(offer string) (id, answer string, err error) {
	if strings.Count(offer, "\nm=") > mostSections {
		return "", "", fmt.Errorf("the offer has more than %d media sections", mostSections)
	}
	s := &session{resource: r, id: rand.Text(), connected: make(chan struct{}), ended: make(chan struct{})}
	s.end = sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.sessions, s.id)
		close(s.ended)
	})
	s.running.Add(1)
	defer s.running.Done()
	if !r.admit(s) {
		return "", "", refuse(http.StatusServiceUnavailable, "this stream has as many sessions as it allows")
	}
	if answer, err = r.negotiate(s, offer); err != nil {
		s.end()
	}
	return s.id, answer, err
}

func (r *resource) admit(s *session) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || len(r.sessions) >= r.limit {
		return false
	}
	r.sessions[s.id] = s
	return true
}

func (r *resource) closeSession(id string) error {
	r.mu.Lock()
	s := r.sessions[id]
	r.mu.Unlock()
	if s == nil {
		return refuse(http.StatusNotFound, "there is no such session")
	}
	s.end()
	return nil
}

// closeSessions ends every session. If permanently is set, it also refuses new sessions and waits for
// the old ones' goroutines to finish.
func (r *resource) closeSessions(permanently bool) {
	r.mu.Lock()
	r.closed = r.closed || permanently
	all := slices.Collect(maps.Values(r.sessions))
	r.mu.Unlock()
	for _, s := range all {
		s.end()
		if permanently {
			s.running.Wait()
		}
	}
}

// connect returns a peer connection that is closed when the session ends. If the connection fails, it
// ends the session.
func (s *session) connect(codecs *pion.MediaEngine, interceptors *interceptor.Registry) (*pion.PeerConnection, error) {
	api := pion.NewAPI(pion.WithSettingEngine(s.server.transport), pion.WithMediaEngine(codecs), pion.WithInterceptorRegistry(interceptors))
	pc, err := api.NewPeerConnection(pion.Configuration{})
	if err != nil {
		return nil, refuse(http.StatusInternalServerError, "%w", err)
	}
	markConnected := sync.OnceFunc(func() { close(s.connected) })
	pc.OnConnectionStateChange(func(state pion.PeerConnectionState) {
		switch state {
		case pion.PeerConnectionStateConnected:
			markConnected()
		case pion.PeerConnectionStateFailed, pion.PeerConnectionStateClosed:
			s.end()
		}
	})
	s.running.Go(func() {
		select {
		case <-s.connected:
			<-s.ended
		case <-time.After(connectTimeout):
			s.end()
		case <-s.ended:
		}
		_ = pc.Close()
	})
	return pc, nil
}

// answer answers the offer that pc has been given, with all our candidates in it.
func answer(pc *pion.PeerConnection) (string, error) {
	description, err := pc.CreateAnswer(nil)
	if err != nil {
		return "", fmt.Errorf("cannot answer the offer: %w", err)
	}
	gathered := pion.GatheringCompletePromise(pc)
	if err := pc.SetLocalDescription(description); err != nil {
		return "", refuse(http.StatusNotAcceptable, "the offer has none of this stream's codecs: %w", err)
	}
	<-gathered
	return pc.LocalDescription().SDP, nil
}

func takeOffer(pc *pion.PeerConnection, offer string) error {
	if err := pc.SetRemoteDescription(pion.SessionDescription{Type: pion.SDPTypeOffer, SDP: offer}); err != nil {
		return fmt.Errorf("the offer is not valid: %w", err)
	}
	return nil
}

func kindOf(c media.Codec) pion.RTPCodecType {
	if c == media.Opus {
		return pion.RTPCodecTypeAudio
	}
	return pion.RTPCodecTypeVideo
}

// register returns a media engine that can negotiate the given codecs, with RTX for video.
func register(codecs ...media.Codec) (*pion.MediaEngine, error) {
	engine, payloadType := &pion.MediaEngine{}, pion.PayloadType(96)
	for _, c := range codecs {
		kind, lines := kindOf(c), []string{""}
		capability := pion.RTPCodecCapability{MimeType: kind.String() + "/" + string(c), ClockRate: media.FormatOf(c).ClockRate}
		switch c {
		case media.Opus:
			capability.Channels, lines = 2, []string{"minptime=10;useinbandfec=1;stereo=1;sprop-stereo=1"}
		case media.VP9:
			lines = []string{"profile-id=0"}
		case media.H264:
			// Browsers decode any profile, whichever of these they name.
			lines = nil
			for _, profile := range []string{"42e01f", "42001f", "42c01f", "4d001f", "64001f"} {
				lines = append(lines, "level-asymmetry-allowed=1;packetization-mode=1;profile-level-id="+profile)
			}
		}
		for _, capability.SDPFmtpLine = range lines {
			all := []pion.RTPCodecParameters{{RTPCodecCapability: capability, PayloadType: payloadType}}
			if kind == pion.RTPCodecTypeVideo {
				all[0].RTCPFeedback = []pion.RTCPFeedback{{Type: "nack"}, {Type: "nack", Parameter: "pli"}, {Type: "ccm", Parameter: "fir"}}
				all = append(all, pion.RTPCodecParameters{PayloadType: payloadType + 1, RTPCodecCapability: pion.RTPCodecCapability{
					MimeType: pion.MimeTypeRTX, ClockRate: capability.ClockRate, SDPFmtpLine: fmt.Sprint("apt=", payloadType),
				}})
			}
			for _, codec := range all {
				if err := engine.RegisterCodec(codec, kind); err != nil {
					return nil, err
				}
			}
			payloadType += 2
		}
	}
	return engine, nil
}
