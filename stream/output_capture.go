package stream

import (
	"net/netip"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/timer"
	"evenflow/pacer"
)

// recording is how a .pcap output shows its datagrams. A replayed flow keeps its
// addresses and its date, so that before and after can be compared.
type recording struct {
	from, to netip.AddrPort
	start    pacer.Time // since 1970, of the driver's time zero
	inRTP    bool       // a transport stream is recorded in RTP if it came in RTP
	writer   *capture.Writer
}

// on returns a recording of its own for one output.
func (r recording) on(virtual bool) *recording {
	if !r.from.IsValid() {
		r.from, r.to = netip.MustParseAddrPort("127.0.0.1:5000"), netip.MustParseAddrPort("127.0.0.1:7000")
	}
	if !virtual {
		r.start = pacer.Time(time.Now().UnixNano()) - timer.Now()
	}
	return &r
}

func (r *recording) write(now pacer.Time, p packet) error {
	data := p.payload()
	if r.inRTP {
		data = p.data
	}
	return r.writer.Write(&capture.Datagram{At: r.start + now, From: r.from, To: r.to, Data: data})
}
