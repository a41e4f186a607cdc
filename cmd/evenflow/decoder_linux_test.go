package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"evenflow/internal/analysis"
	"evenflow/internal/mpegts/cbr"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

const (
	// testClip is 4 Mb/s of H.264 and AAC, with peaks of 15.
	testClip = "-f lavfi -i testsrc2=s=1280x720:r=25,noise=alls=12:allf=t:enable='between(mod(t,4),2,2.6)' -f lavfi -i sine=r=48000 -t 8 " +
		"-c:v libx264 -preset veryfast -crf 22 -maxrate 6M -bufsize 4M -g 25 -bf 2 -c:a aac -b:a 128k"
	noisySound = "-f lavfi -i anoisesrc=r=48000:seed=1"

	firstPID = 256 // of ffmpeg's streams
)

func encode(t *testing.T, options string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "in.ts")
	ffmpeg(t, "%s %s", options, path).start().exits(0)
	return path
}

// converted returns a file as it is at a constant rate, and fails if evenflow warns.
func converted(t *testing.T, in string, rate pacer.Bitrate) []byte {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out.ts")
	if said := evenflow(t, "relay", in, out, "--rate", rate.String()).exits(0).stderr(); strings.Contains(said, "WARN") {
		t.Error(said)
	}
	return testkit.ReadFile(t, out)
}

// accepted checks that a hardware decoder accepts data, and that it is a constant copy of source.
func accepted(t *testing.T, data []byte, source *tstest.Stream, rate pacer.Bitrate) *tstest.Verdict {
	t.Helper()
	out := readTS(t, data)
	testkit.Must(t, out.Constant(source, int64(rate)))
	v := out.Judge(int64(rate))
	testkit.Must(t, v.Err())
	// The product's own monitor must agree.
	result, err := analysis.Read(t.Context(), "", bytes.NewReader(data), analysis.Options{})
	if testkit.Must(t, err); len(result.Flows[0].TS.Errors) > 0 {
		t.Errorf("analyze finds %+v", result.Flows[0].TS.Errors)
	}
	return v
}

func TestHardwareDecoderAcceptsFFmpegsStreams(t *testing.T) {
	const k = pacer.Kbps
	const picture = burstyVideo + " " + noisySound + " -t 5 -map 0 -map 1 -g 25 -ac 2"
	for name, c := range map[string]struct {
		options string
		rates   []pacer.Bitrate
	}{
		"test clip":            {testClip, []pacer.Bitrate{4600 * k, 8000 * k, 38_000 * k}},
		"MPEG-2, MP2 and AC-3": {picture + " -map 1 -c:v mpeg2video -level 8 -profile:v 4 -bf 2 -b:v 2M -maxrate 3M -bufsize 1M -muxdelay 0.3 -c:a:0 mp2 -b:a:0 192k -c:a:1 ac3 -b:a:1 384k", []pacer.Bitrate{4500 * k, 20_000 * k}},
		"HEVC and E-AC-3":      {picture + " -c:v libx265 -preset ultrafast -x265-params log-level=0:level-idc=31:vbv-maxrate=2000:vbv-bufsize=1500 -c:a eac3 -b:a 256k", []pacer.Bitrate{3000 * k, 20_000 * k}},
		"HEVC with HRD, LATM":  {picture + " -c:v libx265 -preset ultrafast -x265-params log-level=0:hrd=1:vbv-maxrate=2000:vbv-bufsize=2000 -c:a aac -mpegts_flags latm", []pacer.Bitrate{3000 * k, 20_000 * k}},
		"H.264 with HRD, 5.1":  {picture + " -c:v libx264 -preset veryfast -nal-hrd vbr -maxrate 2M -bufsize 2M -c:a aac -ac 6 -b:a 384k", []pacer.Bitrate{3500 * k, 20_000 * k}},
		"radio":                {noisySound + " -t 10 -ac 2 -c:a mp2 -b:a 192k", []pacer.Bitrate{320 * k, 5000 * k}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := encode(t, c.options)
			data := testkit.ReadFile(t, in)
			source := readTS(t, data)
			had := source.Judge(0)
			if had.Count(tstest.BufferOverflow) == 0 {
				t.Error("the source is no test: it overflows no buffer")
			}
			for _, rate := range c.rates {
				t.Run(fmt.Sprint(rate, " file"), func(t *testing.T) {
					v := accepted(t, converted(t, in, rate), source, rate)
					if got, want := v.Margins[firstPID], had.Margins[firstPID]; name == "test clip" && got < want-5*time.Millisecond {
						t.Errorf("the video's least margin is %v, and %v in the source", got, want)
					}
				})
				t.Run(fmt.Sprint(rate, " live"), func(t *testing.T) {
					accepted(t, playLive(data, source.Clocks[firstPID], rate), source, rate)
				})
			}
			t.Run("piped", func(t *testing.T) {
				accepted(t, []byte(shell(t, "cat %s | evenflow relay - - --rate %v", in, c.rates[0]).exits(0).stdout()), source, c.rates[0])
			})
		})
	}
}

