package tstest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/asticode/go-astits"
)

// Stream is what go-astits reads in a stream of 188-byte packets.
type Stream struct {
	Payloads         map[uint16][]byte // each PID's, joined
	Clocks           map[uint16][]PCR
	Frames           []Frame
	ContinuityErrors int
	Breaks           int

	packets []packet // all but the nulls
	length  int      // in packets
}

// packet is what the judge needs of a packet.
type packet struct {
	place                               int
	pid                                 uint16
	payload                             []byte
	starts, scrambled, errored, follows bool // follows is unset after a continuity error
	repeats                             bool
}

// PCR is one clock reference, at a packet's place in the stream.
type PCR struct {
	Place  int
	Value  int64
	Breaks bool
}

// Frame is a PES packet with a time.
type Frame struct {
	PID  uint16
	DTS  int64
	Last int // the place of its last packet
}

// Read parses a stream.
func Read(data []byte) (*Stream, error) {
	s := &Stream{Payloads: map[uint16][]byte{}, Clocks: map[uint16][]PCR{}}
	counters, open := map[uint16]uint8{}, map[uint16]int{}
	demuxer := astits.NewDemuxer(context.Background(), bytes.NewReader(data), astits.DemuxerOptPacketSize(packetSize))
	for place := 0; ; place++ {
		p, err := demuxer.NextPacket()
		if s.length = place; errors.Is(err, astits.ErrNoMorePackets) {
			return s, nil
		} else if err != nil {
			return nil, fmt.Errorf("packet %d: %w", place, err)
		}
		h, field := p.Header, p.AdaptationField
		if h.PID == astits.PIDNull {
			continue
		}
		flagged := field != nil && field.DiscontinuityIndicator
		last, seen := counters[h.PID]
		same := seen && h.ContinuityCounter == last
		repeats := same && h.HasPayload && bytes.HasSuffix(s.Payloads[h.PID], p.Payload)
		follows := !seen || flagged || repeats || same && !h.HasPayload || h.HasPayload && h.ContinuityCounter == (last+1)%16
		if !follows {
			s.ContinuityErrors++
		}
		counters[h.PID] = h.ContinuityCounter
		s.packets = append(s.packets, packet{place, h.PID, p.Payload, h.PayloadUnitStartIndicator, h.TransportScramblingControl != 0, h.TransportErrorIndicator, follows, repeats})
		if field != nil && field.HasPCR {
			s.Clocks[h.PID] = append(s.Clocks[h.PID], PCR{place, field.PCR.Base*300 + field.PCR.Extension, flagged})
			if flagged {
				s.Breaks++
			}
		}
		if !h.HasPayload || repeats {
			continue
		}
		s.Payloads[h.PID] = append(s.Payloads[h.PID], p.Payload...)
		if h.PayloadUnitStartIndicator {
			delete(open, h.PID)
			if dts, ok := decodingTime(p.Payload); ok && h.TransportScramblingControl == 0 {
				open[h.PID] = len(s.Frames)
				s.Frames = append(s.Frames, Frame{PID: h.PID, DTS: dts})
			}
		}
		if i, ok := open[h.PID]; ok {
			s.Frames[i].Last = place
		}
	}
}

func decodingTime(pes []byte) (int64, bool) {
	if len(pes) < 14 || !bytes.HasPrefix(pes, []byte{0, 0, 1}) || pes[7]>>6 < 2 || len(pes) < 14+5*int(pes[7]>>6&1) {
		return 0, false
	}
	t := pes[9+5*(pes[7]>>6&1):]
	return 300 * (int64(t[0]&0x0e)<<29 | int64(t[1])<<22 | int64(t[2]&0xfe)<<14 | int64(t[3])<<7 | int64(t[4])>>1), true
}

func apart(a, b int64) int64 { return ((a-b)%Wrap+Wrap+Wrap/2)%Wrap - Wrap/2 }

