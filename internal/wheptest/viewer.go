// Package wheptest is a WHEP viewer for tests and the benchmark. Its socket is a
// probe.Tap, so what reaches it can be timed by the kernel, or dropped.
package wheptest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/pion/ice/v4"
	"github.com/pion/logging"
	"github.com/pion/rtp"
	"github.com/pion/webrtc/v4"

	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
)

// Viewer is one peer, on loopback.
type Viewer struct {
	// Packets receives the decrypted media. Packets are dropped while it is full.
	Packets chan *rtp.Packet
	// Location is the session's address, once it has one.
	Location string

	conn *tapConn
	pc   *webrtc.PeerConnection
	mux  ice.UDPMux
}

// Settings returns pion's settings for a peer that uses only the given socket.
func Settings(conn net.PacketConn) (webrtc.SettingEngine, ice.UDPMux) {
	silent := &logging.DefaultLoggerFactory{Writer: io.Discard}
	settings, mux := webrtc.SettingEngine{LoggerFactory: silent}, webrtc.NewICEUDPMux(silent.NewLogger(""), conn)
	settings.SetICEUDPMux(mux)
	settings.SetICEMulticastDNSMode(ice.MulticastDNSModeDisabled)
	settings.SetNetworkTypes([]webrtc.NetworkType{webrtc.NetworkTypeUDP4})
	settings.SetIncludeLoopbackCandidate(true)
	return settings, mux
}

// NewViewer returns a viewer that wants audio and video. Call Poll often from then on.
func NewViewer() (*Viewer, error) {
	tap, err := probe.Listen(probe.Loopback(0))
	if err != nil {
		return nil, err
	}
	v := &Viewer{Packets: make(chan *rtp.Packet, 1<<14), conn: &tapConn{tap: tap, waiting: make(chan socket.Datagram, 1<<12)}}
	var settings webrtc.SettingEngine
	settings, v.mux = Settings(v.conn)
	if v.pc, err = webrtc.NewAPI(webrtc.WithSettingEngine(settings)).NewPeerConnection(webrtc.Configuration{}); err != nil {
		return nil, err
	}
	v.pc.OnTrack(func(track *webrtc.TrackRemote, _ *webrtc.RTPReceiver) {
		for p, _, err := track.ReadRTP(); err == nil; p, _, err = track.ReadRTP() {
			select {
			case v.Packets <- p:
			default:
			}
		}
	})
	for _, kind := range []webrtc.RTPCodecType{webrtc.RTPCodecTypeVideo, webrtc.RTPCodecTypeAudio} {
		_, addErr := v.pc.AddTransceiverFromKind(kind, webrtc.RTPTransceiverInit{Direction: webrtc.RTPTransceiverDirectionRecvonly})
		err = errors.Join(err, addErr)
	}
	offer, offerErr := v.pc.CreateOffer(nil)
	gathered := webrtc.GatheringCompletePromise(v.pc)
	if err = errors.Join(err, offerErr, v.pc.SetLocalDescription(offer)); err == nil {
		<-gathered
	}
	return v, err
}

// Offer returns the viewer's session description.
func (v *Viewer) Offer() string { return v.pc.LocalDescription().SDP }

// Join posts the offer, and takes the answer.
func (v *Viewer) Join(url string) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}
	response, err := client.Post(url, "application/sdp", strings.NewReader(v.Offer()))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusCreated {
		return fmt.Errorf("%s: %s", response.Status, answer)
	}
	v.Location = response.Header.Get("Location")
	return v.pc.SetRemoteDescription(webrtc.SessionDescription{Type: webrtc.SDPTypeAnswer, SDP: string(answer)})
}

// Poll reads the socket. It calls media with each SRTP packet, and drops the packet if that returns
// false.
func (v *Viewer) Poll(batch *socket.Batch, media func(socket.Datagram) bool) {
	c := v.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.tap.Poll(batch, func(d socket.Datagram) {
		if isMedia := len(d.Data) > 12 && d.Data[0]>>6 == 2 && (d.Data[1] < 192 || d.Data[1] > 223); isMedia && !media(d) {
			return
		}
		select {
		case c.waiting <- socket.Datagram{Data: bytes.Clone(d.Data), From: d.From}:
		default:
		}
	})
}

// Vanish closes the socket without ending the session, like a viewer whose network has failed.
func (v *Viewer) Vanish() { _ = v.conn.Close() }

// Close ends the connection cleanly.
func (v *Viewer) Close() {
	_ = v.pc.Close()
	_ = v.mux.Close()
}

// tapConn is a net.PacketConn that gets its datagrams from Poll.
type tapConn struct {
	tap     probe.Tap
	waiting chan socket.Datagram
	mu      sync.Mutex
	closed  bool
}

func (c *tapConn) ReadFrom(b []byte) (int, net.Addr, error) {
	d, open := <-c.waiting
	if !open {
		return 0, nil, net.ErrClosed
	}
	return copy(b, d.Data), net.UDPAddrFromAddrPort(d.From), nil
}

func (c *tapConn) WriteTo(b []byte, to net.Addr) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	return len(b), c.tap.Send(timer.Now(), b, probe.Loopback(uint16(to.(*net.UDPAddr).Port)).AddrPort())
}

func (c *tapConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.closed = true
		c.tap.Close()
		close(c.waiting)
	}
	return nil
}

func (c *tapConn) LocalAddr() net.Addr {
	return net.UDPAddrFromAddrPort(probe.Loopback(c.tap.Port()).AddrPort())
}

func (*tapConn) SetDeadline(time.Time) error      { return nil }
func (*tapConn) SetReadDeadline(time.Time) error  { return nil }
func (*tapConn) SetWriteDeadline(time.Time) error { return nil }