func TestCheckerFindsTheOverflowsOfFFmpegsOwnConstantRate(t *testing.T) {
	t.Parallel()
	v := readTS(t, testkit.ReadFile(t, encode(t, noisySound+" "+burstyVideo+" -t 3 -map 1 -map 0 -c:v libx264 -preset veryfast -c:a aac -b:a 128k -ac 2 -muxrate 8M"))).Judge(8e6)
	for _, check := range []tstest.Check{tstest.BufferOverflow, tstest.TransportOverflow} {
		if v.Counts()[tstest.Fault{Check: check, PID: firstPID + 1}] == 0 {
			t.Errorf("no %s in the audio: %v", check, v.Err())
		}
	}
}

func TestRateAtWhichBuffersOverflowIsRefusedUnlessTheDecoderIsSoftware(t *testing.T) {
	t.Parallel()
	in := encode(t, "-f lavfi -i testsrc2=s=720x576:r=25,noise=alls=12:allf=t:enable='between(t,3,4.5)' -t 7 -c:v mpeg2video -q:v 8 -maxrate 9M -bufsize 1.8M -muxdelay 0.1")
	out := filepath.Join(t.TempDir(), "out.ts")
	least := func(decoder string) (rate pacer.Bitrate) {
		refusal := evenflow(t, "relay", in, out, "--rate=1M", "--decoder", decoder).exits(1).stderr()
		testkit.Must(t, rate.UnmarshalText([]byte(regexp.MustCompile(`needs a rate of ([\d.]+[kM])`).FindStringSubmatch(refusal)[1])))
		return rate
	}
	hardware, software := least("hardware"), least("software")
	evenflow(t, "relay", in, out, "--rate", software.String()).exits(1).says("too low")
	evenflow(t, "relay", in, out, "--rate", software.String(), "--decoder=software").exits(0)
	if v := readTS(t, testkit.ReadFile(t, out)).Judge(int64(software)); v.Count(tstest.LateFrame) > 0 || v.Count(tstest.BufferOverflow) == 0 {
		t.Errorf("for software, at %v: %v", software, v.Err())
	}
	accepted(t, converted(t, in, hardware), readTS(t, testkit.ReadFile(t, in)), hardware)
}

func TestStreamThatNoRateFitsPlaysWithAWarningWhoseAdviceWorks(t *testing.T) {
	t.Parallel()
	const dolby = noisySound + " -t 3 -c:a ac3 -b:a 640k -ar 32000"
	out := filepath.Join(t.TempDir(), "out.ts")
	evenflow(t, "relay", encode(t, dolby), out, "--rate=2M").exits(0).says("PID 256").says("-mpegts_flags system_b")
	if v := readTS(t, testkit.ReadFile(t, out)).Judge(2e6); v.Count(tstest.LateFrame) > 0 {
		t.Error(v.Err())
	}
	mended := encode(t, dolby+" -mpegts_flags system_b")
	accepted(t, converted(t, mended, 2*pacer.Mbps), readTS(t, testkit.ReadFile(t, mended)), 2*pacer.Mbps)
}

func TestVideoFarBeyondItsLevelPlaysWithAWarning(t *testing.T) {
	t.Parallel()
	in := encode(t, "-f lavfi -i testsrc2=s=640x360:r=25,noise=alls=40:allf=t -t 3 -c:v mpeg2video -q:v 2 -g 1")
	evenflow(t, "relay", in, filepath.Join(t.TempDir(), "out.ts"), "--rate=60M").exits(0).says("PID 256").says("-bufsize")
}

func TestSoundThatIsFarAheadOfASlideShowIsHeldBack(t *testing.T) {
	t.Parallel()
	in := encode(t, "-f lavfi -i testsrc2=s=320x240:r=1/3 -f lavfi -i sine=r=48000 -t 15 -c:v libx264 -c:a aac")
	if v := readTS(t, converted(t, in, pacer.Mbps)).Judge(1e6); v.Count(tstest.BufferOverflow, tstest.LongWait, tstest.LateFrame) > 0 {
		t.Error(v.Err())
	}
}

// playLive sends a stream through the shaper in virtual time, each packet at its time in the source. At the
// default latency the test clip only just fits 4.6M, and x264's output differs from one machine to the next.
func playLive(data []byte, pcrs []tstest.PCR, rate pacer.Bitrate) (out []byte) {
	s := cbr.NewShaper(cbr.Config{Rate: rate, Packets: 7, Latency: 400 * time.Millisecond, MaxLatency: 10 * time.Second, Buffer: 1e6})
	var now pacer.Time
	sendUntil := func(end pacer.Time) {
		for at := s.Due(); at < end; at = s.Due() {
			if datagram, _ := s.Next(at); datagram != nil {
				out = append(out, datagram...)
				s.Sent(at)
			}
		}
	}
	for place, packet := range slices.Collect(slices.Chunk(data, 188)) {
		if i := sort.Search(len(pcrs), func(i int) bool { return pcrs[i].Place > place }); i > 0 && i < len(pcrs) {
			a, b := pcrs[i-1], pcrs[i]
			now = pacer.Time((a.Value - pcrs[0].Value + (b.Value-a.Value)*int64(place-a.Place)/int64(b.Place-a.Place)) * 1000 / 27)
		}
		sendUntil(now)
		s.Put(now, now, packet)
	}
	s.End()
	sendUntil(pacer.Never)
	return out
}
