//go:build linux

package main

import (
	"slices"
	"time"

	"evenflow/pacer"
)

// workload is a load and the contenders that are measured on it. Each gives one table.
type workload struct {
	name       string
	rates      []pacer.Bitrate // one for each stream
	content    content
	contenders []contender

	once    time.Duration // if set, there is one run of this length
	outputs int           // of each stream, if more than one
	viewers int           // in place of outputs
	link    pacer.Bitrate // for the daemon
	busy    bool          // an x264 encode competes for the CPUs
	reloads bool          // the last stream is changed by reloads, and only the others are measured
}

func streams(count int, rate pacer.Bitrate) []pacer.Bitrate {
	return slices.Repeat([]pacer.Bitrate{rate}, count)
}

func allWorkloads() []workload {
	const k, m = pacer.Kbps, pacer.Mbps
	normal, usual := relay("normal"), video(packetSize)
	everyone := append(eachKind(normal, daemon, relay("max"), relay("eco")), scraped, ffmpeg, multicat, tbf, pion, spin)
	alone, many, cost := []contender{normal}, []contender{daemon}, []contender{ecoDaemon}
	crowded := []contender{normal, withTS(normal), ffmpeg}
	return []workload{
		{name: "One stream, 10 Mb/s", rates: streams(1, 10*m), content: usual, contenders: everyone},
		{name: "One stream, 100 Mb/s", rates: streams(1, 100*m), content: usual, contenders: everyone},
		{name: "100 streams of 4 Mb/s", rates: streams(100, 4*m), content: usual, contenders: append(eachKind(daemon), ffmpeg)},
		{name: "200 streams of 4 Mb/s", rates: streams(200, 4*m), content: usual, contenders: eachKind(daemon)},
		{name: "Flat out, 1 Gb/s", rates: streams(1, 1000*m), content: usual, contenders: eachKind(normal, daemon)},
		{name: "Flat out, 2 Gb/s", rates: streams(1, 2000*m), content: usual, contenders: []contender{normal, spin}},
		{name: "Rate over a minute, 10 Mb/s", rates: streams(1, 10*m), content: usual, once: time.Minute, contenders: []contender{normal, filled(daemon), withTS(normal)}},
		{name: "No input", rates: streams(1, 100*m), contenders: []contender{normal, daemon, relay("max"), relay("eco")}},
		{name: "WebRTC, one viewer at 4 Mb/s", rates: streams(1, 4*m), content: h264, viewers: 1, contenders: []contender{normal, pionWHEP}},
		{name: "WebRTC, 50 viewers at 4 Mb/s", rates: streams(1, 4*m), content: h264, viewers: 50, contenders: []contender{normal, pionWHEP}},
		{name: "Voice, 64 kb/s", rates: streams(1, 64*k), content: video(172), contenders: alone},
		{name: "200-byte packets, 10 Mb/s", rates: streams(1, 10*m), content: video(200), contenders: alone},
		{name: "Mixed sizes, 10 Mb/s", rates: streams(1, 10*m), content: video(1400, 120, 900, 1400, 300), contenders: alone},
		{name: "Jumbo datagrams, 100 Mb/s", rates: streams(1, 100*m), content: video(8972), contenders: alone},
		{name: "50 outputs, 4 Mb/s", rates: streams(1, 4*m), content: usual, outputs: 50, contenders: alone},
		{name: "Mixed rates on a link of 100 Mb/s", rates: []pacer.Bitrate{m, 3 * m, 8 * m, 19 * m, 40 * m}, link: 100 * m, content: usual, contenders: many},
		{name: "2000 streams of 64 kb/s", rates: streams(2000, 64*k), content: video(172), contenders: many},
		{name: "Beside an x264 encode, 10 Mb/s", rates: streams(1, 10*m), content: usual, busy: true, contenders: crowded},
		{name: "Beside an x264 encode, 100 Mb/s", rates: streams(1, 100*m), content: usual, busy: true, contenders: crowded},
		{name: "10 Mb/s beside reloads of 100 Mb/s", rates: []pacer.Bitrate{10 * m, 100 * m}, content: usual, reloads: true, contenders: []contender{daemon, withTS(daemon)}},
		{name: "10 Mb/s beside reloads of 1 Gb/s", rates: []pacer.Bitrate{10 * m, 1000 * m}, content: usual, reloads: true, contenders: []contender{daemon, withTS(daemon)}},
		{name: "Cost of 16 Mb/s in one stream", rates: streams(1, 16*m), content: video(172), contenders: cost},
		{name: "Cost of 16 Mb/s in 100 streams", rates: streams(100, 160*k), content: video(172), contenders: cost},
		{name: "Cost of 16 Mb/s in 2000 streams", rates: streams(2000, 8*k), content: video(172), contenders: cost},
		{name: "Cost of 2000 streams with no input", rates: streams(2000, 8*k), contenders: cost},
	}
}

// eachKind returns each contender three times: on the workload's own RTP, on padded RTP and on a
// transport stream.
func eachKind(ours ...contender) []contender {
	all := slices.Clone(ours)
	for _, kind := range []func(contender) contender{filled, withTS} {
		for _, c := range ours {
			all = append(all, kind(c))
		}
	}
	return all
}

func filled(c contender) contender {
	c.name, c.content = c.name+", filled", &sparseVideo
	return c
}

func withTS(c contender) contender {
	c.name, c.content = c.name+", TS", &transportStream
	return c
}
