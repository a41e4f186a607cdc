package webrtc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"evenflow/internal/endpoint"
	"evenflow/internal/engine"
	"evenflow/internal/media"
	"evenflow/internal/probe"
	"evenflow/internal/socket"
	"evenflow/internal/testkit"
	"evenflow/internal/timer"
	"evenflow/internal/wheptest"
	"evenflow/pacer"
	"evenflow/rtp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testBroadcast is a broadcast with a source: 300 kB key frames once a second, and audio that carries the time it was made.
type testBroadcast struct {
	*Broadcast
	url      string
	keyAsked atomic.Int64
}

func newTestBroadcast(t *testing.T, token string, rate pacer.Bitrate) *testBroadcast {
	hub, address := NewHub(&engine.Budget{}), endpoint.Web{Listen: fmt.Sprint("127.0.0.1:", testkit.Port(t)+1), Path: "/live"}
	s := &testBroadcast{url: "http://" + address.Listen + address.Path}
	var err error
	s.Broadcast, err = hub.Broadcast(address, ServerSettings{}, token, Pacing{Rate: rate, Buffer: 2e6, MaxViewers: 3, Precision: timer.Normal}, func() { s.keyAsked.Add(1) })
	testkit.Must(t, err)
	t.Cleanup(func() {
		s.Close(false)
		hub.Close()
	})
	return s
}

func every(t *testing.T, interval time.Duration, do func()) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(interval); ctx.Err() == nil; <-tick {
			do()
		}
	})
	t.Cleanup(func() { stop(); running.Wait() })
}

func (s *testBroadcast) startSource(t *testing.T) {
	pictures := media.FormatOf(media.H264)
	pictures.Parameters += ";sprop-parameter-sets=Z0IAHg==,aM4G4g=="
	s.Describe([]media.Format{pictures, media.FormatOf(media.Opus)})
	camera, microphone, ticks := rtp.NewSource(96), rtp.NewSource(111), uint32(0)
	every(t, 20*ms, func() {
		sound := binary.BigEndian.AppendUint64(make([]byte, rtp.HeaderSize), uint64(timer.Now()))
		microphone.Stamp(sound, ticks*960, false)
		s.RTP(media.Audio, sound)
		packets, unit := 2*int(1-ticks%2), byte(0x41)
		if ticks%50 == 0 {
			packets, unit = 300, 0x65
		}
		for i := range packets {
			packet := slices.Concat(make([]byte, rtp.HeaderSize), []byte{unit}, bytes.Repeat([]byte{0xaa}, 999))
			camera.Stamp(packet, ticks*1800, i == packets-1)
			s.RTP(media.Main, packet)
		}
		ticks++
	})
	testkit.Eventually(t, "the first frame", func() bool { _, err := s.published(); return err == nil })
}

func newViewer(t *testing.T, media func(socket.Datagram) bool) *wheptest.Viewer {
	v, err := wheptest.NewViewer()
	testkit.Must(t, err)
	batch := socket.NewBatch(probe.BatchSize)
	every(t, ms, func() { v.Poll(batch, media) })
	t.Cleanup(v.Close)
	return v
}

func keepAll(socket.Datagram) bool { return true }

// watch returns how many of a viewer's first video packets never came, and how long its audio waited.
func watch(t *testing.T, v *wheptest.Viewer) (lost int, audioWaits []time.Duration) {
	const packets = 1000
	seen, first := map[uint16]bool{}, -1
	for limit := time.After(testkit.Patience); ; {
		select {
		case <-limit:
			t.Fatalf("only %d packets came", len(seen))
		case p := <-v.Packets:
			if len(p.Payload) == 8 {
				audioWaits = append(audioWaits, timer.Now().Sub(pacer.Time(binary.BigEndian.Uint64(p.Payload))))
				continue
			}
			if first < 0 {
				first = int(p.SequenceNumber)
			}
			if n := p.SequenceNumber - uint16(first); n < packets {
				seen[n] = true
			} else if n > packets+400 && n < 1<<15 { // a second later, time enough for retransmissions
				slices.Sort(audioWaits)
				return packets - len(seen), audioWaits
			}
		}
	}
}

