package shape

import (
	"errors"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/media"
	"evenflow/internal/mpegts"
	"evenflow/internal/stats"
	"evenflow/internal/takeover"
	"evenflow/pacer"
	"evenflow/rtp"
)

const (
	// A frame whose last packet has not come in frameTimeout has lost it.
	frameTimeout = 100 * time.Millisecond
	// An input is not RTP if its first refuseAfter datagrams are not.
	refuseAfter = 16
)

// The reasons why an input cannot be padded.
var (
	ErrPaddingNeedsRTP = errors.New("it is not RTP, and filler is RTP padding: leave out fill, as other datagrams have no way to carry it")
	ErrPaddingOnTS     = errors.New("it is a transport stream, which is filled with nulls and not with RTP padding: leave out fill")
)

// padded sends RTP padding whenever its bucket is empty, on the SSRC of the
// main track or, if that is silent, of the audio.
type padded struct {
	*packets
	padding Padding
	filler  rtp.Filler
	ssrc    takeover.Lock[uint32] // the one that is padded
	track   media.Track           // of that SSRC

	mainSent      pacer.Time
	sendingFiller bool // the datagram from next is filler
	heardRTP      bool
	ended         bool

	fillers, notRTP uint64
	refusal         error
}

func newPadded(o *Options, p *packets) *padded {
	return &padded{packets: p, padding: Padding{Persists: o.KeepsCarrier}, ssrc: takeover.Lock[uint32]{Silence: takeover.Usual}}
}

func (p *padded) put(now pacer.Time, d *datagram.Datagram) {
	header, isRTP := rtp.ParseHeader(d.Data)
	if isRTP && header.PayloadType != rtp.PayloadTypeTS {
		idleUntil := now // inside a frame no filler goes, so the line does fall idle
		if p.filler.BetweenFrames() {
			idleUntil = p.padding.IdleUntil(now, p.bucket.Line())
		}
		p.enqueue(now, idleUntil, d)
		p.padding.Hear(now)
		p.heardRTP = true
		return
	}
	if p.notRTP++; p.notRTP == refuseAfter && !p.heardRTP {
		if p.refusal = ErrPaddingNeedsRTP; isRTP || mpegts.Recognise(d.Data) != mpegts.None {
			p.refusal = ErrPaddingOnTS
		}
	}
}

func (p *padded) due() pacer.Time {
	_, started := p.ssrc.Holder()
	switch {
	case p.bucket.Len() > 0 || !p.padding.Active() || p.ended || !started:
		return p.bucket.Due()
	case p.filler.BetweenFrames():
		return p.bucket.Line().Due()
	}
	return max(p.bucket.Line().Due(), p.ssrc.Heard().Add(frameTimeout))
}

func (p *padded) constant() pacer.Bitrate { return p.bitrate }

func (p *padded) next(at pacer.Time, d *datagram.Datagram) bool {
	p.sendingFiller = p.bucket.Len() == 0
	if p.sendingFiller {
		return p.nextFiller(at, d)
	}
	p.packets.next(at, d)
	if d.Track == media.Main || p.mainSent == 0 {
		p.mainSent = at
	}
	header, _ := rtp.ParseHeader(d.Data)
	eligible := d.Track == media.Main || at.Sub(p.mainSent) > idleAfter
	if p.ssrc.HeldBy(header.SSRC) || eligible && p.ssrc.Admits(at, header.SSRC) {
		p.filler.Pass(d.Data)
		p.ssrc.Hear(at, header.SSRC)
		p.track = d.Track
	}
	return true
}

func (p *padded) nextFiller(at pacer.Time, d *datagram.Datagram) bool {
	if p.padding.Expire(at); !p.padding.Active() {
		return false
	}
	if !p.filler.BetweenFrames() {
		p.bucket.Line().Resume(p.ssrc.Heard().Add(frameTimeout))
	}
	*d = datagram.Datagram{Data: p.filler.Fill(), Arrived: at, Track: p.track}
	return true
}

func (p *padded) sent(now pacer.Time, wait pacer.Wait) time.Duration {
	wait.Credit = MaxBuffer // its rate is reserved, so it makes up all of a wait
	if !p.sendingFiller {
		return p.packets.sent(now, wait)
	}
	p.fillers++
	p.bucket.Line().Hold(wait)
	p.bucket.Line().Send(now, rtp.FillerSize)
	return p.bitrate.Rate().TimeFor(rtp.FillerSize)
}

func (p *padded) report(s *stats.Stream) {
	s.Filler += p.fillers
	s.Dropped[stats.NotRTP] += p.notRTP
}
