package stream

import (
	"time"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

const (
	// The first sniffCount datagrams after sniffAfter of silence decide the mode.
	sniffCount = 64
	sniffAfter = time.Second
)

// autoShaper is the transport stream shaper while the input is one, and the
// packet shaper otherwise. It looks again whenever the input has been silent, as
// an encoder may come back with another format.
type autoShaper struct {
	sending shaper // whose datagram next returned
	packets *packetShaper
	ts      *networkTS
	found   Mode

	toSniff int
	heard   pacer.Time
	others  int // datagrams in a row that the transport stream shaper refused
}

func newAutoShaper(s *setup) *autoShaper {
	return &autoShaper{packets: newPacketShaper(s), ts: newNetworkTS(s), found: Auto, toSniff: sniffCount}
}

func (a *autoShaper) put(now pacer.Time, d datagram) {
	if a.found == TS {
		a.putTS(now, d)
		return
	}
	if now.Sub(a.heard) > sniffAfter {
		a.toSniff = sniffCount
	}
	a.heard = now
	if a.toSniff > 0 {
		a.toSniff--
		sniffer := a.ts.sniffer // so that it comes to the same answer
		if a.ts.sniffer.sniff(d.Data) != mpegts.None {
			a.ts.sniffer, a.found = sniffer, TS
			a.ts.put(now, d)
			return
		}
	}
	a.found = Packets
	a.packets.put(now, d)
}

// putTS goes back to packets once the transport stream has stopped and something else keeps coming.
func (a *autoShaper) putTS(now pacer.Time, d datagram) {
	if now.Sub(a.ts.heard) > sniffAfter && (a.ts.due() == pacer.Never || a.others >= sniffCount) && mpegts.Recognise(d.Data) == mpegts.None {
		a.ts.cbr.Stop()
		a.found, a.others, a.toSniff = Packets, 0, sniffCount
		a.put(now, d)
		return
	}
	a.ts.put(now, d)
	if a.others++; a.ts.heard == now {
		a.others = 0
	}
}

// The packet shaper may still hold what came before the transport stream was recognised.

func (a *autoShaper) due() pacer.Time {
	if a.found != TS {
		return a.packets.due()
	}
	return min(a.packets.due(), a.ts.due())
}

func (a *autoShaper) next(at pacer.Time) (packet, bool) {
	if a.sending = a.ts; a.found != TS || a.packets.due() <= at {
		a.sending = a.packets
	}
	return a.sending.next(at)
}

func (a *autoShaper) sent(now pacer.Time, wait pacer.Wait) time.Duration {
	return a.sending.sent(now, wait)
}

func (a *autoShaper) adopt(fresh shaper) {
	other := fresh.(*autoShaper)
	a.packets.adopt(other.packets)
	a.ts.adopt(other.ts)
}

func (a *autoShaper) err() error { return nil }

func (a *autoShaper) end(now pacer.Time) { a.ts.end(now) }

func (a *autoShaper) report(stats *Stats) {
	if a.found == TS {
		a.packets.report(stats)
		a.ts.report(stats)
	} else {
		a.ts.report(stats)
		a.packets.report(stats)
	}
	stats.Mode = a.found
}
