package tstd

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"evenflow/internal/mpegts"
	"evenflow/internal/testkit"
	"evenflow/pacer"
)

// encoded returns the path of a transport stream that ffmpeg has made, with one stream on PID 256.
func encoded(t *testing.T, options string) string {
	testkit.Need(t, "ffmpeg", "ffprobe")
	path := filepath.Join(t.TempDir(), "in.ts")
	testkit.Run(t, "ffmpeg", append(strings.Fields("-v error -f lavfi -i "+options), path)...)
	return path
}

// follow puts a file's packets into a stream, and returns it with the decoding time of each frame.
func follow(t *testing.T, kind Kind, path string) (s *Stream, decodes []mpegts.Ticks) {
	s = &Stream{}
	s.Empty()
	s.SetKind(kind)
	for b := range slices.Chunk(testkit.ReadFile(t, path), mpegts.PacketSize) {
		if p := (*mpegts.Packet)(b); p.PID() == 256 {
			stamp, stamped := p.DTS()
			if w := s.Put(p, stamp, stamped); !w.Timed || w.Release > w.Decode {
				t.Fatalf("after %d frames: %+v", len(decodes), w)
			}
			decodes = append(decodes, s.decode)
		}
	}
	return s, slices.Compact(decodes)
}

func TestAudioFramesAreWhereFFprobeFindsThem(t *testing.T) {
	for options, size := range map[string]pacer.Size{
		"-c:a mp2 -b:a 192k": 3584, "-c:a mp2 -ar 44100": 3584, "-c:a mp2 -ar 24000 -b:a 64k": 3584, "-c:a libmp3lame -ar 22050": 3584, "-c:a libmp3lame -b:a 128k": 3584,
		"-c:a aac -b:a 128k": 3584, "-c:a aac -ac 6 -ar 44100": 8976, "-c:a aac -b:a 128k -mpegts_flags latm": 3584,
		"-c:a ac3": 5696, "-c:a ac3 -ar 44100": 5696, "-c:a eac3 -b:a 256k": 5696,
	} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			path := encoded(t, "anoisesrc=r=48000:seed=1 -t 1 -ac 2 "+options)
			var probed struct{ Frames []struct{ PTS mpegts.Ticks } }
			testkit.Must(t, json.Unmarshal([]byte(testkit.Run(t, "ffprobe", strings.Fields("-v quiet -of json -show_entries frame=pts "+path)...)), &probed))
			s, decodes := follow(t, Audio, path)
			if s.Limits().Size != size || len(decodes) != len(probed.Frames) {
				t.Fatalf("%+v, and %d frames of %d", s.Limits(), len(decodes), len(probed.Frames))
			}
			for i, f := range probed.Frames { // ffprobe rounds each frame's duration
				if (decodes[i] - f.PTS*mpegts.TicksPerStamp).Abs() > mpegts.Millisecond/2 {
					t.Fatalf("frame %d is at %d, want %d", i, decodes[i]/mpegts.TicksPerStamp, f.PTS)
				}
			}
		})
	}
}

func TestVideosBufferComesFromItsHeaders(t *testing.T) {
	const x265 = "-c:v libx265 -preset ultrafast -x265-params log-level=0:"
	for _, c := range []struct {
		kind    Kind
		options string
		bits    pacer.Size
	}{
		{MPEG2Video, "-c:v mpeg2video -maxrate 4M -bufsize 1638400", 1_638_400},
		{H264, "-c:v libx264 -level 3.1", 1200 * 14_000},
		{H264, "-c:v libx264 -nal-hrd vbr -maxrate 2M -bufsize 1024k", 1_024_000},
		{HEVC, x265 + "level-idc=31", 1100 * 10_000},
		{HEVC, x265 + "hrd=1:vbv-maxrate=2000:vbv-bufsize=1024", 1_024_000},
		{HEVC, "-aspect 7:3 -colorspace bt709 " + x265 + "hrd=1:vbv-maxrate=2000:vbv-bufsize=512:temporal-layers=1:scaling-list=default:chromaloc=1:display-window=2,2,2,2", 512_000},
	} {
		t.Run(fmt.Sprint(c.kind, c.bits), func(t *testing.T) {
			t.Parallel()
			if s, decodes := follow(t, c.kind, encoded(t, "testsrc2=s=322x242:r=25 -t 1 "+c.options)); s.Limits().Size != c.bits/8 || len(decodes) != 25 {
				t.Errorf("%+v, and %d frames", s.Limits(), len(decodes))
			}
		})
	}
}

func FuzzStream(f *testing.F) {
	const pes = "\x00\x00\x01\xe0\x00\x00\x80\x80\x05\x21\x00\x01\x00\x01"
	f.Add(uint8(Audio), []byte(pes+"\xff\xf1\x4c\x80\x02\x1f\xfc"))
	f.Add(uint8(ATSCAudio), []byte(pes+"\x0b\x77\x00\x10\x04\x80\x00"))
	f.Add(uint8(Subtitles), []byte(pes+"\x20\x00\x0f\x14"))
	f.Add(uint8(MPEG2Video), []byte(pes+"\x00\x00\x01\xb3\x2d\x02\x40\x23\x09\xc4\x23\x80\x00\x00\x01\xb5\x14\x8a\x00\x01\x00\x00\x00\x01\x00"))
	f.Add(uint8(H264), []byte(pes+"\x00\x00\x01\x09\xf0\x00\x00\x01\x67\x42\x00\x1e\xda\x05\x07\xe4\x00\x00\x01\x68"))
	f.Add(uint8(HEVC), []byte(pes+"\x00\x00\x01\x42\x01\x01\x01\x60\x11\x11\x11\x90\x11\x11\x11\x11\x11\x5d\xa0\x0a\x08\x0f\x16\x59\x59\xa4\x93\x2b\x80\x00\x00\x01\x44"))
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		var s Stream
		s.Empty()
		s.SetKind(Kind(kind) % (OtherVideo + 1))
		for i, b := range slices.Collect(slices.Chunk(data, 184)) {
			p := mpegts.PayloadPacket(256, b[0] == 0)
			copy(p.Payload(), b)
			Guess(&p)
			now := mpegts.Ticks(i) * mpegts.Millisecond
			s.Put(&p, now+mpegts.Second, true)
			s.Check(now, now+mpegts.Second)
			if l, pace := s.Limits(), s.Pace(); l.Leak < 0 || l.Size < 0 || pace.Cost < pace.Leak || pace.Leak < 0 {
				t.Fatalf("%+v, %+v", l, pace)
			}
		}
	})
}

func FuzzSequenceHeaders(f *testing.F) {
	f.Add([]byte("\x67\x64\x00\x1f\xac\xd9\x40\x50\x05\xbb\x01\x10\x00\x00\x03\x00\x10\x00\x00\x03\x03\x2e\x40\x00\x7a\x12\x00\x1e\x84\xa4\x8a\x03\xc6\x0c\x65\x80"))
	f.Add([]byte("\x42\x01\x01\x01\x60\x11\x11\x11\x90\x11\x11\x11\x11\x11\x5d\xa0\x0a\x08\x0f\x16\x59\x59\xa4\x93\x2b\x80"))
	f.Fuzz(func(t *testing.T, header []byte) {
		for _, read := range []func([]byte) (allowance, bool){readMPEG2Sequence, readH264SPS, readHEVCSPS} {
			if a, _ := read(header); min(a.Leak, a.compliant.Leak) < 0 || min(a.Size, a.compliant.Size) < 0 {
				t.Fatalf("%+v", a)
			}
		}
	})
}
