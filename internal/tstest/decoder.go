package tstest

import (
	"bytes"
	"cmp"
	"math"
	"sort"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/ac3"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h265"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/mpeg1audio"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/mpeg4audio"
)

// buffers are a stream's in the standard's decoder, in bits a second, bytes and seconds. What is 0 is not judged.
type buffers struct {
	leak          float64
	size          int
	wait          float64
	transportSize float64
	media         bool
	// frame returns the size and duration of the audio frame that starts b, or 0. If it is nil, each PES packet is a frame.
	frame func(b []byte) (int, float64)
}

type transportBuffer struct {
	size, leak float64
	emptyAt    float64
	begun      bool
}

// add puts in a packet that arrives between two times, and reports whether it fitted.
func (b *transportBuffer) add(from, to float64) bool {
	if !b.begun || b.emptyAt < from {
		b.emptyAt, b.begun = from, true
	}
	if b.leak > 0 {
		b.emptyAt += packetSize * 8 / b.leak
	}
	b.emptyAt = max(b.emptyAt, to)
	return (b.emptyAt-to)*b.leak/8 <= b.size
}

// piece is a packet's part of an elementary stream.
type piece struct {
	place         int
	end           int // in the stream's data
	headers       int // the PES header bytes up to there
	came, crossed float64
}

type accessUnit struct {
	start, end int
	decode     float64
}

// run is a part of an elementary stream with no packet missing, from the start of a PES packet.
type run struct {
	data   []byte
	pieces []piece
	stamps []accessUnit // of its PES packets
}

func (j *judge) judgeStream(l *listedStream) {
	clock := j.timelines[l.pcrPID]
	if clock == nil {
		return
	}
	var packets []*packet
	var data []byte
	for i := range j.packets {
		if p := &j.packets[i]; p.pid == l.PID && p.place >= l.from && p.place < l.to {
			if packets = append(packets, p); !p.scrambled && len(data) < 1<<20 {
				data = append(data, p.payload...)
			}
		}
	}
	if l.has(0x59) { // subtitles are so few that the listing may hold no header of theirs
		data = j.Payloads[l.PID]
	}
	b := buffersOf(&l.Listing, data)
	transport := transportBuffer{size: cmp.Or(b.transportSize, 512), leak: b.leak}
	var r run
	var places, stampPlaces []int
	headers, scrambled := 0, false
	for _, p := range packets {
		came := clock.at(p.place)
		if !transport.add(came, clock.at(p.place+1)) {
			j.fault(TransportOverflow, l.PID, p.place)
		}
		if len(p.payload) == 0 || p.repeats {
			continue
		}
		payload, unreadable := p.payload, p.scrambled || p.errored
		if places, scrambled = append(places, p.place), scrambled || p.scrambled; !p.follows || unreadable {
			j.judgeRun(l.PID, &r, &b, false)
		}
		if p.starts && !unreadable && len(payload) > 8 && len(payload) >= 9+int(payload[8]) {
			if stamp, ok := decodingTime(payload); ok {
				r.stamps, stampPlaces = append(r.stamps, accessUnit{start: len(r.data), decode: clock.timeOf(stamp, p.place)}), append(stampPlaces, p.place)
			}
			headers, payload = headers+9+int(payload[8]), payload[9+int(payload[8]):]
		}
		if len(r.stamps) > 0 {
			r.data = append(r.data, payload...)
			r.pieces = append(r.pieces, piece{p.place, len(r.data), headers, came, transport.emptyAt})
		}
	}
	j.judgeRun(l.PID, &r, &b, true)
	if b.media {
		j.judgeGaps(PIDError, l.PID, places, l.from, l.to, 5)
	}
	if b.media && !scrambled && len(stampPlaces) > 0 {
		j.judgeGaps(PTSError, l.PID, stampPlaces, stampPlaces[0], stampPlaces[len(stampPlaces)-1], 0.7)
	}
}

