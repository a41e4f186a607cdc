package stream

import (
	"time"

	"evenflow/internal/mpegts"
	"evenflow/pacer"
	"evenflow/rtp"
)

// TSStats is the state of a transport stream, counted in 188-byte packets.
type TSStats = mpegts.Stats

// tsShaper makes a transport stream constant, and wraps it in RTP of our own.
// It takes a file's or a pipe's bytes as they come.
type tsShaper struct {
	cbr      *mpegts.Shaper
	source   *rtp.Source
	unpacked uint64
}

func newTSShaper(s *setup, input mpegts.Input) *tsShaper {
	return &tsShaper{
		source: rtp.NewSource(rtp.PayloadTypeTS),
		cbr: mpegts.NewShaper(mpegts.Config{
			Rate: max(pacer.Bitrate(s.Rate), 0), Packets: s.packets, Headroom: rtp.HeaderSize,
			Input: input, Latency: s.Latency, Buffer: s.capacity, Fill: s.OnIdle == KeepCarrier, Loops: s.Loop,
			Tolerance: s.tolerance(),
		}),
	}
}

func (t *tsShaper) put(now pacer.Time, d datagram) { t.unpack(now, now, d.Data) }

func (t *tsShaper) unpack(now, arrived pacer.Time, data []byte) {
	t.unpacked++
	t.cbr.Put(now, arrived, data)
}

func (t *tsShaper) end(pacer.Time)  { t.cbr.End() }
func (t *tsShaper) due() pacer.Time { return t.cbr.Due() }

func (t *tsShaper) next(at pacer.Time) (packet, bool) {
	data, timestamp := t.cbr.Next(at)
	if data == nil {
		return packet{}, false
	}
	t.source.Stamp(data, timestamp, false)
	return packet{data: data, header: rtp.HeaderSize, constant: t.cbr.Bitrate()}, true
}

func (t *tsShaper) sent(now pacer.Time, wait pacer.Wait) time.Duration {
	t.cbr.Hold(wait)
	return t.cbr.Sent(now)
}

func (t *tsShaper) adopt(fresh shaper) { t.cbr.Adopt(fresh.(*tsShaper).cbr) }
func (t *tsShaper) err() error         { return t.cbr.Err() }

func (t *tsShaper) report(stats *Stats) {
	stats.Mode, stats.TS, stats.Unpacked = TS, t.cbr.Stats(), t.unpacked
	ts := &stats.TS
	stats.Fill = float64(ts.Queued) / float64(ts.Capacity)
	stats.MostQueued = max(stats.MostQueued, pacer.Size(ts.MostQueued)*mpegts.PacketSize)
	stats.Delay, stats.MaxDelay = ts.Delay, max(stats.MaxDelay, ts.MaxDelay)
	stats.Constant = ts.Sending
	stats.WrittenOff += ts.WrittenOff
	stats.RateNeeded = ts.RateNeeded
	if ts.SourceRate > 0 {
		stats.Rate = ts.SourceRate
	}
}
