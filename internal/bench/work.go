//go:build linux

package main

import (
	"slices"

	"evenflow/pacer"
)

// work is one table: a load, and who is measured on it.
type work struct {
	name       string
	rates      []pacer.Bitrate // one for each stream
	content    content
	contenders []contender

	fill    bool
	outputs int           // of each stream, if more than one
	viewers int           // in place of outputs
	link    pacer.Bitrate // for the daemon
	busy    bool          // an x264 encode competes for the CPUs
}

func streams(count int, rate pacer.Bitrate) []pacer.Bitrate {
	return slices.Repeat([]pacer.Bitrate{rate}, count)
}

func allWork() []work {
	const k, m = pacer.Kbps, pacer.Mbps
	normal, usual := relay("normal"), video(packetSize)
	everyone := []contender{normal, daemon, scraped, relay("max"), relay("eco"), ffmpeg, multicat, tbf, pion, spin}
	beside, alone, many := []contender{normal, ffmpeg}, []contender{normal}, []contender{daemon}
	crowded := []contender{normal, relay("eco"), ffmpeg}
	return []work{
		{name: "One stream, 10 Mb/s", rates: streams(1, 10*m), content: usual, contenders: everyone},
		{name: "One stream, 100 Mb/s", rates: streams(1, 100*m), content: usual, contenders: everyone},
		{name: "Transport stream, 10 Mb/s", rates: streams(1, 10*m), content: transportStream, contenders: beside},
		{name: "Transport stream, 100 Mb/s", rates: streams(1, 100*m), content: transportStream, contenders: beside},
		{name: "No input", rates: streams(1, 100*m), contenders: []contender{normal, relay("max"), relay("eco")}},
		{name: "WebRTC, one viewer at 4 Mb/s", rates: streams(1, 4*m), content: h264, viewers: 1, contenders: []contender{normal, pionWHEP}},
		{name: "WebRTC, 50 viewers at 4 Mb/s", rates: streams(1, 4*m), content: h264, viewers: 50, contenders: []contender{normal, pionWHEP}},
		{name: "100 streams of 4 Mb/s", rates: streams(100, 4*m), content: usual, contenders: []contender{daemon, ffmpeg}},
		{name: "200 streams of 4 Mb/s", rates: streams(200, 4*m), content: usual, contenders: many},
		{name: "2000 streams of 64 kb/s", rates: streams(2000, 64*k), content: video(172), contenders: many},
		{name: "Flat out, 1 Gb/s", rates: streams(1, 1000*m), content: usual, contenders: alone},
		{name: "Flat out, 2 Gb/s", rates: streams(1, 2000*m), content: usual, contenders: alone},
		{name: "Filled RTP, 10 Mb/s", rates: streams(1, 10*m), content: sparseVideo, fill: true, contenders: alone},
		{name: "Voice, 64 kb/s", rates: streams(1, 64*k), content: video(172), contenders: alone},
		{name: "200-byte packets, 10 Mb/s", rates: streams(1, 10*m), content: video(200), contenders: alone},
		{name: "Mixed sizes, 10 Mb/s", rates: streams(1, 10*m), content: video(1400, 120, 900, 1400, 300), contenders: alone},
		{name: "Jumbo datagrams, 100 Mb/s", rates: streams(1, 100*m), content: video(8972), contenders: alone},
		{name: "50 outputs, 4 Mb/s", rates: streams(1, 4*m), content: usual, outputs: 50, contenders: alone},
		{name: "Mixed rates on a link of 100 Mb/s", rates: []pacer.Bitrate{m, 3 * m, 8 * m, 19 * m, 40 * m}, link: 100 * m, content: usual, contenders: many},
		{name: "Beside an x264 encode, 10 Mb/s", rates: streams(1, 10*m), content: usual, busy: true, contenders: crowded},
		{name: "Beside an x264 encode, 100 Mb/s", rates: streams(1, 100*m), content: usual, busy: true, contenders: crowded},
	}
}
