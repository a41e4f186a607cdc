package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"evenflow/internal/testkit"
	"evenflow/pacer"
)

const bursty = "../../testdata/bursty.pcap.gz"

type flowReport struct {
	Src, Kind   string
	SSRC        *uint32
	Packets     int
	Lost        *int
	Gap         struct{ Min, Max float64 } `json:"gap_ms"`
	DelayFactor float64                    `json:"delay_factor_ms"`
}

func flowsOf(t *testing.T, p *process) []flowReport {
	t.Helper()
	var report struct{ Flows []flowReport }
	testkit.Must(t, json.Unmarshal([]byte(p.exits(0).stdout()), &report))
	return report.Flows
}

func TestAnalyzeFormats(t *testing.T) {
	t.Parallel()
	if table := evenflow(t, "analyze", bursty).exits(0).stdout(); !strings.Contains(table, "Bursty: up to 67 packets") {
		t.Error(table)
	}
	if f := flowsOf(t, shell(t, "cat %s | evenflow analyze - --json", bursty))[0]; f.Src != "192.0.2.1:40000" || f.Kind != "rtp" || *f.SSRC != 0x1a2b3c4d || f.Packets != 1042 || *f.Lost != 0 {
		t.Errorf("%+v", f)
	}

	hostile := filepath.Join(t.TempDir(), "=<b>,x")
	testkit.Must(t, os.WriteFile(hostile, testkit.ReadFile(t, bursty), 0o600))
	p := command(t, "evenflow", "analyze", filepath.Base(hostile), "--csv", "--html", "report.html")
	p.Dir = filepath.Dir(hostile)
	rows, err := csv.NewReader(strings.NewReader(p.start().exits(0).stdout())).ReadAll()
	if err != nil || len(rows) != 1043 || rows[2][0] != "'=<b>,x" || rows[2][6] != "0.010000" {
		t.Errorf("%v: %d rows, such as %q", err, len(rows), rows[2])
	}
	page := string(testkit.ReadFile(t, filepath.Join(p.Dir, "report.html")))
	if strings.Contains(page, "<b>") || strings.Contains(page, "http") || strings.Count(page, `<path d="M`) != 3 {
		t.Errorf("%.3000s", page)
	}
}

func TestAnalyzeLimitsAndFaults(t *testing.T) {
	t.Parallel()
	evenflow(t, "analyze", bursty, "--max-loss=0", "--max-jitter=5ms", "--max-delay-factor=1s").exits(0)
	evenflow(t, "analyze", bursty, "--max-delay-factor=50ms").exits(1).says("over the limit of 50 ms")
	evenflow(t, "analyze", syntheticFile(t, 1), "--max-jitter=1ms").exits(1).says("cannot be checked")
	evenflow(t, "analyze", bursty, "--max-loss=0.5").exits(2).says("0.1%")
	evenflow(t, "analyze", bursty, "--flow=9").exits(1).says("no flow in it matches")
	evenflow(t, "analyze", bursty, "--html", syntheticFile(t, 1)).exits(2).says("no web page")
	if p := evenflow(t, "analyze", "main.go", bursty).exits(1).says("neither a capture"); !strings.Contains(p.stdout(), "Bursty") {
		t.Error("a bad input spoilt a good one")
	}
}

func TestReplayIsRecordedAndMeasuredLive(t *testing.T) {
	t.Parallel()
	port, paced := testkit.Port(t), filepath.Join(t.TempDir(), "paced.pcap")
	evenflow(t, "relay", bursty, paced, "--rate=2.4M").exits(0)
	if f := flowsOf(t, evenflow(t, "analyze", paced, "--json"))[0]; f.Packets != 1042 || f.Gap.Min != 4 || *f.SSRC != 0x1a2b3c4d {
		t.Errorf("%+v", f)
	}
	if streams := testkit.Run(t, "tshark", "-n", "-r", paced, "-q", "-o", "rtp.heuristic_rtp:TRUE", "-z", "rtp,streams"); !regexp.MustCompile(`1042 +0 \(`).MatchString(streams) {
		t.Error(streams)
	}

	listener := evenflow(t, "analyze", testkit.URL("rtp", port), "--json", "--duration=10m")
	testkit.AwaitListener(t, port)
	evenflow(t, "relay", bursty, testkit.URL("rtp", port), "--rate=2.4M", "--buffer=5s").exits(0)
	if f := flowsOf(t, listener.signal(os.Interrupt))[0]; f.Packets != 1042 || *f.Lost != 0 {
		t.Errorf("%+v", f)
	}
}

