package stream

import (
	"net/netip"
	"sync"
	"time"

	"evenflow/internal/media"
	"evenflow/internal/socket"
	"evenflow/internal/timer"
	"evenflow/internal/webrtc"
)

// rtpKeyFrames is how often a publisher is asked for a key frame on behalf of RTP receivers, who cannot ask.
const rtpKeyFrames = 2 * time.Second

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
	return chunk{datagram: datagram{socket.Datagram{Data: data, From: publisher}, next.Track}, timed: true}, err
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
	if err := s.play(&publisherSource{Ingest: ingest, periodic: !setup.onlyViewers()}, newShaper(setup, timer.Now()), nil, ingest.Close); err != nil {
		ingest.Close()
		return err
	}
	w := s.driver.(*wiring)
	for t := range track(media.Tracks) {
		s.flow.rtcp = append(s.flow.rtcp, newRTCPRelay(w, t, nil))
	}
	return nil
}
