package webrtc

import (
	"bytes"
	"time"

	"github.com/pion/rtcp"

	"evenflow/internal/media"
	"evenflow/internal/takeover"
	"evenflow/internal/timer"
	"evenflow/pacer"
	"evenflow/rtp"
)

const (
	reorderWait  = 60 * time.Millisecond
	reorderSpace = 2 << 20
	// largestFrame bounds the memory of a frame that never ends.
	largestFrame = 8 << 20

	needsCodec = "the RTP's codec is not known: give an SDP file as the input, or name the codec with --codec"
)

// rtpSource gathers RTP into frames.
type rtpSource struct {
	to      *Broadcast
	tracks  [media.Tracks]*assembler
	unknown int // counts packets for a track that Describe has not described
	// The same instant on the clock of the source's sender reports, and on our clock.
	theirs, ours time.Time
}

// syncClock converts a sender report's time to our clock. If the source's clock has stepped, it first
// resets the mapping between the two.
func (s *rtpSource) syncClock(reported time.Time) time.Time {
	if time.Since(s.ours.Add(reported.Sub(s.theirs))).Abs() > longestSkew {
		s.theirs, s.ours = reported, time.Now()
	}
	return s.ours.Add(reported.Sub(s.theirs))
}

// Describe sets the format of each track, for the RTP that follows.
func (b *Broadcast) Describe(formats []media.Format) {
	var codecs [kinds]media.Codec
	var faults [kinds]string
	b.rtp = rtpSource{to: b}
	if b.ts != nil {
		b.ts.close()
		b.ts = nil
	}
	for i, f := range formats {
		kind := kindIndex(f.Video)
		if _, playable := media.CodecNamed(string(f.Codec)); playable {
			codecs[kind], b.rtp.tracks[i] = f.Codec, newAssembler(&b.rtp, f)
		} else if f.Codec != "" {
			faults[kind] = unplayable(kind, string(f.Codec))
		}
	}
	b.setFault(video, faults[video])
	b.setFault(audio, faults[audio])
	b.setCodecs(codecs)
}

// RTP takes a datagram of RTP or RTCP. The caller may reuse the datagram afterwards.
func (b *Broadcast) RTP(track media.Track, datagram []byte) {
	const enoughToTell = 20
	now, s := timer.Now(), &b.rtp
	p, isRTP := rtp.Parse(datagram)
	switch a := s.tracks[track]; {
	case a != nil && isRTP:
		a.put(now, p, datagram)
	case a != nil && rtp.IsRTCP(datagram):
		a.noteReports(datagram)
	case isRTP && p.PayloadType != rtp.PayloadTypeTS && b.ts == nil && b.fault.Load() == nil:
		s.unknown++
		if s.unknown == enoughToTell {
			b.setFault(video, needsCodec)
		}
	}
	for _, a := range s.tracks {
		if a != nil {
			a.reorder.Expire(now)
		}
	}
}

// assembler reorders one track's packets, and joins them into frames.
type assembler struct {
	source  *rtpSource
	format  media.Format
	kind    int
	reorder *rtp.Reorder
	repack  repacker

	sender   takeover.Lock[uint32] // by SSRC
	restarts bool
	lost     uint64

	payloads  [][]byte
	size      int
	timestamp uint32
	bFrames   bFrameDetector
	damaged   bool // this frame has lost a packet
	needsKey  bool

	// A timestamp and the time that it stands for, by a sender report or else by first arrival.
	anchor     uint32
	anchoredAt time.Time
}

func newAssembler(s *rtpSource, f media.Format) *assembler {
	a := &assembler{source: s, format: f, kind: indexOf(f.Codec), repack: newRepacker(f), sender: takeover.Lock[uint32]{Silence: takeover.Usual}}
	a.reorder = rtp.NewReorder(reorderWait, reorderSpace, func(datagram []byte, _ pacer.Time) {
		p, _ := rtp.Parse(datagram)
		a.addInOrder(p)
	})
	return a
}

func (a *assembler) put(now pacer.Time, p rtp.Packet, datagram []byte) {
	if !a.sender.Admits(now, p.SSRC) {
		return
	}
	if !a.sender.HeldBy(p.SSRC) {
		a.reorder.Reset()
		if _, hadSender := a.sender.Holder(); hadSender {
			a.anchoredAt, a.source.ours = time.Time{}, time.Time{}
		}
		a.restarts, a.payloads, a.size = true, nil, 0
	}
	a.sender.Hear(now, p.SSRC)
	p.Payload = datagram
	a.reorder.Put(now, p)
}

func (a *assembler) noteReports(compound []byte) {
	packets, _ := rtcp.Unmarshal(compound)
	ssrc, hasSender := a.sender.Holder()
	for _, p := range packets {
		if report, ok := p.(*rtcp.SenderReport); ok && (report.SSRC == ssrc || !hasSender) {
			a.anchor, a.anchoredAt = report.RTPTime, a.source.syncClock(fromNTP(report.NTPTime))
		}
	}
}

// addInOrder adds a packet from the reorder buffer to the current frame, and finishes the frame if it
// is complete.
func (a *assembler) addInOrder(p rtp.Packet) {
	lost := a.reorder.Lost != a.lost
	a.lost, a.damaged = a.reorder.Lost, a.damaged || lost && a.kind == video
	if len(p.Payload) == 0 {
		return // padding
	}
	if len(a.payloads) > 0 && p.Timestamp != a.timestamp {
		a.finishFrame()
		a.damaged = lost // the lost packet could belong to either frame
	}
	a.size += len(p.Payload)
	if a.size > largestFrame {
		a.payloads, a.damaged = a.payloads[:0], true
	}
	a.payloads, a.timestamp = append(a.payloads, bytes.Clone(p.Payload)), p.Timestamp
	if p.Marker || a.kind == audio {
		a.finishFrame()
	}
}

func (a *assembler) finishFrame() {
	b := a.source.to
	payloads, key, err := a.repack(a.payloads)
	damaged := a.damaged || err != nil
	a.payloads, a.size, a.damaged = nil, 0, false
	if a.kind == video {
		a.bFrames.note(b, a.timestamp, key)
		a.needsKey = damaged || (a.needsKey || a.restarts) && !key
	}
	if a.needsKey || len(payloads) == 0 {
		if a.needsKey {
			b.damaged.Add(1)
			b.keyFrame()
		}
		return
	}
	since := time.Duration(int32(a.timestamp-a.anchor)) * time.Second / time.Duration(media.FormatOf(a.format.Codec).ClockRate)
	captured := a.anchoredAt.Add(since)
	if time.Since(captured).Abs() > longestSkew {
		captured = time.Now()
	}
	a.anchor, a.anchoredAt = a.timestamp, captured
	b.publish(a.kind, &frame{payloads, a.timestamp, captured, key}, a.restarts)
	a.restarts = false
}