// units splits a run into access units.
func (r *run) units(b *buffers) (units []accessUnit) {
	if b.frame == nil {
		for i, u := range r.stamps {
			if u.end = len(r.data); i+1 < len(r.stamps) {
				u.end = r.stamps[i+1].start
			}
			units = append(units, u)
		}
		return units
	}
	stamps, next := r.stamps, math.NaN()
	for at := 0; at < len(r.data); {
		size, duration := b.frame(r.data[at:])
		if size == 0 {
			at, next = at+1, math.NaN()
			continue
		}
		for ; len(stamps) > 0 && stamps[0].start <= at; stamps = stamps[1:] {
			next = stamps[0].decode
		}
		if !math.IsNaN(next) {
			units = append(units, accessUnit{at, min(at+size, len(r.data)), next})
		}
		at, next = at+size, next+duration
	}
	return units
}

// judgeRun plays a run into the main buffer, and empties it. Unless it is whole, its last frame is not judged.
func (j *judge) judgeRun(pid uint16, r *run, b *buffers, whole bool) {
	defer func() { *r = run{} }()
	units := r.units(b)
	if !whole && len(units) > 0 {
		units = units[:len(units)-1]
	}
	if len(units) == 0 || b.wait == 0 {
		return
	}
	holding := func(offset int) piece {
		return r.pieces[min(sort.Search(len(r.pieces), func(i int) bool { return r.pieces[i].end > offset }), len(r.pieces)-1)]
	}
	for _, u := range units {
		first, last := holding(u.start), holding(u.end-1)
		if least, known := j.Verdict.Margins[pid]; !known || seconds(u.decode-last.came) < least {
			j.Verdict.Margins[pid] = seconds(u.decode - last.came)
		}
		if last.crossed > u.decode {
			j.fault(LateFrame, pid, last.place)
		}
		if u.decode-first.came > b.wait {
			j.fault(LongWait, pid, first.place)
		}
	}
	gone := 0 // units
	for _, p := range r.pieces {
		for gone < len(units) && units[gone].decode <= p.crossed {
			gone++
		}
		if gone == len(units) || b.size == 0 || p.end > units[len(units)-1].end {
			return
		}
		oldest := units[gone].start
		level := p.end - oldest + p.headers - holding(oldest).headers
		if j.Fullest[pid] = max(j.Fullest[pid], float64(level)/float64(b.size)); level > b.size {
			j.fault(BufferOverflow, pid, p.place)
		}
	}
}

// buffersOf takes the start of a stream's payload.
func buffersOf(l *Listing, data []byte) buffers {
	audio := func(size int, frame func([]byte) (int, float64)) buffers {
		return buffers{leak: 2e6, size: size, wait: 1, media: true, frame: frame}
	}
	switch {
	case l.Type == 0x01, l.Type == MPEG2Video:
		return mpeg2Buffers(data)
	case l.Type == H264, l.Type == 0x24:
		return nalBuffers(l.Type == H264, data)
	case l.Type == MPEGAudio, l.Type == 0x04:
		return audio(3584, mpegAudioFrame)
	case l.Type == 0x0f, l.Type == 0x11:
		b, channels := audio(3584, nil), 0
		b.frame = aacFrames(l.Type == 0x11, &channels)
		for at := 0; at < len(data) && channels == 0; at++ {
			b.frame(data[at:])
		}
		if channels > 2 {
			b.leak, b.size = 5_529_600, 8976
		}
		return b
	case l.Type == 0x81:
		return audio(2592, ac3Frame)
	case l.Type == 0x87, l.has(0x6a), l.has(0x7a):
		return audio(5696, ac3Frame)
	case l.has(0x56):
		return buffers{leak: 6.75e6, size: 1504, wait: 0.04, transportSize: 480}
	case l.has(0x59) && bytes.Contains(data, []byte{0x20, 0, 0x0f, 0x14}):
		return buffers{leak: 400e3, size: 100_000, wait: math.Inf(1), transportSize: 1024}
	case l.has(0x59):
		return buffers{leak: 192e3, size: 24_000, wait: math.Inf(1)}
	}
	return buffers{}
}

func mpeg2Buffers(data []byte) buffers {
	b := buffers{wait: 1, media: true}
	_, header, _ := bytes.Cut(data, []byte{0, 0, 1, 0xb3})
	if _, extension, _ := bytes.Cut(header, []byte{0, 0, 1, 0xb5}); len(extension) > 5 {
		b.size = 2048 * (int(extension[4])<<10 | int(header[6]&0x1f)<<5 | int(header[7]>>3))
		b.leak = 1.2e6 * map[byte]float64{10: 4, 8: 15, 6: 60, 4: 80}[extension[1]>>4]
	}
	return b
}

