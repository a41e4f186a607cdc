//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const packetSize = 1316

// contender is a program that paces.
type contender struct {
	name string
	// fed is set if it relays what the benchmark sends. The others make their
	// own data, which spares them all input work.
	fed bool
	// commands returns the processes that carry the given paths.
	commands func(l *lab, w work, paths []path) ([]*exec.Cmd, error)
}

// path is the two loopback ports of one stream.
type path struct{ in, out uint16 }

func url(port uint16) string { return fmt.Sprintf("udp://127.0.0.1:%d", port) }

// each runs one process for each stream.
func each(command func(l *lab, w work, p path) *exec.Cmd) func(*lab, work, []path) ([]*exec.Cmd, error) {
	return func(l *lab, w work, paths []path) (all []*exec.Cmd, _ error) {
		for _, p := range paths {
			all = append(all, command(l, w, p))
		}
		return all, nil
	}
}

func relay(precision string) contender {
	name := "evenflow"
	if precision != "normal" {
		name += " " + precision
	}
	return contender{name, true, each(func(l *lab, w work, p path) *exec.Cmd {
		return exec.Command(l.evenflow, "relay", url(p.in), url(p.out), "--rate", w.rate.String(), "--precision", precision)
	})}
}

var spin = contender{"spin loop (the floor)", false, each(func(l *lab, w work, p path) *exec.Cmd {
	return exec.Command(l.self, "spin", fmt.Sprint(p.out), w.rate.String())
})}

var pion = contender{"pion LeakyBucketPacer", true, each(func(l *lab, w work, p path) *exec.Cmd {
	return exec.Command(l.self, "pion", fmt.Sprint(p.in), fmt.Sprint(p.out), w.rate.String())
})}

// ffmpeg runs without -re and with a huge FIFO, which it fills at once and never empties.
var ffmpeg = contender{"ffmpeg at its best", false, func(l *lab, w work, paths []path) ([]*exec.Cmd, error) {
	clip := filepath.Join(l.dir, "clip.ts")
	if _, err := os.Stat(clip); err != nil {
		length := l.Length + 8*time.Second
		if err := run("ffmpeg", "-f", "lavfi", "-i", "testsrc2=s=640x360:r=25", "-t", fmt.Sprint(length.Seconds()),
			"-c:v", "libx264", "-preset", "ultrafast", "-b:v", "2M", "-maxrate", "2M", "-bufsize", "500k", clip); err != nil {
			return nil, err
		}
	}
	return each(func(_ *lab, w work, p path) *exec.Cmd {
		packets := max(1_000_000, w.rate.Rate().SizeIn(l.Length+10*time.Second)/188)
		return exec.Command("ffmpeg", "-nostdin", "-v", "error", "-i", clip, "-c", "copy", "-f", "mpegts", "-muxrate", fmt.Sprint(int64(w.rate)),
			fmt.Sprintf("%s?pkt_size=%d&bitrate=%d&burst_bits=1000000&fifo_size=%d", url(p.out), packetSize, w.rate, packets))
	})(l, w, paths)
}}
