//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"evenflow/pacer"
)

const packetSize = 1316

// contender is a program that paces.
type contender struct {
	name string
	// fed is set if it relays what the benchmark sends. The others make their
	// own data, which spares them all input work.
	fed bool
	// content, if set, replaces the workload's content.
	content *content
	// commands returns the processes that carry the given paths.
	commands func(ws *workspace, w workload, paths []*path) ([]*exec.Cmd, error)
}

// path is one stream's ports on loopback.
type path struct {
	rate pacer.Bitrate
	in   uint16
	outs []uint16
}

func url(port uint16) string { return fmt.Sprintf("udp://127.0.0.1:%d", port) }

// web is the TCP port of a stream's WHEP or status page.
func (p *path) web() string { return fmt.Sprint("127.0.0.1:", p.in+4) }

func (p *path) outputs() (urls []string) {
	for _, port := range p.outs {
		urls = append(urls, url(port))
	}
	return urls
}

// each runs one process for each stream.
func each(command func(ws *workspace, w workload, p *path) (*exec.Cmd, error)) func(*workspace, workload, []*path) ([]*exec.Cmd, error) {
	return func(ws *workspace, w workload, paths []*path) (all []*exec.Cmd, _ error) {
		for _, p := range paths {
			c, err := command(ws, w, p)
			if err != nil {
				return nil, err
			}
			all = append(all, c)
		}
		return all, nil
	}
}

func relay(precision string) contender {
	return contender{name: strings.TrimSuffix("evenflow relay, "+precision, ", normal"), fed: true, commands: each(func(ws *workspace, w workload, p *path) (*exec.Cmd, error) {
		args := []string{"relay", "--rate", p.rate.String(), "--precision", precision, fmt.Sprint("--fill=", w.content.fill)}
		if w.viewers == 0 {
			return exec.Command(ws.evenflow, append(append(args, url(p.in)), p.outputs()...)...), nil
		}
		sdp := filepath.Join(ws.dir, "in.sdp")
		text := fmt.Sprintf("v=0\no=- 0 0 IN IP4 127.0.0.1\ns=-\nc=IN IP4 127.0.0.1\nt=0 0\nm=video %d RTP/AVP 96\n"+
			"a=rtpmap:96 H264/90000\na=fmtp:96 sprop-parameter-sets=Z0IAHg==,aM4G4g==\n", p.in)
		return exec.Command(ws.evenflow, append(args, sdp, "whep://"+p.web()+"/live")...), os.WriteFile(sdp, []byte(text), 0o644)
	})}
}

var (
	daemon = contender{name: "evenflow run", fed: true, commands: runDaemon("normal")}
	// The benchmark reads this one's three endpoints ten times a second.
	scraped = contender{name: "evenflow run, scraped", fed: true, commands: runDaemon("normal")}
	// The eco precision does not spin, so this one's CPU time is only the cost of its work.
	ecoDaemon = contender{name: "evenflow run, eco", fed: true, commands: runDaemon("eco")}
)

func runDaemon(precision string) func(*workspace, workload, []*path) ([]*exec.Cmd, error) {
	return func(ws *workspace, w workload, paths []*path) ([]*exec.Cmd, error) {
		var text strings.Builder
		fmt.Fprintf(&text, "[status]\nlisten = %q\n", paths[0].web())
		if w.link > 0 {
			fmt.Fprintf(&text, "[link]\nrate = \"%v\"\n", w.link)
		}
		for i, p := range paths {
			fmt.Fprintf(&text, "[[stream]]\nname = \"%d\"\ninput = %q\noutputs = %q\nrate = \"%v\"\nprecision = %q\nfill = %v\n",
				i, url(p.in), p.outputs(), p.rate, precision, w.content.fill)
		}
		return []*exec.Cmd{exec.Command(ws.evenflow, "run", "-c", ws.config())}, os.WriteFile(ws.config(), []byte(text.String()), 0o644)
	}
}

