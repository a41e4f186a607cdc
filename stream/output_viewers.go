package stream

import (
	"sync"

	"evenflow/internal/media"
	"evenflow/internal/webrtc"
	"evenflow/pacer"
	"evenflow/rtp"
)

// viewersOutput is a whep:// output. Each viewer has a bucket, so RTP goes to
// them as it arrives. A transport stream goes as it leaves, on its own clock.
type viewersOutput struct {
	*spool
	sink *viewersSink
}

func openViewersOutput(hub *webrtc.Hub, s *setup, e endpoint, keyFrame func()) (*viewersOutput, error) {
	broadcast, err := hub.Broadcast(e.web, s.server(), s.viewToken, s.viewerPacing(), keyFrame)
	if err != nil {
		return nil, err
	}
	sink := &viewersSink{Broadcast: broadcast}
	return &viewersOutput{startSpool(sink, e.text, s.bitrate), sink}, nil
}

func viewersAmong(outputs []output) (viewers []*viewersOutput) {
	for _, o := range outputs {
		if v, ok := o.(*viewersOutput); ok {
			viewers = append(viewers, v)
		}
	}
	return viewers
}

func (v *viewersOutput) configure(s *setup) { v.sink.SetPacing(s.viewerPacing()) }

func (v *viewersOutput) tap(now pacer.Time, d datagram) {
	if _, isRTP := rtp.ParseHeader(d.Data); d.From.IsValid() && (isRTP || rtp.IsRTCP(d.Data)) {
		v.spool.write(now, packet{data: d.Data, track: d.track})
	}
}

func (v *viewersOutput) write(now pacer.Time, p packet) {
	if p.header > 0 {
		v.spool.write(now, p)
	}
}

func (v *viewersOutput) report(now pacer.Time) OutputStats {
	stats := v.spool.report(now)
	stats.WebRTC, stats.HasViewers = v.sink.Stats(), true
	return stats
}

// viewersSink is a broadcast at the end of a spool.
type viewersSink struct {
	*webrtc.Broadcast
	mu sync.Mutex // describe comes from a publisher's goroutine
}

func (v *viewersSink) describe(formats []media.Format) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.Describe(formats)
}

func (v *viewersSink) write(_ pacer.Time, p packet) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if p.header > 0 {
		v.TS(p.payload())
	} else {
		v.RTP(p.track, p.data)
	}
}

func (v *viewersSink) flush()         {}
func (v *viewersSink) failure() error { return nil }

func (v *viewersSink) close(keep bool) error {
	v.Close(keep)
	return nil
}
