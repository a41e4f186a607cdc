package webrtc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pion/interceptor"
	"github.com/pion/interceptor/pkg/nack"
	"github.com/pion/interceptor/pkg/report"
	"github.com/pion/rtcp"
	pionrtp "github.com/pion/rtp"
	"github.com/pion/sdp/v3"
	pion "github.com/pion/webrtc/v4"

	"evenflow/internal/endpoint"
	"evenflow/internal/media"
	"evenflow/internal/takeover"
	"evenflow/internal/timer"
	"evenflow/pacer"
	"evenflow/rtp"
)

const (
	// A missing packet is asked for every nackInterval, and waited for up to repairWait.
	nackInterval = 30 * time.Millisecond
	repairWait   = 200 * time.Millisecond
	// A publisher is asked for a key frame at most every keyFrameInterval.
	keyFrameInterval = 500 * time.Millisecond
	// A new publisher takes over once the last has been silent for replaceAfter.
	replaceAfter = 500 * time.Millisecond

	ingestBacklog = 1024
)

// Packet is RTP or RTCP from a publisher.
type Packet struct {
	Track media.Track
	Data  []byte
}

// Ingest is one WHIP path. Whoever publishes, it yields one unbroken RTP stream
// for video and one for audio, so that a reconnection disturbs no receiver.
type Ingest struct {
	resource
	rate     atomic.Int64 // a pacer.Bitrate
	describe func([]media.Format)
	unmount  func()
	packets  chan Packet
	closed   chan struct{}
	wantsKey *atomic.Bool

	state     sync.Mutex
	publisher takeover.Lock[*session]
	codec     media.Codec // of the last video
	tracks    [media.Tracks]trackRewriter
}

// trackRewriter rewrites a track's SSRC, sequence numbers and timestamps, so that each publisher's
// packets continue from the previous publisher's.
type trackRewriter struct {
	ssrc          uint32
	publisher     *session // the publisher that the two shifts were worked out for
	sequence      uint16   // of the last packet passed on
	timestamp     uint32
	at            time.Time
	sequenceShift uint16
	timeShift     uint32
	packets       uint32
	octets        uint32
}

// Ingest opens a path for a publisher. The publisher is asked to stay within rate, and to send a key
// frame soon after wantsKey is set. describe is called with each new publisher's formats, before its
// first packet.
func (h *Hub) Ingest(a endpoint.Web, settings ServerSettings, token string, rate pacer.Bitrate, wantsKey *atomic.Bool, describe func([]media.Format)) (in *Ingest, err error) {
	in = &Ingest{wantsKey: wantsKey, describe: describe, packets: make(chan Packet, ingestBacklog), closed: make(chan struct{})}
	in.SetRate(rate)
	in.publisher.Silence = replaceAfter
	const sessions = 4 // the publisher, and a few that are trying to take over
	in.page, in.token, in.limit, in.sessions, in.negotiate = bytes.Replace(page, []byte("ROLE"), []byte("publish"), 1), token, sessions, map[string]*session{}, in.admitPublisher
	for i := range in.tracks {
		in.tracks[i].ssrc = rand.Uint32()
	}
	in.unmount, err = h.mount(a, settings, &in.resource)
	return in, err
}

// Read waits for the next packet, or returns io.EOF once the ingest is closed.
func (in *Ingest) Read() (Packet, error) {
	select {
	case p := <-in.packets:
		return p, nil
	case <-in.closed:
		return Packet{}, io.EOF
	}
}

// SetRate changes the rate that the next publisher is asked to keep within.
func (in *Ingest) SetRate(rate pacer.Bitrate) { in.rate.Store(int64(rate)) }

// Close ends the publisher's session.
func (in *Ingest) Close() {
	close(in.closed)
	in.unmount()
}

func (in *Ingest) admitPublisher(s *session, offer string) (string, error) {
	formats, err := in.chooseFormats(offer)
	if err != nil {
		return "", err
	}
	// If the publisher reloaded its page, its old session has only just gone silent, so wait for that
	// to expire before refusing.
	time.Sleep(in.freeIn())
	if in.freeIn() > 0 {
		return "", refuse(http.StatusConflict, "someone is publishing here already")
	}
	pc, err := in.connectPublisher(s, formats)
	if err == nil {
		err = takeOffer(pc, offer)
	}
	if err != nil {
		return "", err
	}
	text, err := answer(pc)
	if err != nil {
		return "", err
	}
	// Browsers obey the b=AS bandwidth limit. A fifth of the rate is left for audio, headers and key
	// frames.
	limit := fmt.Sprintf("b=AS:%d\r\n", pacer.Bitrate(in.rate.Load())*4/5/pacer.Kbps)
	if before, after, found := strings.Cut(text, "m=video"); found {
		text = before + "m=video" + strings.Replace(after, "\r\na=", "\r\n"+limit+"a=", 1)
	}
	return text, nil
}

