package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"evenflow/internal/testkit"
	"evenflow/internal/tstest"
)

// withSteppingClock builds evenflow on a time package whose wall clock steps
// every 134 ms: twice forward by an hour, and then back by two.
func withSteppingClock(t *testing.T) string {
	const reading = "sec, nsec, mono := runtimeNow()\n"
	source := filepath.Join(strings.TrimSpace(testkit.Run(t, "go", "env", "GOROOT")), "src", "time", "time.go")
	text := string(testkit.ReadFile(t, source))
	if cache := strings.TrimSpace(testkit.Run(t, "go", "env", "GOMODCACHE")); !strings.Contains(text, reading) || strings.HasPrefix(source, cache) {
		testkit.Lacking(t, "an installed Go whose time.Now can be overlaid")
	}
	stepping := writeFile(t, "time.go", strings.Replace(text, reading, reading+"sec += mono >> 27 % 3 * 3600\n", 1))
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{source: stepping}})
	testkit.Must(t, err)
	program := filepath.Join(t.TempDir(), "evenflow")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-gcflags=all=-N -l", // quicker to compile
		"-overlay", writeFile(t, "overlay.json", string(overlay)), "-o", program, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

func TestWallClockStepsDisturbNothing(t *testing.T) {
	t.Parallel()
	program, packets, ts := withSteppingClock(t), testkit.Port(t), testkit.Port(t)
	receiver, tsReceiver := testkit.NewPeer(t, packets+2), testkit.NewPeer(t, ts+2)
	file := syntheticFile(t, 2)
	began := time.Now()
	player := command(t, program, "relay", file, testkit.URL("udp", ts+2), "--rate=3M").start()
	var played []byte
	for want := len(testkit.ReadFile(t, file)); len(played) < want; {
		datagram, _ := tsReceiver.Receive()
		played = append(played, datagram...)
	}
	_, err := tstest.Read(played)
	if testkit.Must(t, err); time.Since(began) < time.Duration(len(played)-1316)*8*time.Second/3e6 {
		t.Errorf("%d bytes of transport stream left in %v", len(played), time.Since(began))
	}
	player.exits(0)

	config := writeFile(t, "config.toml", "[status]\nlisten = \"\"\n"+loopTable("packets", packets, "rate = \"800k\"\nbuffer = \"3s\""))
	daemon := command(t, program, "run", "-c", config).start().says("running")
	began = time.Now()
	testkit.NewPeer(t, 0).Send(packets, burst(101)...)
	if receiver.Expect(burst(101)...); time.Since(began) < time.Second {
		t.Errorf("a second of datagrams left in %v", time.Since(began))
	}
	// The log's times show that the clock did step.
	testkit.Eventually(t, "log lines from three different hours", func() bool {
		daemon.signal(syscall.SIGHUP)
		hours := map[string]bool{}
		for _, clock := range regexp.MustCompile(`\d\d:\d\d:\d\d`).FindAllString(daemon.stderr(), -1) {
			hours[clock[:2]] = true
		}
		return len(hours) >= 3
	})
	daemon.signal(os.Interrupt).exits(0)
}
