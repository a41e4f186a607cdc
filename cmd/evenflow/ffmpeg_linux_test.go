package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"evenflow/internal/testkit"
)

// ffmpeg prepares a quiet ffmpeg. Arguments are split at spaces.
func ffmpeg(t *testing.T, format string, args ...any) *process {
	t.Helper()
	return command(t, "ffmpeg", strings.Fields("-nostdin -y -v error "+fmt.Sprintf(format, args...))...)
}

// burstyVideo is a picture that turns to noise for part of each second.
const burstyVideo = "-f lavfi -i testsrc2=s=480x270:r=25,noise=alls=25:allf=t:enable='between(mod(t,1),0.4,0.6)'"

// hashes returns the checksums of one stream's frames, from ffmpeg's framemd5 output.
func hashes(framemd5 string, stream int) (sums []string) {
	for line := range strings.Lines(framemd5) {
		if fields := strings.Split(line, ","); fields[0] == fmt.Sprint(stream) {
			sums = append(sums, strings.TrimSpace(fields[5]))
		}
	}
	return sums
}

func sameFrames(t *testing.T, got, want []string) {
	t.Helper()
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Fatalf("decoded %d frames that are not the source's %d", len(got), len(want))
	}
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func h264SDP(t *testing.T, port uint16) string {
	return writeFile(t, "in.sdp", fmt.Sprintf(
		"v=0\no=- 0 0 IN IP4 127.0.0.1\ns=-\nc=IN IP4 127.0.0.1\nt=0 0\nm=video %d RTP/AVP 96\na=rtpmap:96 H264/90000\na=fmtp:96 packetization-mode=1\n", port))
}

func TestFFmpegDecodesEveryFrameOfRelayedH264(t *testing.T) {
	t.Parallel()
	const frames = 75 // the clip is longer, as a decoder holds its last frames until more come
	port, clip := testkit.Port(t), filepath.Join(t.TempDir(), "clip.ts")
	ffmpeg(t, "%s -t 4 -c:v libx264 -preset veryfast -crf 22 -g 25 -bf 2 %s", burstyVideo, clip).start().exits(0)
	decode := fmt.Sprintf("-fps_mode passthrough -frames:v %d -f framemd5 -", frames)
	source := ffmpeg(t, "-i %s %s", clip, decode).start().exits(0)

	receiver := ffmpeg(t, "-protocol_whitelist file,udp,rtp -buffer_size 4000000 -threads 1 -analyzeduration 1000000 -i %s %s", h264SDP(t, port+2), decode).start()
	testkit.AwaitListener(t, port+3)
	relay := evenflow(t, "relay", testkit.URL("rtp", port), testkit.URL("rtp", port+2), "--rate", "6M", "--buffer", "4s").says("relaying")
	ffmpeg(t, "-re -i %s -c copy -f rtp %s", clip, testkit.URL("rtp", port)).start().exits(0)

	sameFrames(t, hashes(receiver.exits(0).stdout(), 0), hashes(source.stdout(), 0))
	relay.signal(os.Interrupt).exits(0).says("dropped    0\n").says("RTCP")
}

func TestFFmpegAndGStreamerDecodeEveryFrameOfFilledRTP(t *testing.T) {
	t.Parallel()
	const frames, frameSize = 75, 480 * 270 * 3 / 2
	port, dir := testkit.Port(t), t.TempDir()
	clip, raw := filepath.Join(dir, "clip.ts"), filepath.Join(dir, "raw.yuv")
	ffmpeg(t, "%s -t 4 -c:v libx264 -preset veryfast -b:v 2M -g 25 -bf 0 %s", burstyVideo, clip).start().exits(0)
	decode := fmt.Sprintf("-fps_mode passthrough -frames:v %d -f framemd5 -", frames)
	want := hashes(ffmpeg(t, "-i %s %s", clip, decode).start().exits(0).stdout(), 0)

	receiver := ffmpeg(t, "-v fatal -protocol_whitelist file,udp,rtp -buffer_size 4000000 -threads 1 -analyzeduration 1000000 -i %s %s", h264SDP(t, port+2), decode).start()
	command(t, "gst-launch-1.0", strings.Fields(fmt.Sprintf("udpsrc address=127.0.0.1 port=%d buffer-size=4000000 "+
		"caps=application/x-rtp,media=video,clock-rate=90000,encoding-name=H264 ! rtph264depay ! h264parse ! avdec_h264 max-threads=1 ! "+
		"videoconvert ! video/x-raw,format=I420 ! filesink buffer-mode=unbuffered sync=false location=%s", port+4, raw))...).start()
	testkit.AwaitListener(t, port+3)
	testkit.AwaitListener(t, port+4)
	relay := evenflow(t, "relay", testkit.URL("rtp", port), testkit.URL("rtp", port+2), testkit.URL("rtp", port+4), "--rate=6M", "--fill", "--buffer=4s").says("relaying")
	ffmpeg(t, "-re -i %s -c copy -f rtp %s", clip, testkit.URL("rtp", port)).start().exits(0)

	sameFrames(t, hashes(receiver.exits(0).stdout(), 0), want)
	testkit.Eventually(t, "GStreamer's frames", func() bool { return len(testkit.ReadFile(t, raw)) >= frames*frameSize })
	sameFrames(t, hashes(ffmpeg(t, "-f rawvideo -s 480x270 -i %s %s", raw, decode).start().exits(0).stdout(), 0), want)
	relay.signal(os.Interrupt).exits(0).says("filler")
}
