package webrtc

import (
	"bytes"
	_ "embed"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pion/interceptor"
	pion "github.com/pion/webrtc/v4"

	"evenflow/internal/endpoint"
	"evenflow/internal/engine"
	"evenflow/internal/media"
	"evenflow/internal/stats"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

//go:embed page.html
var page []byte

const (
	// A broadcast counts as live while one of its tracks has had a frame within liveFor.
	liveFor = 3 * time.Second
	// A timestamp that differs from the elapsed time by more than longestSkew is treated as a
	// discontinuity.
	longestSkew = 3 * time.Second
)

// Pacing describes each viewer's bucket.
type Pacing struct {
	Rate       pacer.Bitrate
	Buffer     pacer.Size
	Precision  timer.Precision
	Priority   pacer.Priority
	Fill       bool
	MaxViewers int
}

// frame is a picture, or a packet of audio. All viewers share it, so it must not change once they have
// it.
type frame struct {
	payloads  [][]byte
	timestamp uint32
	captured  time.Time // on a clock that audio and video share
	key       bool
}

// The two kinds of track, as indexes.
const (
	video = iota
	audio
	kinds
)

func kindIndex(isVideo bool) int {
	if isVideo {
		return video
	}
	return audio
}

func indexOf(c media.Codec) int { return kindIndex(c != media.Opus) }

// Broadcast is one WHEP path. Feed it from one goroutine, by Describe and RTP or by TS.
type Broadcast struct {
	resource
	thread   *engine.Thread
	unmount  func()
	keyFrame func() // asks the source for a key frame

	rtp rtpSource
	ts  *tsSource

	state  sync.Mutex
	pacing Pacing
	tracks [kinds]liveTrack
	faults [kinds]string

	viewers []*viewer // owned by the thread

	watching                                        atomic.Int64
	packets, bytes, retransmitted, dropped, damaged atomic.Uint64
	fault                                           atomic.Pointer[string]
}

// liveTrack keeps a track's RTP timestamps continuous when its source restarts or its timestamps jump.
type liveTrack struct {
	codec       media.Codec
	lastFrameAt time.Time
	timestamp   uint32
	shift       uint32
}

// Broadcast opens a path for viewers. keyFrame is called when one of them needs a key frame.
func (h *Hub) Broadcast(a endpoint.Web, settings ServerSettings, token string, pacing Pacing, keyFrame func()) (b *Broadcast, err error) {
	b = &Broadcast{pacing: pacing, keyFrame: keyFrame}
	b.page, b.token, b.limit, b.sessions, b.negotiate = bytes.Replace(page, []byte("ROLE"), []byte("watch"), 1), token, pacing.MaxViewers, map[string]*session{}, b.admitViewer
	b.rtp.to = b
	if b.thread, err = h.ensureThread(); err == nil {
		b.unmount, err = h.mount(a, settings, &b.resource)
	}
	return b, err
}

// SetPacing changes the bucket of every viewer, and keeps what is queued.
func (b *Broadcast) SetPacing(p Pacing) {
	b.mu.Lock()
	b.limit = p.MaxViewers // those who are watching stay
	b.mu.Unlock()
	b.state.Lock()
	defer b.state.Unlock()
	b.pacing = p
	b.thread.Do(func() {
		for _, v := range b.viewers {
			v.setPacing(p)
		}
	})
}

// Stats never blocks.
func (b *Broadcast) Stats() stats.Viewers {
	s := stats.Viewers{
		Viewers: b.watching.Load(), Packets: b.packets.Load(), Bytes: b.bytes.Load(),
		Retransmitted: b.retransmitted.Load(), FramesDropped: b.dropped.Load(), FramesDamaged: b.damaged.Load(),
	}
	if fault := b.fault.Load(); fault != nil {
		s.Fault = *fault
	}
	return s
}

// Close ends every session. If drain is set, it first gives viewers a moment to get what is queued.
func (b *Broadcast) Close(drain bool) {
	if b.ts != nil {
		b.ts.close()
	}
	b.state.Lock()
	limit := time.Now().Add(b.pacing.Rate.Rate().TimeFor(b.pacing.Buffer))
	b.state.Unlock()
	for drain && time.Now().Before(limit) {
		time.Sleep(20 * time.Millisecond)
		b.thread.Do(func() { drain = slices.ContainsFunc(b.viewers, func(v *viewer) bool { return v.bucket.Len() > 0 }) })
	}
	b.unmount()
}

// setFault records what is wrong with the video or the audio. An empty text clears the fault.
func (b *Broadcast) setFault(kind int, text string) {
	b.state.Lock()
	defer b.state.Unlock()
	b.faults[kind] = text
	all := b.faults[video] + b.faults[audio]
	if b.faults[video] != "" && b.faults[audio] != "" {
		all = b.faults[video] + "; and " + b.faults[audio]
	}
	b.fault.Store(&all)
}

// bFrameDetector detects B-frames by their timestamps, which step back.
type bFrameDetector struct {
	previous uint32
	steps    int // backward steps since the last key frame
}

// note sets the fault at the second step back in a group of pictures, and clears it after a group with none.
func (o *bFrameDetector) note(b *Broadcast, timestamp uint32, key bool) {
	const halfSecond = 90000 / 2
	switch step := int32(timestamp - o.previous); {
	case key && o.steps == 0:
		b.setFault(video, "")
	case key:
		o.steps = 0
	case step < 0 && step > -halfSecond:
		o.steps++
		if o.steps == 2 {
			b.setFault(video, hasBFrames)
		}
	}
	o.previous = timestamp
}

// setCodecs sets the codecs that are about to be published. If they have changed, it ends every
// session so that viewers negotiate again.
func (b *Broadcast) setCodecs(codecs [kinds]media.Codec) {
	b.state.Lock()
	changed := false
	for kind, c := range codecs {
		changed = changed || c != b.tracks[kind].codec
		b.tracks[kind].codec = c
	}
	b.state.Unlock()
	if changed {
		b.closeSessions(false)
	}
}

// publish gives a frame to every viewer. restarts is set if the frame comes from a different source
// than the previous one.
func (b *Broadcast) publish(kind int, f *frame, restarts bool) {
	now := time.Now()
	b.state.Lock()
	t := &b.tracks[kind]
	rate, passed := float64(media.FormatOf(t.codec).ClockRate), now.Sub(t.lastFrameAt).Seconds()
	if skew := float64(int32(f.timestamp+t.shift-t.timestamp))/rate - passed; !t.lastFrameAt.IsZero() && (restarts || max(skew, -skew) > longestSkew.Seconds()) {
		t.shift = t.timestamp + uint32(int64(passed*rate)) + 1 - f.timestamp
	}
	f.timestamp += t.shift
	t.lastFrameAt, t.timestamp = now, f.timestamp
	b.state.Unlock()

	if b.watching.Load() == 0 {
		return
	}
	wantsKey := false
	b.thread.Do(func() {
		now := timer.Now()
		for _, v := range b.viewers {
			v.push(now, kind, f)
			wantsKey = wantsKey || kind == video && v.needsKey
			b.thread.Refresh(&v.slot)
		}
	})
	if wantsKey {
		b.keyFrame()
	}
}

// published returns the codecs that a viewer can have now.
func (b *Broadcast) published() (codecs []media.Codec, err error) {
	b.state.Lock()
	defer b.state.Unlock()
	live := false
	for _, t := range b.tracks {
		if t.codec != "" {
			codecs, live = append(codecs, t.codec), live || time.Since(t.lastFrameAt) < liveFor
		}
	}
	switch fault := b.Stats().Fault; {
	case fault != "" && (!live || b.faults[video] != ""):
		return nil, refuse(http.StatusConflict, "%s", fault)
	case !live:
		return nil, refuse(http.StatusConflict, "nothing is being published yet")
	}
	return codecs, nil
}

func (b *Broadcast) admitViewer(s *session, offer string) (string, error) {
	codecs, err := b.published()
	if err != nil {
		return "", err
	}
	engine, err := register(codecs...)
	if err != nil {
		return "", err
	}
	pc, err := s.connect(engine, &interceptor.Registry{})
	if err == nil {
		err = takeOffer(pc, offer)
	}
	if err != nil {
		return "", err
	}
	v := &viewer{broadcast: b, needsKey: true}
	for _, c := range codecs {
		if slices.ContainsFunc(pc.GetTransceivers(), func(t *pion.RTPTransceiver) bool { return t.Kind() == kindOf(c) }) {
			t := &viewerTrack{codec: c}
			if t.sender, err = pc.AddTrack(t); err != nil {
				return "", refuse(http.StatusNotAcceptable, "the offer cannot take %s: %w", c, err)
			}
			v.tracks[indexOf(c)] = t
		}
	}
	text, err := answer(pc)
	if err != nil {
		return "", err
	}
	for kind, t := range v.tracks {
		if t != nil && t.writer == nil { // the offer does not receive it
			v.tracks[kind] = nil
		}
	}
	if v.tracks == [kinds]*viewerTrack{} {
		return "", refuse(http.StatusNotAcceptable, "this address is for viewers, and the offer receives none of its tracks, which are %v", codecs)
	}
	s.running.Go(func() { v.run(s, pc) })
	return text, nil
}
