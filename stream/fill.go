package stream

import (
	"errors"
	"time"

	"evenflow/internal/media"
	"evenflow/internal/mpegts"
	"evenflow/pacer"
	"evenflow/rtp"
)

const (
	// idleAfter is how long without input counts as the input having stopped.
	idleAfter = time.Second
	// A frame whose last packet has not come in frameTimeout has lost it.
	frameTimeout = 100 * time.Millisecond
	// An input is not RTP if its first refuseAfter datagrams are not.
	refuseAfter = 16
)

var (
	errFillNeedsRTP = errors.New("it is not RTP, and filler is RTP padding: leave out fill, as other datagrams have no way to carry it")
	errFillOnTS     = errors.New("it is a transport stream, which is filled with nulls and not with RTP padding: leave out fill")
)

// fillShaper is a packetShaper that sends RTP padding whenever the bucket is
// empty, on the SSRC of the main track or, if that is silent, of the audio.
type fillShaper struct {
	*packetShaper
	filler   rtp.Filler
	persists bool // it goes on filling without input

	filling  bool // the datagram from next is filler
	active   bool
	ended    bool
	heard    pacer.Time
	track    track // of the filled SSRC
	mainSent pacer.Time
	followed pacer.Time // when the filled SSRC last sent

	fillers, notRTP uint64
	refusal         error
}

func newFillShaper(s *setup) *fillShaper {
	return &fillShaper{packetShaper: newPacketShaper(s), persists: s.OnIdle == KeepCarrier}
}

func (f *fillShaper) put(now pacer.Time, d datagram) {
	switch p, ok := rtp.ParseHeader(d.Data); {
	case ok && p.PayloadType != rtp.PayloadTypeTS:
		// While filler keeps the line busy, an empty bucket is not idle time.
		line := *f.bucket.Line()
		if f.packetShaper.put(now, d); f.active && f.filler.BetweenFrames() {
			*f.bucket.Line() = line
		}
		f.heard, f.active = now, true
	case f.notRTP+1 == refuseAfter && f.heard == 0:
		if f.refusal = errFillNeedsRTP; ok || mpegts.Recognise(d.Data) != mpegts.None {
			f.refusal = errFillOnTS
		}
		fallthrough
	default:
		f.notRTP++
	}
}

func (f *fillShaper) end(pacer.Time) { f.ended = true }
func (f *fillShaper) err() error     { return f.refusal }

func (f *fillShaper) due() pacer.Time {
	_, started := f.filler.SSRC()
	switch {
	case f.bucket.Len() > 0 || !f.active || f.ended || !started:
		return f.bucket.Due()
	case f.filler.BetweenFrames():
		return f.bucket.Line().Due()
	}
	return max(f.bucket.Line().Due(), f.followed.Add(frameTimeout))
}

func (f *fillShaper) next(at pacer.Time) (packet, bool) {
	if f.filling = f.bucket.Len() == 0; f.filling {
		if f.active = f.persists || at.Sub(f.heard) < idleAfter; !f.active {
			return packet{}, false
		}
		if !f.filler.BetweenFrames() {
			f.bucket.Line().Resume(f.followed.Add(frameTimeout))
		}
		return packet{data: f.filler.Fill(), constant: f.bitrate, track: f.track}, true
	}
	p, ok := f.packetShaper.next(at)
	header, _ := rtp.ParseHeader(p.data)
	// Another SSRC takes over only once the first has stopped.
	if p.track == media.Main || f.mainSent == 0 {
		f.mainSent = at
	}
	eligible := p.track == media.Main || at.Sub(f.mainSent) > idleAfter
	if ssrc, started := f.filler.SSRC(); started && header.SSRC == ssrc || eligible && (!started || at.Sub(f.followed) > idleAfter/4) {
		f.filler.Pass(p.data)
		f.followed, f.track = at, p.track
	}
	p.constant = f.bitrate
	return p, ok
}

func (f *fillShaper) sent(now pacer.Time, wait pacer.Wait) time.Duration {
	wait.Credit = MaxBuffer // its rate is reserved, so it makes up all of a wait
	if !f.filling {
		return f.packetShaper.sent(now, wait)
	}
	f.fillers++
	f.bucket.Line().Hold(wait)
	f.bucket.Line().Send(now, rtp.FillerSize)
	return f.bitrate.Rate().TimeFor(rtp.FillerSize)
}

func (f *fillShaper) adopt(fresh shaper) {
	other := fresh.(*fillShaper)
	f.packetShaper.adopt(other.packetShaper)
	f.persists = other.persists
}

func (f *fillShaper) report(stats *Stats) {
	f.packetShaper.report(stats)
	stats.Filler, stats.Dropped[NotRTP] = f.fillers, f.notRTP
	stats.Constant = f.active
}
