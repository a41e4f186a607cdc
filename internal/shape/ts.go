package shape

import (
	"time"

	"evenflow/internal/datagram"
	"evenflow/internal/mpegts"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/stats"
	"evenflow/pacer"
	"evenflow/rtp"
)

// TSOptions are for a transport stream.
type TSOptions struct {
	Source              cbr.Input
	Latency, MaxLatency time.Duration
	// Software lifts the upper limits of the decoder's buffers.
	Software bool
	// PerDatagram is how many packets make a datagram.
	PerDatagram int
	// Monitored checks the input and the output against TR 101 290. It cannot be changed in place.
	Monitored bool
}

// ts makes a transport stream constant. It leaves room for an RTP header before each datagram.
type ts struct {
	cbr      *cbr.Shaper
	unpacked uint64
	monitors *monitors // nil unless it is monitored
}

func newTS(o *Options) *ts {
	t := &ts{cbr: cbr.NewShaper(o.cbrConfig())}
	if o.Monitored {
		t.monitors = &monitors{}
		t.cbr.Observe = t.monitors.putInput
	}
	return t
}

func (t *ts) reconfigure(o *Options) {
	c := o.cbrConfig()
	if c.Rate != t.cbr.Rate {
		t.monitors.changeRate()
	}
	t.cbr.Reconfigure(c)
}

func (t *ts) replace() {
	t.cbr.Replace()
	t.monitors.changeSource()
}

func (o *Options) cbrConfig() cbr.Config {
	c := cbr.Config{
		Rate: o.Rate, Packets: o.PerDatagram, Headroom: rtp.HeaderSize, Input: o.Source, Latency: o.Latency, MaxLatency: o.MaxLatency,
		Buffer: o.Buffer.At(o.Rate.Rate()), Software: o.Software, Fill: o.KeepsCarrier, Tolerance: o.Tolerance,
	}
	if o.KeepsSourceRate {
		c.Rate = 0
	}
	return c
}

func (t *ts) put(now pacer.Time, d *datagram.Datagram) {
	switch d.Join {
	case datagram.NewSource:
		t.cbr.Detach()
		if t.monitors.changeSource(); len(d.Data) == 0 {
			return
		}
	case datagram.Loops:
		t.cbr.Seam()
		t.monitors.changeSource()
	}
	t.monitors.noteDelay(now, t.due())
	t.monitors.arrive(d, t.cbr.Input)
	t.unpacked++
	t.cbr.Skip(int64(d.Missing))
	t.cbr.Put(now, d.Arrived, d.Data)
	t.monitors.hunting(t.cbr.Skipped())
}

func (t *ts) due() pacer.Time         { return t.cbr.Due() }
func (t *ts) constant() pacer.Bitrate { return t.cbr.Bitrate() }

func (t *ts) next(at pacer.Time, d *datagram.Datagram) bool {
	t.monitors.noteDelay(at, t.due())
	data, timestamp := t.cbr.Next(at)
	*d = datagram.Datagram{Data: data, Format: datagram.TSPackets, Timestamp: timestamp}
	if data != nil {
		t.monitors.prepare(d.Payload())
	} else if t.due() == pacer.Never {
		t.monitors.stopOutput()
	}
	return data != nil
}

func (t *ts) sent(now pacer.Time, wait pacer.Wait) time.Duration {
	t.monitors.sent(now)
	t.cbr.Hold(wait)
	return t.cbr.Sent(now)
}

func (t *ts) report(s *stats.Stream, inUse bool) {
	s.TS = t.cbr.Stats()
	t.monitors.report(&s.Monitor)
	s.Unpacked += t.unpacked
	s.WrittenOff += s.TS.WrittenOff
	s.MaxDelay, s.MostQueued = max(s.MaxDelay, s.TS.MaxDelay), max(s.MostQueued, pacer.Size(s.TS.MostQueued)*mpegts.PacketSize)
	if inUse {
		s.Rate, s.RateNeeded, s.Delay = t.cbr.Bitrate(), s.TS.RateNeeded, s.TS.Delay
		s.Level = min(float64(s.TS.Queued)/float64(s.TS.Capacity), 1)
	}
}
