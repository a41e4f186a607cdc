//go:build linux

package main

import (
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/pion/interceptor"
	"github.com/pion/interceptor/pkg/gcc"
	"github.com/pion/webrtc/v4"

	"evenflow/internal/probe"
	"evenflow/internal/web"
	"evenflow/internal/wheptest"
	"evenflow/pacer"
)

// pionWHEPCommand serves H.264 to viewers as pion would by itself, each through a gcc.LeakyBucketPacer.
type pionWHEPCommand struct {
	In     uint16        `arg:""`
	Listen string        `arg:""`
	Rate   pacer.Bitrate `arg:""`
}

func (c *pionWHEPCommand) Run() error {
	in, inErr := net.ListenUDP("udp", net.UDPAddrFromAddrPort(probe.Loopback(c.In).AddrPort()))
	out, outErr := net.ListenPacket("udp", c.Listen)
	track, trackErr := webrtc.NewTrackLocalStaticRTP(webrtc.RTPCodecCapability{MimeType: webrtc.MimeTypeH264}, "video", "bench")
	if err := errors.Join(inErr, outErr, trackErr); err != nil {
		return err
	}
	_ = in.SetReadBuffer(4 << 20)
	settings, _ := wheptest.Settings(out)
	settings.SetLite(true)
	_, err := web.Serve(c.Listen, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		offer, _ := io.ReadAll(r.Body)
		answer, err := c.admit(settings, track, string(offer))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, answer)
	}))
	for buffer := make([]byte, 1500); err == nil; {
		var n int
		if n, err = in.Read(buffer); err == nil {
			_, _ = track.Write(buffer[:n])
		}
	}
	return err
}

func (c *pionWHEPCommand) admit(settings webrtc.SettingEngine, track webrtc.TrackLocal, offer string) (string, error) {
	interceptors := &interceptor.Registry{}
	interceptors.Add(&pacing{bucket: gcc.NewLeakyBucketPacer(int(c.Rate))})
	pc, err := webrtc.NewAPI(webrtc.WithSettingEngine(settings), webrtc.WithInterceptorRegistry(interceptors)).NewPeerConnection(webrtc.Configuration{})
	if err != nil {
		return "", err
	}
	_, err = pc.AddTrack(track)
	err = errors.Join(err, pc.SetRemoteDescription(webrtc.SessionDescription{Type: webrtc.SDPTypeOffer, SDP: offer}))
	answer, answerErr := pc.CreateAnswer(nil)
	gathered := webrtc.GatheringCompletePromise(pc)
	if err := errors.Join(err, answerErr, pc.SetLocalDescription(answer)); err != nil {
		return "", err
	}
	<-gathered
	return pc.LocalDescription().SDP, nil
}

// pacing is an interceptor that sends one connection's packets through its pacer.
type pacing struct {
	interceptor.NoOp
	bucket *gcc.LeakyBucketPacer
}

func (p *pacing) NewInterceptor(string) (interceptor.Interceptor, error) { return p, nil }

func (p *pacing) BindLocalStream(info *interceptor.StreamInfo, writer interceptor.RTPWriter) interceptor.RTPWriter {
	p.bucket.AddStream(info.SSRC, writer)
	return p.bucket
}
