package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/probe"
	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
	"evenflow/pacer"
)

func text(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.innerText).join('|') + '.'", selector)
}

func click(selector string) string {
	return fmt.Sprintf("document.querySelector(%q).click()", selector)
}

// sendVideo sends 4 Mb/s of RTP to some ports.
func sendVideo(t *testing.T, ports ...uint16) (stop func()) {
	encoder, e := testkit.NewPeer(t, 0), probe.NewEncoder(4*pacer.Mbps, 4, 1250)
	return repeat(t, probe.FrameInterval, func() {
		e.Frame(func(p []byte) {
			for _, port := range ports {
				encoder.Send(port, p)
			}
		})
	})
}

// sendService sends a transport stream to a port, but for the datagrams that lose picks.
func sendService(t *testing.T, port uint16, lose func(n int) bool) {
	encoder, b, n := testkit.NewPeer(t, 0), tstest.NewBroadcast(tstest.NewService(1)), 0
	repeat(t, tstest.FrameInterval, func() {
		for d := range slices.Chunk(b.Frame(nil, 3000), 1316) {
			if n++; !lose(n) {
				encoder.Send(port, d)
			}
		}
	})
}

func TestStatusPagePutsTroubleFirstAmongTwoHundredStreams(t *testing.T) {
	inBrowser(t, func(open func(string) tab) {
		config := loopTable("news", 3000, `rate = "4.4M"`)
		for i := range uint16(197) {
			config += loopTable(fmt.Sprint("channel ", i), 3008+4*i, `rate = "1M"`)
		}
		config += loopTable("<img src=x> sport", 3004, `rate = "2M"`) + streamTable("studio", "udp://239.1.1.1:5000?iface=none0", "udp://127.0.0.1:9", `rate = "8M"`)
		s := startService(t, config)
		testkit.NewPeer(t, 3002)
		testkit.NewPeer(t, 3006)
		sendVideo(t, 3004)
		stopNews := sendVideo(t, 3000)

		page := open(s.url)
		page.shows(text("#summary button"), "1 down|1 degraded|197 waiting for input|1 sending.")
		page.shows(text("#list h2"), "studio|<img src=x> sport|channel 0|")
		page.shows(`document.title + document.images.length`, "1 down, 1 degraded · evenflow0")
		page.shows(text("#list"), "this input needs a rate of")
		page.shows(`document.querySelectorAll("path.in")[1].getAttribute("d").length > 100`, "true")
		page.readsWell("status")

		// What is selected stays, though its figures change.
		page.eval(`getSelection().selectAllChildren(document.querySelector("[data-state=degraded] .alarms")), window.selected = String(getSelection())`)
		page.eval(`window.dropped = document.querySelector("article[data-state=degraded] [data-key=dropped]"), window.before = dropped.innerText`)
		page.shows(`dropped.innerText !== before`, "true")
		page.shows(`selected.length > 20 && String(getSelection()) === selected`, "true")

		page.eval(click("button[data-state=good]"))
		page.shows(text("article:not([hidden]) h2"), "news.")
		stopNews()
		page.shows(text("#empty"), "No stream matches the filters.")
		page.eval(click("button[data-state=good]") + "," + click("#troubled"))
		page.shows(text("article:not([hidden]) h2"), "studio|<img src=x> sport|news.")
		page.shows(text("[data-name=news] .alarms"), "the input has stopped")

		// On a wall, every card has a chart that moves.
		page.eval(click("#troubled"))
		page.resize(4200, 4200)
		page.shows(`document.querySelectorAll("svg[viewBox^='0 0 150']").length > 150`, "true")
	})
}

func TestStatusPageOpensAStreamToItsHistory(t *testing.T) {
	inBrowser(t, func(open func(string) tab) {
		config := loopTable("news & weather", 3000, `rate = "2M"`)
		s := startService(t, config)
		testkit.NewPeer(t, 3002)
		page := open(s.url)
		page.shows(text("#list h2"), "news & weather.")
		page.eval(click("#list a"))
		page.shows(text("#detail"), "Nothing has been dropped")

		sendService(t, 3000, func(n int) bool { return n == 100 })
		page.shows(text("#detail .state"), "degraded")
		page.shows(text("#detail .state"), "sending")
		page.shows(text(".events li:not(.active)"), "Continuity_count_error on air, on PID 256")
		page.shows(text(".events"), "Continuity_count_error in the input, on PID 256")
		page.shows(text("#detail table"), "Continuity_count_error\t1\t1")
		page.shows(text("#detail table"), "PID 256: H.264\nPID 257: MPEG audio")
		page.shows(`document.querySelector(".hour .harm").getAttribute("d") !== ""`, "true")

		s.reload(config + "[engine]\ncpu = 0\n")
		page.shows(text("#trouble"), "was refused, so the earlier config is still in use:\n[engine] cannot change while running")
		page.readsWell("stream")
		s.reload(loopTable("other", 3100, `rate = "2M"`))
		page.shows(text("#empty"), "There is no stream named news & weather")
	})
}

func TestStatusPageShowsAHungDaemonAndALongDrainAsTheyAre(t *testing.T) {
	inBrowser(t, func(open func(string) tab) {
		s := startService(t, loopTable("quick", 3000, `rate = "8M"`)+loopTable("slow", 3004, "rate = \"40k\"\nbuffer = \"1MB\""))
		testkit.NewPeer(t, 3002)
		testkit.NewPeer(t, 3006)
		sendVideo(t, 3000)
		sendFew := testkit.NewPeer(t, 0)
		repeat(t, 20*time.Millisecond, func() { sendFew.Send(3004, make([]byte, 4000)) })
		page := open(s.url)
		page.shows(text("[data-name=quick] .state"), "sending.")

		s.signal(syscall.SIGSTOP)
		page.shows(`document.title`, "no answer")
		page.shows(text("#trouble, .state"), "not known|● not known.")
		s.signal(syscall.SIGCONT)
		page.shows(text("[data-name=quick] .state"), "sending.")

		s.signal(syscall.SIGTERM)
		page.shows(text("[data-name=quick] .state"), "stopped")
		page.shows(text("[data-name=slow] .state"), "to stop")
		page.shows(text("#trouble"), "is stopping")
		if status, body := s.get("/healthz?require=good&stream=quick"); status != 503 {
			t.Error(status, body)
		}
		s.signal(os.Interrupt).exits(1)
		page.shows(text("#trouble"), "does not answer. These figures are from")
	})
}

func TestReportReadsWellAndShowsErrorsInTime(t *testing.T) {
	inBrowser(t, func(open func(string) tab) {
		b := tstest.NewBroadcast(tstest.NewService(1))
		var data []byte
		for i := range 300 {
			if b.TableEvery = 3; i > 100 && i < 150 {
				b.TableEvery = 0
			}
			data = b.Frame(data, 3000+i%25*200)
		}
		before, dir := writeFile(t, "before.ts", string(data)), t.TempDir()
		after, report := filepath.Join(dir, "after.pcap"), filepath.Join(dir, "report.html")
		evenflow(t, "relay", before, after, "--rate=3M").exits(0)
		evenflow(t, "analyze", before, after, "--html", report).exits(0)
		page := open("file://" + report)
		page.shows(text("article h3 .role"), "Before:|After:.")
		page.shows(text(".lane"), "PAT_error, priority 1|PMT_error, priority 1|Buffer_error, priority 3.")
		page.shows(`(box => [Math.round(box.x), Math.round(box.x + box.width)])(document.querySelector(".priority-1 path").getBBox())`, "36,49") // 4.5 to 6 s, of 12.3
		page.readsWell("report")
	})
}