// freeIn returns how long it is until another publisher may take over.
func (in *Ingest) freeIn() time.Duration {
	in.state.Lock()
	defer in.state.Unlock()
	return in.publisher.FreeIn(timer.Now())
}

// takeOver makes a session the publisher. It is called on the session's first media, so that an offer
// alone does not disturb the current publisher.
func (in *Ingest) takeOver(s *session, formats []media.Format) {
	in.state.Lock()
	defer in.state.Unlock()
	if in.publisher.HeldBy(s) {
		return
	}
	if last, ok := in.publisher.Holder(); ok {
		last.end()
	}
	in.publisher.Hear(timer.Now(), s)
	in.codec = formats[media.Main].Codec
	in.describe(formats)
}

// chooseFormats picks one codec for each track of an offer. For video it prefers the previous
// publisher's, so that viewers can stay connected, and otherwise takes the first of media.Codecs that
// is offered.
func (in *Ingest) chooseFormats(offer string) ([]media.Format, error) {
	var description sdp.SessionDescription
	if err := description.UnmarshalString(offer); err != nil {
		return nil, fmt.Errorf("the offer is not valid: %w", err)
	}
	var offered []media.Codec
	for _, m := range description.MediaDescriptions {
		if slices.ContainsFunc(m.Attributes, func(a sdp.Attribute) bool { return a.Key == "recvonly" || a.Key == "inactive" }) {
			continue
		}
		for _, a := range m.Attributes {
			if fields := strings.FieldsFunc(a.Value, func(r rune) bool { return r == ' ' || r == '/' }); a.Key == "rtpmap" && len(fields) > 1 {
				codec, _ := media.CodecNamed(fields[1])
				offered = append(offered, codec)
			}
		}
	}
	in.state.Lock()
	preferred := append([]media.Codec{in.codec}, media.Codecs...)
	in.state.Unlock()
	formats := make([]media.Format, media.Tracks)
	for _, c := range slices.Backward(preferred) {
		if c != "" && slices.Contains(offered, c) {
			formats[indexOf(c)] = media.FormatOf(c)
		}
	}
	if formats[video].Codec == "" && formats[audio].Codec == "" {
		return nil, refuse(http.StatusNotAcceptable, "this address is for publishers, and the offer sends none of %v", media.Codecs)
	}
	return formats, nil
}

func (in *Ingest) connectPublisher(s *session, formats []media.Format) (*pion.PeerConnection, error) {
	var codecs []media.Codec
	for _, f := range formats {
		if f.Codec != "" {
			codecs = append(codecs, f.Codec)
		}
	}
	engine, err := register(codecs...)
	if err != nil {
		return nil, err
	}
	silent, interceptors := s.server.transport.LoggerFactory, &interceptor.Registry{}
	nacks, nacksErr := nack.NewGeneratorInterceptor(nack.GeneratorInterval(nackInterval), nack.GeneratorMaxNacksPerPacket(uint16(repairWait/nackInterval)), nack.WithGeneratorLoggerFactory(silent))
	reporter, reporterErr := report.NewReceiverInterceptor(report.WithReceiverLoggerFactory(silent))
	interceptors.Add(nacks)
	interceptors.Add(reporter)
	// Without this feedback a browser stays at its lowest bit rate.
	if err := errors.Join(nacksErr, reporterErr, pion.ConfigureTWCCSender(engine, interceptors)); err != nil {
		return nil, err
	}
	pc, err := s.connect(engine, interceptors)
	if err != nil {
		return nil, err
	}
	var taken [media.Tracks]atomic.Bool
	pc.OnTrack(func(remote *pion.TrackRemote, receiver *pion.RTPReceiver) {
		t := media.Audio
		if remote.Kind() == pion.RTPCodecTypeVideo {
			t = media.Main
		}
		if taken[t].Swap(true) {
			return // a second camera, or another layer of the first
		}
		in.takeOver(s, formats)
		go in.passReports(s, t, receiver)
		if t == media.Main {
			go in.askForKeyFrames(s, pc, uint32(remote.SSRC()))
		}
		in.passMedia(s, t, formats[t], remote)
	})
	return pc, nil
}

