package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"evenflow/internal/testkit"
)

// inBrowser runs body with Chromium, in a network of its own that leads nowhere.
// Chromium gathers no WebRTC candidates unless there is a default route.
func inBrowser(t *testing.T, body func(open func(url string) tab)) {
	testkit.Need(t, "chromium", "ffmpeg")
	network := []string{"link add one type veth peer name far", "address add 10.1.0.1/24 dev one", "link set one up", "link set far up", "route add default dev one"}
	testkit.InOwnNetwork(t, network, func() {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1280, 720),
			chromedp.WSURLReadTimeout(2*testkit.Patience), chromedp.Flag("disable-features", "WebRtcHideLocalIpsWithMdns"),
			chromedp.Flag("use-fake-device-for-media-stream", "fps=10"), chromedp.Flag("use-fake-ui-for-media-stream", true),
			chromedp.Flag("allow-loopback-in-peer-connection", true))
		allocator, cancel := chromedp.NewExecAllocator(context.Background(), options...)
		defer cancel()
		browser, cancel := chromedp.NewContext(allocator)
		defer cancel()
		testkit.Must(t, chromedp.Do(browser))
		body(func(url string) tab {
			ctx, closeTab := chromedp.NewContext(browser)
			testkit.Must(t, chromedp.Do(ctx, chromedp.Navigate(url)))
			return tab{t, ctx, closeTab}
		})
	})
}

type tab struct {
	t     *testing.T
	ctx   context.Context
	close func()
}

func (b tab) eval(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String("+script+"))()", chromedp.EvalAwaitPromise))
	testkit.Must(b.t, err)
	return result
}

func (b tab) shows(script, want string) {
	b.t.Helper()
	var got string
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s is %.300s", script, got)
		}
	}()
	testkit.Eventually(b.t, want, func() bool {
		time.Sleep(100 * time.Millisecond)
		got = b.eval(script)
		return strings.Contains(got, want)
	})
}

func inbound(kind, figure string) string {
	return fmt.Sprintf(`([...await window.connection?.getStats() ?? []].find(([, s]) => s.type === "inbound-rtp" && s.kind === %q)?.[1].%s ?? 0)`, kind, figure)
}

// plays waits until the player has decoded some more frames and sound, and has had a sender report.
func (b tab) plays() {
	b.t.Helper()
	b.shows(inbound("video", "framesDecoded")+" > 20 + "+b.eval(inbound("video", "framesDecoded")), "true")
	b.shows(inbound("audio", "totalSamplesReceived")+" - "+inbound("audio", "concealedSamples")+" > 24000", "true")
	b.shows(`[...await connection.getStats()].filter(([, s]) => s.type === "remote-outbound-rtp").length > 0`, "true")
}

