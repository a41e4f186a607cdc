package ingress

import (
	"net/netip"
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/mpegts"
	"evenflow/internal/stats"
	"evenflow/internal/takeover"
	"evenflow/pacer"
	"evenflow/rtp"
)

const (
	// In auto mode, the first sniffCount datagrams after sniffAfter of silence decide what
	// the input is. An encoder may come back with another format.
	sniffCount = 64
	sniffAfter = time.Second
)

// unwrapper turns the datagrams of a transport stream into its bytes. It listens to one
// sender at a time, and takes RTP off and puts it back in order. In auto mode it
// passes other datagrams on as they are, while there is no transport stream.
type unwrapper struct {
	Options
	out     Sink
	emitted datagram.Datagram

	lock takeover.Lock[netip.AddrPort]
	// How that sender carries its transport stream, and in RTP under which payload type.
	carriage    mpegts.Carriage
	payloadType uint8

	sniffer sniffer
	reorder *rtp.Reorder
	now     pacer.Time // for reorder's calls
	lost    uint64     // as far as the shaper has been told

	isTS    bool
	toSniff int        // while it is not
	heard   pacer.Time // any datagram, while it is not
	others  int        // datagrams in a row that were no part of the transport stream

	intruder           netip.AddrPort
	otherSender, notTS uint64
}

func newUnwrapper(o Options, out Sink) *unwrapper {
	u := &unwrapper{Options: o, out: out, isTS: o.Mode == stats.TS, toSniff: sniffCount}
	u.lock.Silence = max(o.Latency, takeover.Usual)
	// What waits must still make its own time, and may be a peak at twice the rate.
	u.reorder = rtp.NewReorder(o.Latency*9/10, 2*o.Rate.Rate().SizeIn(o.Latency), func(payload []byte, arrived pacer.Time) {
		missing := (u.reorder.Lost - u.lost) * uint64(len(payload)/mpegts.PacketSize)
		u.lost = u.reorder.Lost
		u.emit(datagram.Datagram{Data: payload, Arrived: arrived, Missing: uint32(missing)})
	})
	return u
}

func (u *unwrapper) adopt(fresh *unwrapper) {
	u.Options, u.lock.Silence = fresh.Options, fresh.lock.Silence
	u.isTS = u.isTS || fresh.isTS
	u.reorder.Adopt(fresh.reorder)
}

func (u *unwrapper) emit(d datagram.Datagram) {
	u.emitted = d
	u.emitted.Format = datagram.TSBytes
	u.out(u.now, &u.emitted)
}

// Put implements Stage.
func (u *unwrapper) Put(now pacer.Time, d *datagram.Datagram) {
	u.now = now
	if u.isTS && u.tsHasEnded(d) {
		u.Flush(now)
	}
	if u.isTS {
		u.putTS(d)
		return
	}
	if rtp.IsKeepAlive(d.Data) { // it says nothing of what is to come
		u.out(now, d)
		return
	}
	if now.Sub(u.heard) > sniffAfter {
		u.toSniff = sniffCount
	}
	if u.heard = now; u.toSniff > 0 {
		u.toSniff--
		if u.accept(d) {
			return
		}
	}
	u.out(now, d)
}

// tsHasEnded reports whether, in auto mode, the transport stream has played out and something else has come.
// One stray datagram is not enough to take a carrier down.
func (u *unwrapper) tsHasEnded(d *datagram.Datagram) bool {
	return u.Mode == stats.Auto && u.now.Sub(u.lock.Heard()) > sniffAfter+u.Latency &&
		(!u.KeepsCarrier || u.others >= sniffCount) && mpegts.Recognise(d.Data) == mpegts.None
}

func (u *unwrapper) putTS(d *datagram.Datagram) {
	u.others++
	p, isRTP := rtp.Parse(d.Data)
	fromSender, taken := u.lock.HeldBy(d.From), u.lock.FreeIn(u.now) > 0
	switch {
	case fromSender && u.carries(d, p, isRTP):
		// A sender that has turned to something else counts as silent.
		if payload := u.unwrap(d, p); isWholePackets(payload) || u.sniffer.sniff(d.Data) != mpegts.None {
			u.lock.Hear(u.now, d.From)
			u.others = 0
		}
	case taken && !fromSender:
		u.intruder = d.From
		u.otherSender++
	case rtp.IsKeepAlive(d.Data): // it holds nothing to lose
		u.emit(datagram.Datagram{Arrived: d.Arrived})
	case taken || !u.accept(d):
		u.notTS++
	}
}

// carries reports whether a datagram of the present sender's is a part of its transport stream, as far as its header shows.
func (u *unwrapper) carries(d *datagram.Datagram, p rtp.Packet, isRTP bool) bool {
	if u.carriage != mpegts.InRTP {
		return true
	}
	// An empty packet keeps a NAT open, and takes up a sequence number.
	return isRTP && (p.PayloadType == u.payloadType || len(p.Payload) == 0 || mpegts.Recognise(d.Data) == mpegts.InRTP)
}

func isWholePackets(b []byte) bool {
	return len(b) > 0 && len(b)%mpegts.PacketSize == 0 && b[0] == mpegts.SyncByte
}

// accept makes the sender of d the source, and reports true, if it sends a transport stream.
func (u *unwrapper) accept(d *datagram.Datagram) bool {
	carriage := u.sniffer.sniff(d.Data)
	if carriage == mpegts.None {
		return false
	}
	p, _ := rtp.Parse(d.Data)
	u.reorder.Reset()
	u.carriage, u.payloadType = carriage, p.PayloadType
	u.emit(datagram.Datagram{Join: datagram.NewSource})
	u.lock.Hear(u.now, d.From)
	u.isTS, u.others = true, 0
	u.unwrap(d, p)
	return true
}

// unwrap passes on a datagram's share of the transport stream, at once or in its turn, and returns it.
func (u *unwrapper) unwrap(d *datagram.Datagram, p rtp.Packet) []byte {
	if u.carriage == mpegts.InRTP {
		u.reorder.Put(u.now, p)
		return p.Payload
	}
	u.emit(datagram.Datagram{Data: d.Data, Arrived: d.Arrived})
	return d.Data
}

// Due implements Stage.
func (u *unwrapper) Due() pacer.Time { return u.reorder.Due() }

// Expire implements Stage.
func (u *unwrapper) Expire(now pacer.Time) {
	u.now = now
	u.reorder.Expire(now)
}

// Flush implements Stage.
func (u *unwrapper) Flush(now pacer.Time) {
	u.now = now
	u.reorder.Reset()
	u.lock.Release()
	u.isTS, u.toSniff = u.Mode == stats.TS, sniffCount
}

// Report implements Stage.
func (u *unwrapper) Report(s *stats.Stream) {
	s.Queued.Datagrams += uint64(u.reorder.Held())
	s.Dropped[stats.OtherSender] += u.otherSender
	s.Dropped[stats.NotTS] += u.notTS
	s.Dropped[stats.Duplicate] += u.reorder.Duplicates
	s.Dropped[stats.TooLate] += u.reorder.Late
	s.Lost += u.reorder.Lost
	s.Unnumbered += u.reorder.Stuck
	s.InRTP, s.Intruder = u.carriage == mpegts.InRTP, u.intruder
}