func (in *Ingest) askForKeyFrames(s *session, pc *pion.PeerConnection, ssrc uint32) {
	for wait := time.Duration(0); ; {
		select {
		case <-s.ended:
			return
		case <-time.After(wait):
		}
		wait = nackInterval
		if in.wantsKey.Swap(false) {
			_ = pc.WriteRTCP([]rtcp.Packet{&rtcp.PictureLossIndication{MediaSSRC: ssrc}})
			wait = keyFrameInterval
		}
	}
}

// passMedia passes a track on in order, with time for retransmissions, until it ends.
func (in *Ingest) passMedia(s *session, t media.Track, f media.Format, remote *pion.TrackRemote) {
	reorder := rtp.NewReorder(repairWait, reorderSpace, func(datagram []byte, _ pacer.Time) {
		p, _ := rtp.Parse(datagram)
		in.emit(s, t, func(track *trackRewriter) []byte {
			in.publisher.Hear(timer.Now(), s)
			return track.rewrite(s, f, p)
		})
	})
	buffer := make([]byte, 1<<16)
	for {
		var deadline time.Time
		if due := reorder.Due(); due != pacer.Never {
			deadline = time.Now().Add(due.Sub(timer.Now()))
		}
		_ = remote.SetReadDeadline(deadline)
		n, _, err := remote.Read(buffer)
		if err != nil && !os.IsTimeout(err) {
			return
		}
		if p, ok := rtp.Parse(buffer[:n]); ok {
			p.Payload = buffer[:n]
			reorder.Put(timer.Now(), p)
		}
		reorder.Expire(timer.Now())
	}
}

// passReports passes on sender reports, which keep audio and video in step.
func (in *Ingest) passReports(s *session, t media.Track, receiver *pion.RTPReceiver) {
	for buffer := make([]byte, 1500); ; {
		n, _, err := receiver.Read(buffer)
		if err != nil {
			return
		}
		packets, _ := rtcp.Unmarshal(buffer[:n])
		for _, p := range packets {
			if r, ok := p.(*rtcp.SenderReport); ok && r.SSRC == uint32(receiver.Track().SSRC()) {
				in.emit(s, t, func(track *trackRewriter) []byte { return track.rewriteReport(s, r) })
			}
		}
	}
}

// emit passes on the packet that build makes, if any, while s is the publisher.
func (in *Ingest) emit(s *session, t media.Track, build func(*trackRewriter) []byte) {
	var data []byte
	in.state.Lock()
	if in.publisher.HeldBy(s) {
		data = build(&in.tracks[t])
	}
	in.state.Unlock()
	if data != nil {
		select {
		case in.packets <- Packet{t, data}:
		case <-s.ended:
		}
	}
}

// rewrite returns a packet with our SSRC, sequence number and timestamp, and no header extensions. It
// returns nil for a padding-only packet.
func (t *trackRewriter) rewrite(s *session, f media.Format, p rtp.Packet) []byte {
	if t.publisher != s {
		t.publisher, t.sequenceShift = s, t.sequence+1-p.Sequence
		t.timeShift = t.timestamp + uint32(int64(min(time.Since(t.at), time.Hour).Seconds()*float64(f.ClockRate))) - p.Timestamp
	}
	if len(p.Payload) == 0 {
		t.sequenceShift--
		return nil
	}
	t.sequence, t.timestamp, t.at = p.Sequence+t.sequenceShift, p.Timestamp+t.timeShift, time.Now()
	t.packets++
	t.octets += uint32(len(p.Payload))
	data, _ := (&pionrtp.Packet{Payload: p.Payload, Header: pionrtp.Header{
		Version: 2, Marker: p.Marker, PayloadType: f.PayloadType, SequenceNumber: t.sequence, Timestamp: t.timestamp, SSRC: t.ssrc,
	}}).Marshal()
	return data
}

// rewriteReport returns a sender report that matches the rewritten packets, or nil if s has sent no
// media on this track yet.
func (t *trackRewriter) rewriteReport(s *session, r *rtcp.SenderReport) []byte {
	if t.publisher != s {
		return nil
	}
	data, _ := (&rtcp.SenderReport{SSRC: t.ssrc, NTPTime: r.NTPTime, RTPTime: r.RTPTime + t.timeShift, PacketCount: t.packets, OctetCount: t.octets}).Marshal()
	return data
}