func (ws *workspace) config() string { return filepath.Join(ws.dir, "config.toml") }

var spin = contender{name: "spin loop (the floor)", commands: each(func(ws *workspace, _ workload, p *path) (*exec.Cmd, error) {
	return exec.Command(ws.self, "spin", fmt.Sprint(p.outs[0]), p.rate.String()), nil
})}

var pion = contender{name: "pion LeakyBucketPacer", fed: true, commands: each(func(ws *workspace, _ workload, p *path) (*exec.Cmd, error) {
	return exec.Command(ws.self, "pion", fmt.Sprint(p.in), fmt.Sprint(p.outs[0]), p.rate.String()), nil
})}

var pionWHEP = contender{name: "pion with its pacer", fed: true, commands: each(func(ws *workspace, _ workload, p *path) (*exec.Cmd, error) {
	return exec.Command(ws.self, "pion-whep", fmt.Sprint(p.in), p.web(), p.rate.String()), nil
})}

// tbf runs no process: the source sends straight to the tap, through the kernel's token bucket filter.
var tbf = contender{name: "tc tbf, one-packet burst", fed: true, commands: func(_ *workspace, _ workload, paths []*path) ([]*exec.Cmd, error) {
	const frame = packetSize + 42
	p := paths[0]
	p.in = p.outs[0]
	return nil, run("tc", strings.Fields(fmt.Sprintf("qdisc add dev lo root tbf rate %dbit burst %d limit 50000000", p.rate*frame/packetSize, frame+10))...)
}}

// clip returns a transport stream that outlasts a run, at a constant rate if one is given.
func (ws *workspace) clip(rate pacer.Bitrate) (string, error) {
	path := filepath.Join(ws.dir, fmt.Sprintf("clip%d.ts", rate))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	length := ws.Length + 20*time.Second // a hundred processes are slow to start
	if rate > 0 {
		length = ws.Length + 4*time.Second
	}
	return path, run("ffmpeg", "-f", "lavfi", "-i", "testsrc2=s=640x360:r=25", "-t", fmt.Sprint(length.Seconds()), "-c:v", "libx264",
		"-preset", "ultrafast", "-b:v", "2M", "-maxrate", "2M", "-bufsize", "500k", "-muxrate", fmt.Sprint(int64(max(rate, 1))), path)
}

// ffmpeg runs without -re and with a huge FIFO, which it fills at once and never empties.
var ffmpeg = contender{name: "ffmpeg at its best", commands: each(func(ws *workspace, w workload, p *path) (*exec.Cmd, error) {
	clip, err := ws.clip(0)
	length := ws.Length + 4*time.Second
	if len(w.rates) > 1 {
		length = ws.Length + 20*time.Second
	}
	packets := max(1_000_000, p.rate.Rate().SizeIn(length+time.Second)/188)
	return exec.Command("ffmpeg", "-nostdin", "-v", "error", "-i", clip, "-t", fmt.Sprint(length.Seconds()), "-c", "copy", "-f", "mpegts", "-muxrate", fmt.Sprint(int64(p.rate)),
		fmt.Sprintf("%s?pkt_size=%d&bitrate=%d&burst_bits=1000000&fifo_size=%d", url(p.outs[0]), packetSize, p.rate, packets)), err
})}

// multicat plays a constant-rate file, using timestamps that its companion program, ingests, computes
// beforehand.
var multicat = contender{name: "multicat", commands: each(func(ws *workspace, _ workload, p *path) (*exec.Cmd, error) {
	clip, err := ws.clip(p.rate)
	return exec.Command("multicat", "-U", clip, fmt.Sprint("127.0.0.1:", p.outs[0])), cmp.Or(err, run("ingests", "-p", "256", clip))
})}

func x264() *exec.Cmd {
	return exec.Command("ffmpeg", strings.Fields("-nostdin -v error -f lavfi -i testsrc2=s=1920x1080:r=25 -c:v libx264 -preset veryfast -f null -")...)
}