func TestPlanPredictsTheRelay(t *testing.T) {
	t.Parallel()
	plan := evenflow(t, "plan", bursty, "--max-delay=150ms").exits(0).stdout()
	found := regexp.MustCompile(`(?s)wait up to (\S+),.*--rate (\S+) --buffer (\S+)`).FindStringSubmatch(plan)
	if found == nil || !strings.Contains(plan, "evenflow relay rtp://:5004 rtp://127.0.0.1:7000 ") {
		t.Fatal(plan)
	}
	delayAt := func(rate any, buffer string) time.Duration {
		relay := evenflow(t, "relay", bursty, filepath.Join(t.TempDir(), "out.pcap"), fmt.Sprint("--rate=", rate), "--buffer", buffer).exits(0).says("dropped    0\n")
		delay, err := time.ParseDuration(regexp.MustCompile(`at most (\S+)`).FindStringSubmatch(relay.stderr())[1])
		testkit.Must(t, err)
		return delay
	}
	rate, err := pacer.ParseBitrate(found[2])
	testkit.Must(t, err)
	if delay := delayAt(rate, found[3]); delay.String() != found[1] || delay > 150*time.Millisecond || delayAt(rate*99/100, "1s") <= 150*time.Millisecond {
		t.Errorf("the delay is %v, for\n%s", delay, plan)
	}
	if text := shell(t, "evenflow plan - --rate %v < %s", rate, bursty).exits(0).stdout(); !strings.Contains(text, "wait up to "+found[1]) {
		t.Error(text)
	}
}

func TestPlanForTransportStreams(t *testing.T) {
	t.Parallel()
	in, recorded := syntheticFile(t, 20), filepath.Join(t.TempDir(), "cbr.pcap")
	rate := regexp.MustCompile(`--rate (\S+)`).FindStringSubmatch(evenflow(t, "plan", in).exits(0).stdout())[1]
	evenflow(t, "relay", in, recorded, "--rate", rate).exits(0)
	evenflow(t, "plan", in, "--rate=1M").exits(1).says("will not do")
	if f := flowsOf(t, evenflow(t, "analyze", recorded, "--json"))[0]; f.Kind != "ts" || f.SSRC != nil || f.Lost != nil || f.DelayFactor > f.Gap.Max*1.01 {
		t.Errorf("%+v", f)
	}
	if text := evenflow(t, "plan", recorded).exits(0).stdout(); !strings.Contains(text, "--latency 300ms") {
		t.Error(text)
	}
}

func TestCaptureThatWouldLosePacketsIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	out := filepath.Join(dir, "paced.pcap")
	refusal := evenflow(t, "relay", bursty, out, "--rate=1M").exits(1).says("packets would be dropped").stderr()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	needed := regexp.MustCompile(`needs a rate of (\S+),`).FindStringSubmatch(refusal)[1]
	evenflow(t, "relay", bursty, testkit.URL("udp", testkit.Port(t)), "--rate=1M").exits(1).says("needs a rate of " + needed)
	evenflow(t, "relay", bursty, out, "--rate", needed).exits(0)

	// A capture that is cut off gives all that it has, and fails.
	whole := testkit.ReadFile(t, out)
	cut := writeFile(t, "cut.pcap", string(whole[:len(whole)-1]))
	evenflow(t, "analyze", cut, "--max-loss=0").exits(1).says("cannot be checked for all of it")
	evenflow(t, "relay", cut, out, "--rate=3M", "--force").exits(1).says("cut off in the middle")
	if f := flowsOf(t, evenflow(t, "analyze", out, "--json"))[0]; f.Packets != 1041 {
		t.Errorf("%+v", f)
	}
}
