package webrtc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/opus"
	demux "github.com/bluenviron/mediacommon/v2/pkg/formats/mpegts"
	"github.com/bluenviron/mediacommon/v2/pkg/formats/mpegts/codecs"

	"evenflow/internal/media"
	"evenflow/internal/mpegts"
)

// rereadTablesAfter is how long data may come with no frame in it before the PAT and PMT are read
// again: the encoder may have restarted with other PIDs.
const rereadTablesAfter = 2 * time.Second

var errNoFrames = errors.New("no frames")

// tsSource demultiplexes a transport stream, on a goroutine of its own as the demultiplexer pulls its input.
type tsSource struct {
	to      *Broadcast
	in      *io.PipeReader
	out     *io.PipeWriter
	content []byte
	done    chan struct{}

	ended      bool
	waiting    time.Time // since when data has come without a frame
	anchor     int64     // a PTS, and the time that it stands for
	anchoredAt time.Time
}

// TS takes whole transport stream packets. The caller may reuse the slice afterwards.
func (b *Broadcast) TS(packets []byte) {
	if b.ts == nil {
		b.ts = &tsSource{to: b, done: make(chan struct{})}
		b.ts.in, b.ts.out = io.Pipe()
		go b.ts.run()
	}
	s := b.ts
	s.content = s.content[:0]
	for p := range slices.Chunk(packets, mpegts.PacketSize) {
		if packet := (*mpegts.Packet)(p); packet.PID() != mpegts.NullPID && packet.HasPayload() {
			s.content = append(s.content, p...)
		}
	}
	if len(s.content) > 0 {
		_, _ = s.out.Write(s.content) // fails only after close
	}
}

func (s *tsSource) close() {
	_ = s.out.Close()
	<-s.done
}

// Read feeds the demultiplexer. After too long without a frame it returns errNoFrames, so that run
// starts a new one. It consumes no data in that case, so the new one starts on a packet boundary.
func (s *tsSource) Read(b []byte) (int, error) {
	if !s.waiting.IsZero() && time.Since(s.waiting) > rereadTablesAfter {
		return 0, errNoFrames
	}
	n, err := s.in.Read(b)
	if s.waiting.IsZero() {
		s.waiting = time.Now()
	}
	s.ended = errors.Is(err, io.EOF) // the demultiplexer may read again after that
	return n, err
}

func (s *tsSource) run() {
	defer close(s.done)
	for !s.ended {
		s.waiting = time.Time{}
		reader := &demux.Reader{R: s}
		if reader.Initialize() != nil {
			continue
		}
		s.selectTracks(reader)
		for !s.ended && reader.Read() == nil {
			continue
		}
	}
}

// selectTracks subscribes to the first H.264 and the first Opus track, and sets a fault if the video
// or the audio has only codecs that browsers cannot play.
func (s *tsSource) selectTracks(reader *demux.Reader) {
	var found [kinds]media.Codec
	var faults [kinds]string
	for _, track := range reader.Tracks() {
		switch codec := track.Codec.(type) {
		case *codecs.H264:
			if found[video] == "" {
				found[video] = media.H264
				reader.OnDataH264(track, s.onVideo())
			}
		case *codecs.Opus:
			if found[audio] == "" {
				found[audio] = media.Opus
				reader.OnDataOpus(track, s.onAudio)
			}
		case *codecs.Unsupported, *codecs.KLV, *codecs.DVBSubtitle:
		case *codecs.MPEG4Audio, *codecs.MPEG4AudioLATM:
			faults[audio] = unplayable(audio, "AAC")
		default:
			kind := kindIndex(codec.IsVideo())
			faults[kind] = unplayable(kind, strings.TrimPrefix(fmt.Sprintf("%T", codec), "*codecs."))
		}
	}
	for kind, fault := range faults {
		if found[kind] != "" {
			fault = ""
		}
		s.to.setFault(kind, fault)
	}
	s.to.setCodecs(found)
}

func (s *tsSource) onVideo() demux.ReaderOnDataH264Func {
	packer, bFrames := newH264Packer(""), bFrameDetector{}
	return func(pts, _ int64, units [][]byte) error {
		payloads, key := packer.pack(units)
		bFrames.note(s.to, uint32(pts), key)
		if len(payloads) > 0 {
			s.to.publish(video, &frame{payloads, uint32(pts), s.noteFrame(pts), key}, false)
		}
		return nil
	}
}

func (s *tsSource) onAudio(pts int64, packets [][]byte) error {
	timestamp, captured := pts*48000/90000, s.noteFrame(pts)
	for _, packet := range packets {
		s.to.publish(audio, &frame{[][]byte{bytes.Clone(packet)}, uint32(timestamp), captured, true}, false)
		samples := opus.PacketDuration2(packet)
		timestamp, captured = timestamp+samples, captured.Add(time.Duration(samples)*time.Second/48000)
	}
	return nil
}

// noteFrame records that a frame has come, and returns the time of its PTS on a clock that audio and
// video share. A PTS that is too far from the present resets that clock.
func (s *tsSource) noteFrame(pts int64) time.Time {
	s.waiting = time.Time{}
	at := s.anchoredAt.Add(time.Duration(pts-s.anchor) * 100_000 / 9)
	if time.Since(at).Abs() > longestSkew {
		at = time.Now()
		s.anchor, s.anchoredAt = pts, at
	}
	return at
}
