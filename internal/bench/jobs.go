//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"evenflow/internal/capture"
	"evenflow/internal/probe"
	"evenflow/pacer"
)

// job is a task on a file, timed from start to end. In its commands, IN is the file and OUT a scratch
// file. The last command is the peer that the others are compared with.
type job struct {
	name     string
	prepare  func(path string) error
	commands []string
}

func allJobs() []job {
	const tshark = "tshark -n -r IN -q -o rtp.heuristic_rtp:TRUE -z rtp,streams"
	analyze := []string{"evenflow analyze IN", "evenflow analyze IN --html OUT", tshark}
	return []job{
		{"Analyze 1 GB, 750,000 RTP packets in 4 flows", rtpCapture(4, 750_000, 1316), analyze},
		{"Analyze 230 MB, a million voice packets in 1000 flows", rtpCapture(1000, 1_000_000, 172), analyze},
		{"Convert 10 minutes of 4 Mb/s to 8 Mb/s", longClip, []string{
			"evenflow relay IN OUT --rate 8M", "ffmpeg -nostdin -v error -i IN -c copy -muxrate 8000000 -f mpegts OUT",
		}},
	}
}

func rtpCapture(flows, packets, size int) func(string) error {
	return func(path string) error {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		buffered := bufio.NewWriter(file)
		out := capture.NewRecordWriter()
		_, err = buffered.Write(capture.FileHeader())
		var encoders []*probe.Encoder
		for range flows {
			encoders = append(encoders, probe.NewEncoder(pacer.BitrateOf(pacer.Size(size*packets/flows), 25*time.Second), 3, size))
		}
		d := capture.Datagram{From: netip.MustParseAddrPort("192.0.2.1:40000")}
		for frame := 0; packets > 0 && err == nil; frame++ {
			d.At = max(d.At, pacer.Time(probe.FrameInterval)*pacer.Time(frame+1))
			for i, e := range encoders {
				d.To = netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), uint16(20_000+2*i))
				e.Frame(func(packet []byte) {
					packets--
					if packets >= 0 && err == nil {
						d.At, d.Data = d.At.Add(time.Microsecond), packet
						err = out.Write(buffered, &d)
					}
				})
			}
		}
		return errors.Join(err, buffered.Flush(), file.Close())
	}
}

// encodeTestClip writes so many seconds of 4 Mb/s H.264 and AAC, with peaks of 15 Mb/s.
func encodeTestClip(path string, seconds int) error {
	return run("ffmpeg", "-f", "lavfi", "-i", "testsrc2=s=1280x720:r=25,noise=alls=12:allf=t:enable='between(mod(t,4),2,2.6)'",
		"-f", "lavfi", "-i", "sine=r=48000", "-t", fmt.Sprint(seconds), "-c:v", "libx264", "-preset", "veryfast", "-crf", "22",
		"-maxrate", "6M", "-bufsize", "4M", "-g", "25", "-bf", "2", "-c:a", "aac", "-b:a", "128k", path)
}

func longClip(path string) error {
	short := path + ".mp4"
	defer os.Remove(short)
	if err := encodeTestClip(short, 8); err != nil {
		return err
	}
	return run("ffmpeg", "-stream_loop", "74", "-i", short, "-c", "copy", "-f", "mpegts", path)
}

// timeJob times a job's commands in turn, and prints their table.
func (ws *workspace) timeJob(j job) error {
	in, out := filepath.Join(ws.dir, "in"), filepath.Join(ws.dir, "out")
	defer os.Remove(in)
	if err := j.prepare(in); err != nil {
		return err
	}
	syscall.Sync() // so that writing it back disturbs no run
	seconds, megabytes := make([][]float64, len(j.commands)), make([]float64, len(j.commands))
	for range ws.Runs {
		for i, line := range j.commands {
			words := strings.Fields(strings.NewReplacer("evenflow", ws.evenflow, "IN", in, "OUT", out).Replace(line))
			command, began := exec.Command(words[0], words[1:]...), time.Now()
			if output, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", line, err, output)
			}
			seconds[i] = append(seconds[i], time.Since(began).Seconds())
			megabytes[i] = max(megabytes[i], float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
			_ = os.Remove(out)
		}
	}
	middle := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	fmt.Printf("\n### %s\n\n| | seconds | MB | times the peer's speed |\n|---|--:|--:|--:|\n", j.name)
	for i, line := range j.commands {
		fmt.Printf("| `%s` | %.2f | %.0f | %.1f |\n", line, middle(seconds[i]), megabytes[i], middle(seconds[len(seconds)-1])/middle(seconds[i]))
	}
	return nil
}