func TestPacingSavesKeyFramesFromABottleneck(t *testing.T) {
	testkit.Need(t, "tc")
	testkit.InOwnNetwork(t, []string{"link set lo mtu 1500"}, func() {
		for _, rate := range []pacer.Bitrate{pacer.Gbps, 4 * pacer.Mbps} {
			t.Run(rate.String(), func(t *testing.T) {
				// The queue holds under half a key frame, but all that a pacer short of CPU can owe (pacer.MaxDebt).
				testkit.Run(t, "tc", strings.Fields("qdisc add dev lo root tbf rate 6mbit burst 3000 limit 140000")...)
				defer testkit.Run(t, "tc", strings.Fields("qdisc del dev lo root")...)
				s := newTestBroadcast(t, "", rate)
				s.startSource(t)
				v := newViewer(t, keepAll)
				testkit.Must(t, v.Join(s.url))
				_, waits := watch(t, v)
				queue := testkit.Run(t, "tc", strings.Fields("-s qdisc show dev lo")...)
				t.Logf("audio waited %v at the median, %v at p99 and %v at most, through\n%s", waits[len(waits)/2], waits[len(waits)*99/100], waits[len(waits)-1], queue)
				if paced := rate < pacer.Gbps; strings.Contains(queue, "(dropped 0,") != paced {
					t.Error("packets should be lost exactly when they are not paced")
				}
			})
		}
	})
}

func TestRetransmissionsRepairLoss(t *testing.T) {
	t.Parallel()
	s, random := newTestBroadcast(t, "", 4*pacer.Mbps), rand.New(rand.NewPCG(1, 2))
	s.startSource(t)
	v := newViewer(t, func(socket.Datagram) bool { return random.IntN(100) >= 2 })
	testkit.Must(t, v.Join(s.url))
	if lost, _ := watch(t, v); lost > 0 || s.Stats().Retransmitted < 10 || s.keyAsked.Load() == 0 {
		t.Errorf("%d lost: %+v", lost, s.Stats())
	}
}

func TestVanishedViewerIsCleanedUpAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	s := newTestBroadcast(t, "", 4*pacer.Mbps)
	s.startSource(t)
	gone, staying := newViewer(t, keepAll), newViewer(t, keepAll)
	testkit.Must(t, cmp.Or(gone.Join(s.url), staying.Join(s.url)))
	testkit.Eventually(t, "both viewers", func() bool { return s.Stats().Viewers == 2 })
	gone.Vanish()
	if lost, _ := watch(t, staying); lost > 0 {
		t.Errorf("%d lost", lost)
	}
	testkit.Eventually(t, "one viewer", func() bool { return s.Stats().Viewers == 1 })
}

type reply struct {
	status int
	header http.Header
}

func ask(t *testing.T, method, url, body string, headers ...string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testkit.Must(t, err)
	request.Header.Set("Content-Type", "application/sdp")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	testkit.Must(t, err)
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); strings.Contains(string(text), "sesame") {
		t.Errorf("%s %s shows the token", method, url)
	}
	return reply{response.StatusCode, response.Header}
}

func TestHTTPRulesAndGuards(t *testing.T) {
	t.Parallel()
	open, locked := newTestBroadcast(t, "", pacer.Mbps), newTestBroadcast(t, "sesame", pacer.Mbps)
	offer := newViewer(t, keepAll).Offer()
	expect := func(status int, r reply) reply {
		t.Helper()
		if r.status != status {
			t.Errorf("got %d, want %d", r.status, status)
		}
		return r
	}
	if expect(409, ask(t, "POST", open.url, offer)).header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	open.startSource(t)
	locked.startSource(t)
	expect(200, ask(t, "GET", locked.url, ""))
	expect(404, ask(t, "POST", open.url+"s", offer))
	expect(400, ask(t, "POST", open.url, "hello"))
	expect(406, ask(t, "POST", open.url, strings.ReplaceAll(offer, "a=recvonly", "a=sendonly")))
	expect(415, ask(t, "POST", open.url, offer, "Content-Type", "text/plain"))
	expect(413, ask(t, "POST", open.url, offer+strings.Repeat("a=x\r\n", 20_000)))
	expect(403, ask(t, "POST", open.url, offer, "Origin", "http://elsewhere.test"))
	expect(403, ask(t, "POST", open.url, offer, "Origin", "http://rebound.test", "Host", "rebound.test"))
	expect(401, ask(t, "POST", locked.url, offer, "Authorization", "Bearer sesam"))
	if expect(204, ask(t, "OPTIONS", locked.url, "", "Origin", "http://elsewhere.test")).header.Get("Access-Control-Allow-Origin") != "*" {
		t.Error("no CORS")
	}
	session := strings.TrimSuffix(locked.url, "/live") +
		expect(201, ask(t, "POST", locked.url, offer, "Authorization", "Bearer sesame", "Origin", "http://elsewhere.test")).header.Get("Location")
	expect(405, ask(t, "PATCH", session, "", "Authorization", "Bearer sesame"))
	expect(401, ask(t, "DELETE", session, ""))
	expect(200, ask(t, "DELETE", session, "", "Authorization", "Bearer sesame"))
	expect(404, ask(t, "DELETE", session, "", "Authorization", "Bearer sesame"))
	for _, status := range []int{201, 201, 201, 503} {
		expect(status, ask(t, "POST", open.url, offer))
	}
}