// nalBuffers knows the levels up to those of HD, at their lowest profile's limits. It does not read HEVC's HRD.
func nalBuffers(isH264 bool, data []byte) buffers {
	b := buffers{wait: 10, media: true}
	for nal := range bytes.SplitSeq(data, []byte{0, 0, 1}) {
		var avc h264.SPS
		var hevc h265.SPS
		switch {
		case len(nal) == 0:
		case isH264 && nal[0]&0x1f == 7 && avc.Unmarshal(nal) == nil:
			l := map[uint8][2]float64{11: {192, 500}, 12: {384, 1000}, 13: {768, 2000}, 20: {2000, 2000}, 21: {4000, 4000}, 22: {4000, 4000},
				30: {10_000, 10_000}, 31: {14_000, 14_000}, 32: {20_000, 20_000}, 40: {20_000, 25_000}, 41: {50_000, 62_500}, 42: {50_000, 62_500}}[avc.LevelIdc]
			b.leak, b.size = 1200*l[0], int(150*l[1])
			if avc.VUI != nil && avc.VUI.NalHRD != nil {
				h := avc.VUI.NalHRD
				b.leak, b.size = 1.2*float64(int(h.BitRateValueMinus1[0]+1)<<(6+h.BitRateScale)), int(h.CpbSizeValueMinus1[0]+1)<<(1+h.CpbSizeScale)
			}
			return b
		case !isH264 && nal[0]>>1 == 33 && hevc.Unmarshal(nal) == nil:
			limit := 1100 * map[uint8]float64{60: 1500, 63: 3000, 90: 6000, 93: 10_000, 120: 12_000, 123: 20_000}[hevc.ProfileTierLevel.GeneralLevelIdc]
			b.leak, b.size = limit, int(limit/8)
			return b
		}
	}
	return b
}

func mpegAudioFrame(b []byte) (int, float64) {
	var h mpeg1audio.FrameHeader
	if b[0] != 0xff || h.Unmarshal(b) != nil {
		return 0, 0
	}
	size := h.SampleCount() / 8 * h.Bitrate / h.SampleRate
	if h.Padding {
		size++
	}
	return size, float64(h.SampleCount()) / float64(h.SampleRate)
}

func ac3Frame(b []byte) (int, float64) {
	var h ac3.SyncInfo
	switch {
	case len(b) < 6 || b[0] != 0x0b || b[1] != 0x77:
	case b[5]>>3 == 16 && b[4]>>6 == 0: // E-AC-3 at 48 kHz
		return 2 + 2*(int(b[2]&7)<<8|int(b[3])), 256 * [4]float64{1, 2, 3, 6}[b[4]>>4&3] / 48000
	case h.Unmarshal(b) == nil:
		return h.FrameSize(), 1536 / float64(h.SampleRate())
	}
	return 0, 0
}

// aacFrames returns a reader of ADTS or LATM frames, which sets channels.
func aacFrames(latm bool, channels *int) func([]byte) (int, float64) {
	rate := 0
	return func(b []byte) (size int, duration float64) {
		switch {
		case len(b) < 16:
		case latm && b[0] == 0x56 && b[1]>>5 == 7:
			var config mpeg4audio.AudioSpecificConfig
			if size = 3 + int(b[1]&0x1f)<<8 + int(b[2]); b[3]>>7 == 0 && config.Unmarshal(b[5:]) == nil {
				rate, *channels = config.SampleRate, int(b[6]>>3&15)
			}
		case !latm && b[0] == 0xff && b[1]&0xf6 == 0xf0:
			var frames mpeg4audio.ADTSPackets
			if size = int(b[3]&3)<<11 | int(b[4])<<3 | int(b[5]>>5); size <= len(b) && frames.Unmarshal(b[:size]) == nil {
				rate, *channels = frames[0].SampleRate, int(b[2]&1<<2|b[3]>>6)
			}
		}
		if rate == 0 {
			return 0, 0
		}
		return size, 1024 / float64(rate)
	}
}