// readsWell checks that the page fits a phone and a desktop, by day and by night, and keeps a picture of each if asked to.
func (b tab) readsWell(name string) {
	b.t.Helper()
	for _, width := range []int64{390, 1280} {
		for _, scheme := range []string{"dark", "light"} {
			b.resize(width, 1500-width/3)
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			testkit.Must(b.t, err)
			b.shows(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 ? "dark" : "light"`, scheme)
			b.shows(`document.documentElement.scrollWidth <= innerWidth`, "true")
			b.shows(`[...document.querySelectorAll("body *")].every(e => parseFloat(getComputedStyle(e).fontSize) >= 12) && !document.querySelector("svg text")`, "true")
			b.picture(fmt.Sprint(name, "-", width, "-", scheme))
		}
	}
	if text := b.eval("document.body.innerText"); regexp.MustCompile(`(^|\s)1 [a-z]{3,}s\b|undefined|NaN|\bnull\b[^;]`).MatchString(text) {
		b.t.Errorf("the page reads:\n%s", text)
	}
}

func (b tab) resize(width, height int64) {
	testkit.Must(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, height)))
}

// picture keeps a picture of the page, if asked to, for a person to look at.
func (b tab) picture(name string) {
	if folder := os.Getenv("EVENFLOW_PICTURES"); folder != "" {
		png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		testkit.Must(b.t, err)
		testkit.Must(b.t, os.WriteFile(filepath.Join(folder, name+".png"), png, 0o644))
	}
}

const (
	livePicture = "-re -f lavfi -i testsrc2=s=320x180:r=25 -f lavfi -i sine=r=48000"
	forBrowsers = "-c:v libx264 -preset ultrafast -b:v 1M -g 25 -bf 0"
	player      = "http://127.0.0.1:8889/live"
)

func awaitFile(t *testing.T, path string) {
	testkit.Eventually(t, path, func() bool { info, err := os.Stat(path); return err == nil && info.Size() > 0 })
}

func TestBrowserPlaysRTPFromAnSDPFile(t *testing.T) {
	inBrowser(t, func(open func(string) tab) {
		for i, encoder := range []string{
			forBrowsers + " -flags +global_header", // its parameter sets are in the SDP alone
			"-c:v libvpx -deadline realtime -cpu-used 8 -b:v 1M -g 25",
			"-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -lag-in-frames 0 -b:v 1M -g 25 -strict experimental",
		} {
			sdp := filepath.Join(t.TempDir(), "input.sdp")
			source := ffmpeg(t, "%s -sdp_file %s -map 0 %s -f rtp rtp://127.0.0.1:5004 -map 1 -c:a libopus -f rtp rtp://127.0.0.1:5006", livePicture, sdp, encoder).start()
			awaitFile(t, sdp)
			relay := evenflow(t, "relay", sdp, "whep://127.0.0.1:8889/live", "--rate", "4M", fmt.Sprint("--fill=", i == 1)).says("relaying")
			page := open(player)
			page.plays()
			page.picture("player")
			page.close()
			relay.signal(os.Interrupt).exits(0)
			<-source.signal(os.Kill).exited
		}
	})
}

func TestBrowserPlaysAPipedTransportStreamOrIsToldWhyNot(t *testing.T) {
	inBrowser(t, func(open func(string) tab) {
		const line = "ffmpeg -v error %s %s -f mpegts - | evenflow relay - whep://127.0.0.1:%d/live --rate 4M"
		shell(t, line, livePicture, forBrowsers+" -c:a libopus", 8889).says("relaying")
		open(player).plays()
		shell(t, line, livePicture, "-c:v libx264 -preset veryfast -bf 2 -c:a aac", 8890).says("`-bf 0`").says("`-c:a libopus`")
		open("http://127.0.0.1:8890/live").shows("document.body.innerText", "-bf 0")
	})
}

func TestBrowserPublishesToFFmpegAndToAViewerWhoStays(t *testing.T) {
	inBrowser(t, func(open func(string) tab) {
		sdp := filepath.Join(t.TempDir(), "cam.sdp")
		evenflow(t, "relay", "whip://127.0.0.1:8889/cam", "rtp://127.0.0.1:7000", "whep://127.0.0.1:8889/live", "--rate", "4M", "--sdp-out", sdp).says("relaying")
		publish := func(first string) tab {
			page := open("http://127.0.0.1:8889/cam")
			page.eval(first)
			page.eval(`document.querySelector("button").click()`)
			page.shows("document.body.innerText", "Publishing")
			return page
		}
		publisher := publish("0")
		awaitFile(t, sdp)
		frames := ffmpeg(t, "-protocol_whitelist file,udp,rtp -i %s -map 0:v -map 0:a -fps_mode passthrough -t 3 -f framemd5 -", sdp).start().exits(0).stdout()
		if len(hashes(frames, 0)) < 5 || len(hashes(frames, 1)) < 20 {
			t.Errorf("ffmpeg decoded only\n%s", frames)
		}
		viewer := open(player)
		viewer.plays()
		session := viewer.eval("session")
		publisher.close()
		publisher = publish("0")
		if viewer.plays(); viewer.eval("session") != session {
			t.Error("the viewer had to connect again")
		}

		publisher.close()
		publish(`RTCPeerConnection.prototype.addTransceiver = (add => function (track, options) {
			const t = add.call(this, track, options);
			if (track.kind === "video") t.setCodecPreferences(RTCRtpReceiver.getCapabilities("video").codecs.filter(c => c.mimeType === "video/AV1"));
		})(RTCPeerConnection.prototype.addTransceiver)`)
		viewer.shows(`[...await connection.getStats().catch(() => [])].map(([, s]) => s.mimeType)`, "video/AV1")
		viewer.plays()
	})
}

func TestFFmpegPublishesByWHIP(t *testing.T) {
	program := os.Getenv("EVENFLOW_WHIP_FFMPEG")
	if program == "" {
		testkit.Lacking(t, "EVENFLOW_WHIP_FFMPEG to name an ffmpeg of version 8 or later")
	}
	inBrowser(t, func(open func(string) tab) {
		s := startService(t, streamTable("cam", "whip://127.0.0.1:8889/cam", "whep://127.0.0.1:8889/live", `rate = "4M"`),
			"EVENFLOW_PUBLISH_TOKEN=sesame", "EVENFLOW_VIEW_TOKEN=peekaboo")
		args := fmt.Sprintf("-nostdin -v error %s %s -profile:v baseline -c:a libopus -ac 2 -authorization sesame -f whip http://127.0.0.1:8889/cam", livePicture, forBrowsers)
		command(t, program, strings.Fields(args)...).start()
		open(player).shows("document.body.innerText", "token")
		open(player + "#token=peekaboo").plays()
		s.await("cam", "watched", func(r streamReport) bool { return r.Viewers == 1 })
		_, metrics := s.get("/metrics")
		_, api := s.get("/api/streams")
		if all := metrics + api + s.stderr(); !strings.Contains(metrics, `evenflow_viewers{stream="cam"} 1`) || strings.Contains(all, "sesame") || strings.Contains(all, "peekaboo") {
			t.Error(all)
		}
	})
}
