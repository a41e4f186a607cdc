package webrtc

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pion/rtcp"
	pionrtp "github.com/pion/rtp"
	pion "github.com/pion/webrtc/v4"

	"evenflow/internal/media"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

const (
	// keysReady is how long to wait before sending to a new peer. pion reports a peer as connected
	// just before its SRTP keys are ready, and drops what is written until then.
	keysReady      = 50 * time.Millisecond
	reportInterval = time.Second
	// streamName ties the audio and the video together, so that a browser keeps them in step.
	streamName = "evenflow"
)

// source is one SSRC that we send.
type source struct {
	ssrc        uint32
	payloadType uint8
	next        uint16
}

// viewerTrack is a pion.TrackLocal that the viewer's bucket writes to directly.
type viewerTrack struct {
	codec         media.Codec
	sender        *pion.RTPSender
	writer        pion.TrackLocalWriter
	media, repair source

	latest          *frame
	packets, octets uint32
}

func (t *viewerTrack) ID() string                          { return t.Kind().String() }
func (t *viewerTrack) RID() string                         { return "" }
func (t *viewerTrack) StreamID() string                    { return streamName }
func (t *viewerTrack) Kind() pion.RTPCodecType             { return kindOf(t.codec) }
func (t *viewerTrack) Unbind(pion.TrackLocalContext) error { return nil }

// Bind stores the negotiated SSRCs and payload types, and the writer to send with.
func (t *viewerTrack) Bind(c pion.TrackLocalContext) (pion.RTPCodecParameters, error) {
	codecs := c.CodecParameters()
	i := slices.IndexFunc(codecs, func(p pion.RTPCodecParameters) bool { return strings.EqualFold(p.MimeType, t.ID()+"/"+string(t.codec)) })
	if i < 0 {
		return pion.RTPCodecParameters{}, pion.ErrUnsupportedCodec
	}
	t.writer, t.media = c.WriteStream(), source{uint32(c.SSRC()), uint8(codecs[i].PayloadType), uint16(rand.N(1 << 15))}
	for _, p := range codecs {
		if strings.EqualFold(p.MimeType, pion.MimeTypeRTX) && p.SDPFmtpLine == fmt.Sprint("apt=", codecs[i].PayloadType) {
			t.repair = source{ssrc: uint32(c.SSRCRetransmission()), payloadType: uint8(p.PayloadType)}
		}
	}
	return codecs[i], nil
}

// send sends the track's next packet, and returns its number.
func (t *viewerTrack) send(header *pionrtp.Header, payload []byte) uint16 {
	t.write(&t.media, header, payload)
	t.packets++
	t.octets += uint32(len(payload))
	return header.SequenceNumber
}

func (t *viewerTrack) write(from *source, header *pionrtp.Header, payload []byte) {
	header.Version, header.SSRC, header.PayloadType, header.SequenceNumber = 2, from.ssrc, from.payloadType, from.next
	from.next++
	_, _ = t.writer.WriteRTP(header, payload) // ICE's timeout detects a peer that has gone
}

// run waits for a viewer to connect, then paces media and sends reports to it until its session ends.
func (v *viewer) run(s *session, pc *pion.PeerConnection) {
	select {
	case <-s.connected:
		time.Sleep(keysReady)
	case <-s.ended:
		return
	}
	b := v.broadcast
	b.state.Lock()
	v.setPacing(b.pacing)
	v.slot.Flow = v
	b.thread.Do(func() {
		b.viewers = append(b.viewers, v)
		b.thread.Add(&v.slot)
	})
	b.state.Unlock()
	b.watching.Add(1)
	for _, t := range v.tracks {
		if t != nil {
			s.running.Go(func() { v.readFeedback(t) })
		}
	}

	for ended := false; !ended; {
		select {
		case <-time.After(reportInterval):
			_ = pc.WriteRTCP(v.reports())
		case <-s.ended:
			ended = true
		}
	}
	b.watching.Add(-1)
	b.thread.Do(func() {
		b.viewers = slices.DeleteFunc(b.viewers, func(other *viewer) bool { return other == v })
		b.thread.Remove(&v.slot)
		v.slot.Flow = nil
	})
}

// reports returns sender reports, which tie each track's timestamps to one clock.
func (v *viewer) reports() (packets []rtcp.Packet) {
	now := time.Now()
	v.broadcast.thread.Do(func() {
		for _, t := range v.tracks {
			if t == nil || t.latest == nil {
				continue
			}
			since := now.Sub(t.latest.captured).Seconds() * float64(media.FormatOf(t.codec).ClockRate)
			packets = append(packets, &rtcp.SenderReport{
				SSRC: t.media.ssrc, NTPTime: toNTP(now), RTPTime: t.latest.timestamp + uint32(int64(since)), PacketCount: t.packets, OctetCount: t.octets,
			})
		}
		// Reports skip the queue, so charge them to the link, which delays the following media to
		// match.
		if size := pacer.Size(28*len(packets) + overhead); len(packets) > 0 {
			v.broadcast.thread.Charge(timer.Now(), size+ipAndUDP)
		}
	})
	return packets
}

// listen acts on a viewer's feedback until its connection closes.
func (v *viewer) readFeedback(t *viewerTrack) {
	b, buffer := v.broadcast, make([]byte, 1500)
	for {
		n, _, err := t.sender.Read(buffer)
		if err != nil {
			return
		}
		packets, _ := rtcp.Unmarshal(buffer[:n])
		for _, p := range packets {
			switch p := p.(type) {
			case *rtcp.PictureLossIndication, *rtcp.FullIntraRequest:
				b.keyFrame()
			case *rtcp.TransportLayerNack:
				if t.codec != media.Opus && p.MediaSSRC == t.media.ssrc {
					b.thread.Do(func() { v.answerNACK(p) })
				}
			}
		}
	}
}

func (v *viewer) answerNACK(nack *rtcp.TransportLayerNack) {
	if v.slot.Flow == nil {
		return // it has left
	}
	now := timer.Now()
	for _, pair := range nack.Nacks {
		for number := range pair.Range {
			v.resend(now, number)
		}
	}
	v.broadcast.thread.Refresh(&v.slot)
}

// ntpEpoch is the number of seconds from NTP's epoch (1900) to Unix's (1970).
const ntpEpoch = 2208988800

func toNTP(t time.Time) uint64 { return uint64(t.Unix()+ntpEpoch)<<32 | uint64(t.Nanosecond())<<32/1e9 }

func fromNTP(ntp uint64) time.Time {
	return time.Unix(int64(ntp>>32)-ntpEpoch, int64(ntp&0xffffffff*1e9>>32))
}
