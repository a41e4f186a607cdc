package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"evenflow/internal/testkit"
)

const decodeVideo = "-map 0:v -fps_mode passthrough -f framemd5 -"

// recipe starts relay, in a folder, on the manual's command for a source. That is read from instead, and recorded in out.
func recipe(t *testing.T, folder, source, instead string) (relay *process, out string) {
	t.Helper()
	input := regexp.MustCompile(`'(exec:.* ` + regexp.QuoteMeta(source) + ` .*)'`).FindSubmatch(testkit.ReadFile(t, "../../docs/recipes.md"))
	if input == nil {
		t.Fatal("no recipe has", source)
	}
	out = filepath.Join(t.TempDir(), "out.ts")
	relay = command(t, "evenflow", "relay", strings.Replace(string(input[1]), source, instead, 1), out, "--rate=8M")
	relay.Dir, relay.Env = folder, append(relay.Env, "http_proxy=")
	return relay.start(), out
}

func TestRecipesForCommands(t *testing.T) {
	t.Parallel()
	movie := makeMovie(t, "movie.ts")
	folder := filepath.Dir(movie)
	frames := func(t *testing.T, path string) []string {
		return hashes(ffmpeg(t, "-i %s %s", path, decodeVideo).start().exits(0).stdout(), 0)
	}
	want := frames(t, movie)
	ffmpeg(t, "-i %s -c copy -hls_time 1 -hls_list_size 0 %s/live.m3u8", movie, folder).start().exits(0)
	testkit.Must(t, os.WriteFile(filepath.Join(folder, "playlist.txt"), []byte("file 'movie.ts'\nfile 'movie.ts'\n"), 0o600))
	web := httptest.NewServer(http.FileServer(http.Dir(folder)))
	defer web.Close()

	for name, c := range map[string]struct {
		source, instead string
		want            []string
	}{
		"HLS":      {"http://example.com/live.m3u8", web.URL + "/live.m3u8", want},
		"HTTP":     {"http://example.com/live.ts", web.URL + "/movie.ts", want},
		"RTSP":     {"rtsp://example.com/stream", "rtsp://" + serveRTSP(t, movie) + "/stream", want[25:]}, // from the second key frame
		"playlist": {"playlist.txt", "playlist.txt", slices.Concat(want, want)},
	} {
		t.Run(name, func(t *testing.T) {
			relay, out := recipe(t, folder, c.source, c.instead)
			relay.exits(0)
			sameFrames(t, frames(t, out), c.want)
		})
	}

	t.Run("RIST", func(t *testing.T) { // which has no start or end
		address := fmt.Sprint("127.0.0.1:", testkit.Port(t))
		relay, out := recipe(t, folder, "rist://@0.0.0.0:5004", "rist://@"+address)
		ffmpeg(t, "-re -stream_loop -1 -i %s -c copy -f mpegts rist://%s", movie, address).start()
		testkit.Eventually(t, "five seconds", func() bool { info, err := os.Stat(out); return err == nil && info.Size() > 5e6 })
		relay.signal(os.Interrupt).exits(0)
		if got := frames(t, out); !strings.Contains(strings.Join(got, " "), strings.Join(want[25:50], " ")) {
			t.Errorf("its %d frames lack the source's second second", len(got))
		}
	})
}

// serveRTSP returns the address of a camera, which plays a file's video once, over TCP. ffmpeg makes its RTP.
func serveRTSP(t *testing.T, movie string) string {
	const sdp = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"
	port := testkit.Port(t)
	packets, err := net.ListenPacket("udp", fmt.Sprint("127.0.0.1:", port))
	testkit.Must(t, err)
	defer packets.Close()
	sender := ffmpeg(t, "-re -i %s -an -c copy -f rtp %s", movie, testkit.URL("rtp", port)).start()
	var interleaved []byte
	for packet, ended := make([]byte, 2000), false; ; {
		_ = packets.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		if n, _, err := packets.ReadFrom(packet); err == nil {
			interleaved = append(append(interleaved, '$', 0, byte(n>>8), byte(n)), packet[:n]...)
		} else if ended {
			break
		}
		select {
		case <-sender.exited:
			ended = true
		default:
		}
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for requests := textproto.NewReader(bufio.NewReader(conn)); ; {
			line, err := requests.ReadLine()
			if err != nil {
				return
			}
			header, _ := requests.ReadMIMEHeader()
			method, _, _ := strings.Cut(line, " ")
			body := map[string]string{"DESCRIBE": sdp}[method]
			fmt.Fprintf(conn, "RTSP/1.0 200 OK\r\nCSeq: %s\r\nSession: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nContent-Length: %d\r\n\r\n%s", header.Get("CSeq"), len(body), body)
			if method == "PLAY" {
				_, _ = conn.Write(interleaved)
				_ = conn.(*net.TCPConn).CloseWrite()
			}
		}
	}()
	return listener.Addr().String()
}
