package stream

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"evenflow/internal/capture"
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

// RateError is a transport stream that does not fit its rate.
type RateError struct {
	Rate, Needed pacer.Bitrate
	// LateFrames missed both their DTS and their time in the source.
	LateFrames uint64
	// Dropped counts packets from the network that found the queue full.
	Dropped uint64
	// Refused is set if this was found before anything was sent or kept.
	Refused bool
}

func (e *RateError) Error() string {
	if e.Refused {
		return fmt.Sprintf("%v is too low for this file, as frames would reach the decoder late (%d of them): it needs a rate of %v", e.Rate, e.LateFrames, e.Needed)
	}
	harm := fmt.Sprintf("frames reached the decoder late (%d)", e.LateFrames)
	if e.Dropped > 0 {
		harm += fmt.Sprintf(" and packets were dropped (%d)", e.Dropped)
	}
	if e.Needed <= e.Rate {
		return harm + ": the rate is enough, but the input came late or in one lump: send it in real time (ffmpeg -re), or raise the latency"
	}
	return fmt.Sprintf("%s: %v is too low for this stream, which needs a rate of %v", harm, e.Rate, e.Needed)
}

// Damage returns a *RateError if a transport stream was harmed between two snapshots, or else nil.
func Damage(before, now *Stats) error {
	e := &RateError{
		Rate: now.Rate, Needed: (now.RateNeeded + now.RateNeeded/100).RoundUp(),
		LateFrames: now.TS.LateFrames - before.TS.LateFrames, Dropped: now.TS.Overflow - before.TS.Overflow,
	}
	if e.LateFrames+e.Dropped == 0 {
		return nil
	}
	return e
}

// ErrVariable is a stream at [SourceRate] that did not stay constant.
var ErrVariable = errors.New("the source's rate has not stayed constant, so neither has the output's: give a rate in bits a second to have it made constant")

// explainNotTS says what to do about an input that starts with the given bytes.
func explainNotTS(start []byte) error {
	const remedy = "remux it: ffmpeg -i INPUT -c copy -f mpegts - | evenflow relay - OUTPUT --rate RATE"
	for _, format := range []struct {
		name, magic string
		at          int
	}{{"MP4 or QuickTime", "ftyp", 4}, {"MP4", "styp", 4}, {"FLV", "FLV\x01", 0}, {"Matroska or WebM", "\x1a\x45\xdf\xa3", 0}, {"an HLS playlist", "#EXTM3U", 0}} {
		if end := format.at + len(format.magic); len(start) >= end && string(start[format.at:end]) == format.magic {
			return fmt.Errorf("%w but %s: %s", mpegts.ErrNotTS, format.name, remedy)
		}
	}
	if capture.Is(start) || bytes.HasPrefix(start, []byte("\x1f\x8b\x08")) {
		return errors.New("it is a capture in a pipe, or compressed: a capture must be a file, and a transport stream must be plain")
	}
	if len(start) == 0 {
		return errors.New("it is empty: if ffmpeg should be writing it, see its errors, and end its command with `-f mpegts -`")
	}
	return nil
}
