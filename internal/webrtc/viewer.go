package webrtc

import (
	"encoding/binary"
	"time"

	pionrtp "github.com/pion/rtp"

	"evenflow/internal/engine"
	"evenflow/internal/shape"
	"evenflow/pacer"
	"evenflow/rtp"
)

const (
	// overhead is the bytes that a packet has beyond its payload: the RTP header, and the largest SRTP
	// authentication tag.
	overhead = rtp.HeaderSize + 16
	// ipAndUDP is the size of the IPv6 and UDP headers, which count against the link's rate.
	ipAndUDP = 48

	// historySize is how many recent video packets are kept for retransmission.
	historySize = 2048
	// resendAfter is the least time between retransmissions of one packet, so that repeated NACKs
	// cannot use up a viewer's rate.
	resendAfter = 20 * time.Millisecond
)

// Audio goes first, then retransmissions, then video.
const (
	audioPriority  = pacer.High
	resendPriority = pacer.Normal
	videoPriority  = pacer.Low
)

// outgoing is a packet that waits in a viewer's bucket. It gets its sequence number as it leaves.
type outgoing struct {
	frame      *frame // nil for padding
	index      int
	kind       int
	resend     bool
	number     uint16     // the sequence number that it was first sent with
	nextResend pacer.Time // the earliest time that it may be retransmitted
}

func (o *outgoing) last() bool { return o.index == len(o.frame.payloads)-1 }

func (o *outgoing) size() pacer.Size {
	switch {
	case o.frame == nil:
		return overhead + rtp.MaxPadding
	case o.resend:
		return overhead + 2 + pacer.Size(len(o.frame.payloads[o.index]))
	}
	return overhead + pacer.Size(len(o.frame.payloads[o.index]))
}

// viewer is one viewer's bucket: an engine.Flow, owned by the viewers' thread.
type viewer struct {
	broadcast *Broadcast
	tracks    [kinds]*viewerTrack // either may be nil
	slot      engine.Slot
	pacing    Pacing

	bucket   *pacer.Bucket[outgoing]
	queued   [kinds]pacer.Size
	resends  pacer.Size
	needsKey bool
	padding  shape.Padding

	prepared outgoing
	history  [historySize]outgoing
	scratch  []byte
}

func (v *viewer) setPacing(p Pacing) {
	// Frames are admitted whole, so the limit is kept here and not by the bucket.
	config := pacer.Config{Rate: p.Rate.Rate(), Capacity: 1 << 40, Tolerance: p.Precision.Tolerance(p.Rate)}
	if v.bucket == nil {
		v.bucket = pacer.NewBucket[outgoing](config)
	}
	v.bucket.Reconfigure(config)
	v.pacing, v.slot.Precision = p, p.Precision
}

// push queues a frame, or drops it whole. Video then resumes at a key frame.
func (v *viewer) push(now pacer.Time, kind int, f *frame) {
	if v.tracks[kind] == nil {
		return
	}
	var size pacer.Size
	for _, payload := range f.payloads {
		size += overhead + pacer.Size(len(payload))
	}
	fits := v.queued[kind] == 0 || v.queued[kind]+size <= v.pacing.Buffer
	if kind == video {
		v.needsKey = !fits || v.needsKey && !f.key
	}
	if !fits || kind == video && v.needsKey {
		if v.tracks[kind].latest != nil { // frames skipped before the viewer's first do not count as dropped
			v.broadcast.dropped.Add(1)
		}
		return
	}
	for i := range f.payloads {
		v.enqueue(now, outgoing{frame: f, index: i, kind: kind}, [kinds]pacer.Priority{videoPriority, audioPriority}[kind])
	}
	v.queued[kind] += size
	v.padding.Hear(now)
}

// pads reports whether padding is sent while the bucket is empty. Padding takes the timestamp of the
// last video frame, so it cannot start before the first.
func (v *viewer) pads() bool {
	t := v.tracks[video]
	return v.pacing.Fill && t != nil && t.latest != nil && v.padding.Active()
}

func (v *viewer) enqueue(now pacer.Time, o outgoing, p pacer.Priority) {
	if v.pads() {
		now = v.padding.IdleUntil(now, v.bucket.Line())
	}
	_ = v.bucket.PushAt(now, o, o.size(), p)
}

// resend queues a video packet for retransmission. It does nothing if the packet is not in the
// history, is already queued or was just resent, or if retransmissions fill over a quarter of the
// buffer.
func (v *viewer) resend(now pacer.Time, number uint16) {
	o := &v.history[number%historySize]
	if o.frame == nil || o.number != number || now < o.nextResend || v.resends > v.pacing.Buffer/4 {
		return
	}
	o.resend, o.nextResend = true, pacer.Never
	v.resends += o.size()
	v.enqueue(now, *o, resendPriority)
}

// Due implements engine.Flow.
func (v *viewer) Due() pacer.Time {
	if v.pads() {
		return v.bucket.Line().Due()
	}
	return v.bucket.Due()
}

// Prepare implements engine.Flow. Frames are queued whole, so padding sent from an empty bucket never
// falls inside a frame.
func (v *viewer) Prepare(at pacer.Time) (engine.Offer, bool) {
	var queued bool
	v.prepared, queued = v.bucket.Peek()
	v.padding.Expire(at)
	return engine.Offer{Size: v.prepared.size() + ipAndUDP, Rate: v.pacing.Rate.Rate(), Priority: v.pacing.Priority}, queued || v.pads()
}

// Stage implements engine.Flow.
func (v *viewer) Stage() {}

// Send implements engine.Flow.
func (v *viewer) Send(now pacer.Time, wait pacer.Wait) {
	o, b := v.prepared, v.broadcast
	t := v.tracks[o.kind]
	v.bucket.Line().Hold(wait)
	switch {
	case o.frame == nil:
		v.pad(t)
		v.bucket.Line().Send(now, o.size())
	case o.resend:
		v.retransmit(t, &o)
		if h := &v.history[o.number%historySize]; h.number == o.number {
			h.nextResend = now.Add(resendAfter)
		}
		v.resends -= o.size()
		b.retransmitted.Add(1)
	default:
		o.number = t.send(&pionrtp.Header{Timestamp: o.frame.timestamp, Marker: o.kind == video && o.last()}, o.frame.payloads[o.index])
		t.latest = o.frame
		if o.kind == video {
			v.history[o.number%historySize] = o
		}
		v.queued[o.kind] -= o.size()
	}
	if o.frame != nil {
		v.bucket.Pop(now)
	}
	b.packets.Add(1)
	b.bytes.Add(uint64(o.size()))
}

// pad sends padding, on the retransmission stream if there is one: its loss then costs nothing.
func (v *viewer) pad(t *viewerTrack) {
	header := &pionrtp.Header{Timestamp: t.latest.timestamp, Padding: true, PaddingSize: rtp.MaxPadding}
	if t.repair.ssrc != 0 {
		t.write(&t.repair, header, nil)
	} else {
		v.history[t.send(header, nil)%historySize] = outgoing{}
	}
}

// retransmit sends a packet again: wrapped as in RFC 4588, or else as it was.
func (v *viewer) retransmit(t *viewerTrack, o *outgoing) {
	header, payload := &pionrtp.Header{Timestamp: o.frame.timestamp, Marker: o.last()}, o.frame.payloads[o.index]
	if t.repair.ssrc == 0 {
		t.write(&source{t.media.ssrc, t.media.payloadType, o.number}, header, payload)
		return
	}
	v.scratch = append(binary.BigEndian.AppendUint16(v.scratch[:0], o.number), payload...)
	t.write(&t.repair, header, v.scratch)
}