// Margins returns each frame's DTS less the time at which its last packet comes,
// by the PCRs of the nearest clock. It leaves out frames that no two PCRs of one
// time base enclose, and so is keyed by place in Frames.
func (s *Stream) Margins() map[int]time.Duration {
	margins := map[int]time.Duration{}
	for i, f := range s.Frames {
		for _, pcrs := range s.Clocks {
			next := sort.Search(len(pcrs), func(j int) bool { return pcrs[j].Place > f.Last })
			if next == 0 || next == len(pcrs) || pcrs[next].Breaks {
				continue
			}
			a, b := pcrs[next-1], pcrs[next]
			step := apart(b.Value, a.Value)
			margin := time.Duration((apart(f.DTS, a.Value) - step*int64(f.Last-a.Place)/int64(b.Place-a.Place)) * 1000 / 27)
			if best, ok := margins[i]; step > 0 && margin.Abs() < 10*time.Second && (!ok || margin.Abs() < best.Abs()) {
				margins[i] = margin
			}
		}
	}
	return margins
}

// Spread returns the least and the median of margins.
func Spread(margins map[int]time.Duration) (least, median time.Duration) {
	sorted := slices.Sorted(maps.Values(margins))
	return sorted[0], sorted[len(sorted)/2]
}

// Accuracy is how well a PID's PCRs fit a constant rate.
type Accuracy struct {
	Error    time.Duration // the worst, from the best straight line through each time base
	Interval time.Duration // the longest
	PPM      float64       // of the last time base, against the rate
}

// AccuracyOf judges PCRs against a rate in bits a second.
func AccuracyOf(pcrs []PCR, rate int64) (a Accuracy) {
	slot := packetSize * 8 * Second / float64(rate)
	for i := 1; i < len(pcrs); i++ {
		a.Interval = max(a.Interval, time.Duration(float64(pcrs[i].Place-pcrs[i-1].Place)*slot*1000/27))
	}
	for len(pcrs) > 0 {
		n := 1 + slices.IndexFunc(pcrs[1:], func(p PCR) bool { return p.Breaks })
		if n == 0 {
			n = len(pcrs)
		}
		xs, ys := make([]float64, n), make([]float64, n)
		var meanX, meanY, xx, xy float64
		for i, p := range pcrs[:n] {
			xs[i] = float64(p.Place-pcrs[0].Place) * slot
			ys[i] = float64(apart(p.Value, pcrs[0].Value)) - xs[i]
			meanX, meanY = meanX+xs[i]/float64(n), meanY+ys[i]/float64(n)
		}
		for i := range n {
			xx, xy = xx+(xs[i]-meanX)*(xs[i]-meanX), xy+(xs[i]-meanX)*(ys[i]-meanY)
		}
		slope := xy / max(xx, 1)
		for i := range n {
			a.Error = max(a.Error, time.Duration(math.Abs(ys[i]-meanY-slope*(xs[i]-meanX))*1000/27))
		}
		a.PPM, pcrs = slope*1e6, pcrs[n:]
	}
	return a
}

// Keeps returns an error unless each PID of s has the source's payload. PIDs of tables are left out, as those may be repeated.
func (s *Stream) Keeps(source *Stream) error {
	tables := source.readTables(func(Check, uint16, int) {}).pids
	for _, pid := range slices.Concat(slices.Sorted(maps.Keys(source.Payloads)), slices.Sorted(maps.Keys(s.Payloads))) {
		if ours, theirs := s.Payloads[pid], source.Payloads[pid]; !tables[pid] && !bytes.Equal(ours, theirs) {
			return fmt.Errorf("the payload of PID %d differs: it has %d bytes, and %d in the source", pid, len(ours), len(theirs))
		}
	}
	return nil
}

// Constant returns what keeps s from being a clean constant-rate copy of source.
func (s *Stream) Constant(source *Stream, rate int64) error {
	var faults []error
	if err := s.Keeps(source); err != nil {
		faults = append(faults, err)
	}
	if s.ContinuityErrors > source.ContinuityErrors {
		faults = append(faults, fmt.Errorf("%d continuity errors, and the source has %d", s.ContinuityErrors, source.ContinuityErrors))
	}
	for pid := range source.Clocks {
		if a := AccuracyOf(s.Clocks[pid], rate); len(s.Clocks[pid]) == 0 || a.Error > 500 || a.Interval > 40*time.Millisecond || math.Abs(a.PPM) > 300 {
			faults = append(faults, fmt.Errorf("the PCRs of PID %d: %+v", pid, a))
		}
	}
	return errors.Join(faults...)
}
