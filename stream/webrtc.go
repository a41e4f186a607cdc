package stream

import (
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"evenflow/internal/media"
	"evenflow/internal/textfile"
	"evenflow/internal/timer"
	"evenflow/internal/udp"
	"evenflow/internal/webrtc"
	"evenflow/pacer"
	"evenflow/rtp"
)

// The environment variables that hold tokens, where no file is named.
const (
	PublishTokenVariable = "EVENFLOW_PUBLISH_TOKEN"
	ViewTokenVariable    = "EVENFLOW_VIEW_TOKEN"
)

// MostViewers is the highest that MaxViewers can be.
const MostViewers = 10_000

// rtpKeyFrames is how often a publisher is asked for a key frame on behalf of RTP receivers, who cannot ask.
const rtpKeyFrames = 2 * time.Second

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

// viewersOutput is a whep:// output. Each viewer has a bucket, so RTP goes to
// them as it arrives. A transport stream goes as it leaves, on its own clock.
type viewersOutput struct {
	*spool
	sink *viewersSink
}

func openViewersOutput(hub *webrtc.Hub, s *setup, e endpoint, keyFrame func()) (*viewersOutput, error) {
	broadcast, err := hub.Broadcast(e.web, s.server(), s.viewToken, s.viewerPacing(), keyFrame)
	if err != nil {
		return nil, err
	}
	sink := &viewersSink{Broadcast: broadcast}
	return &viewersOutput{startSpool(sink, e.text, s.bitrate), sink}, nil
}

func viewersAmong(outputs []output) (viewers []*viewersOutput) {
	for _, o := range outputs {
		if v, ok := o.(*viewersOutput); ok {
			viewers = append(viewers, v)
		}
	}
	return viewers
}

func (v *viewersOutput) configure(s *setup) { v.sink.SetPacing(s.viewerPacing()) }

func (v *viewersOutput) tap(now pacer.Time, d datagram) {
	if _, isRTP := rtp.ParseHeader(d.Data); d.From.IsValid() && (isRTP || rtp.IsRTCP(d.Data)) {
		v.spool.write(now, packet{data: d.Data, track: d.track})
	}
}

func (v *viewersOutput) write(now pacer.Time, p packet) {
	if p.header > 0 {
		v.spool.write(now, p)
	}
}

func (v *viewersOutput) report(now pacer.Time) OutputStats {
	stats := v.spool.report(now)
	stats.WebRTC, stats.HasViewers = v.sink.Stats(), true
	return stats
}

// viewersSink is a broadcast at the end of a spool.
type viewersSink struct {
	*webrtc.Broadcast
	mu sync.Mutex // describe comes from a publisher's goroutine
}

func (v *viewersSink) describe(formats []media.Format) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.Describe(formats)
}

func (v *viewersSink) write(_ pacer.Time, p packet) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if p.header > 0 {
		v.TS(p.payload())
	} else {
		v.RTP(p.track, p.data)
	}
}

func (v *viewersSink) flush()         {}
func (v *viewersSink) failure() error { return nil }

func (v *viewersSink) close(keep bool) error {
	v.Close(keep)
	return nil
}

// publisherSource is a whip:// input.
type publisherSource struct {
	*webrtc.Ingest
	periodic bool // it asks for key frames
	asked    time.Time
}

// publisher stands for a publisher's address, which is ICE's business and may change.
var publisher = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)

func (p *publisherSource) read(buffer []byte) (chunk, error) {
	next, err := p.Read()
	if p.periodic && time.Since(p.asked) > rtpKeyFrames {
		p.asked = time.Now()
		p.RequestKeyFrame()
	}
	data := buffer[:copy(buffer, next.Data)]
	return chunk{datagram: datagram{udp.Datagram{Data: data, From: publisher}, next.Track}, timed: true}, err
}

func (s *Stream) openPublisher() error {
	setup := s.setup
	var opened sync.WaitGroup // an early publisher waits for the outputs
	opened.Add(1)
	defer opened.Done()
	ingest, err := s.engine.browsers.Ingest(setup.input.web, setup.server(), setup.publishToken, setup.bitrate, func(formats []media.Format) {
		opened.Wait()
		s.setFormats(formats)
	})
	if err != nil {
		return setup.inputFault(err)
	}
	s.keyFrames = ingest.RequestKeyFrame
	periodic := slices.ContainsFunc(setup.outputs, func(e endpoint) bool { return e.kind != whep })
	if err := s.play(&publisherSource{Ingest: ingest, periodic: periodic}, newShaper(setup, timer.Now()), nil, ingest.Close); err != nil {
		ingest.Close()
		return err
	}
	w := s.driver.(*wiring)
	for t := range track(media.Tracks) {
		s.flow.rtcp = append(s.flow.rtcp, newRTCPRelay(w, t, nil))
	}
	return nil
}

// setFormats tells the viewers and the SDP file what the input carries.
func (s *Stream) setFormats(formats []media.Format) {
	s.mu.Lock()
	s.formats = formats
	viewers := viewersAmong(s.outputs.inOrder(s.setup))
	s.mu.Unlock()
	for _, v := range viewers {
		v.sink.describe(formats)
	}
	s.noteFault(s.describe())
}
