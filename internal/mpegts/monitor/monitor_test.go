package monitor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"evenflow/internal/mpegts"
	"evenflow/internal/tstest"
)

const (
	pmtPID, videoPID, audioPID = 0x1001, 0x100, 0x101

	ms = tstest.Second / 1000
)

// recipe describes a compliant stream with one packet in each millisecond. Its PAT, PMT, PCR and video frame come every 20 ms.
type recipe struct {
	length               int // in ms, as are all its times
	videoLead, audioLead int
	videoPackets         int
	// From 1 s on, these are left out until so long after the last.
	patGap, pmtGap, pcrGap, ptsGap int
	audioEnds                      int
	// At 1 s the clock jumps so far. flagged sets the discontinuity_indicator on the next PCR.
	jump    int
	flagged bool
	// extra adds packets at 1 s, and meddle changes the PID's first packet from then on.
	extra  func(*tstest.Broadcast) []byte
	pid    mpegts.PID
	meddle func(p []byte) []byte
}

func (r recipe) build() (stream []byte) {
	const event = 1000
	b, counter := tstest.NewBroadcast(tstest.NewService(1)), uint8(15)
	pat := tstest.Section(0, 1, 0, []byte{0, 1, 0xf0, 0x01})
	pmt := tstest.Section(2, 1, 0, []byte{0xe1, 0, 0xf0, 0, tstest.H264, 0xe1, 0, 0xf0, 0, tstest.MPEGAudio, 0xe1, 1, 0xf0, 0})
	const lowLevel = "\x00\x00\x00\x01\x09\xf0\x00\x00\x00\x01\x67\x42\xc0\x0b\xda\x02\x80\xf6\x40\x00\x00\x01\x41"
	var video, rest []byte
	for now := range r.length {
		clock := int64(now+5000) * ms
		if now >= event {
			clock += int64(r.jump) * ms
		}
		tick := now - now%20
		inGap := func(gap int) bool { return tick >= event && tick < event-20+gap }
		if now%24 == 0 && (r.audioEnds == 0 || now <= r.audioEnds) {
			rest = b.PES(rest, audioPID, tstest.PES(0xc0, clock+int64(r.audioLead)*ms, append([]byte{0xff, 0xfd, 0x84, 0x04}, make([]byte, 380)...)))
		}
		if now == event && r.extra != nil {
			rest = append(rest, r.extra(b)...)
		}
		p := tstest.Nulls(nil, 1)
		switch slot := now % 20; {
		case slot == 0 && !inGap(r.pcrGap):
			pcr := mpegts.PCRPacket(videoPID, counter)
			pcr.SetPCR(mpegts.Ticks(clock))
			pcr.SetDiscontinuity(r.flagged && tick >= event)
			p, r.flagged = pcr[:], r.flagged && tick < event
		case slot == 1 && !inGap(r.patGap):
			p = b.Section(nil, 0, pat)
		case slot == 2 && !inGap(r.pmtGap):
			p = b.Section(nil, pmtPID, pmt)
		case slot == 3 && tick%60 == 20 && !inGap(r.ptsGap), slot == 3 && tick == event-20+r.ptsGap:
			video = b.PES(nil, videoPID, tstest.PES(0xe0, clock+int64(r.videoLead)*ms, []byte(lowLevel+strings.Repeat("x", 184*(r.videoPackets-1)))))
			fallthrough
		case slot > 3 && len(video) > 0:
			p, video, counter = video[:mpegts.PacketSize], video[mpegts.PacketSize:], counter+1
		case slot > 3 && len(rest) > 0:
			p, rest = rest[:mpegts.PacketSize], rest[mpegts.PacketSize:]
		}
		if now >= event && r.meddle != nil && (*mpegts.Packet)(p).PID() == r.pid {
			p, r.meddle = r.meddle(slices.Clone(p)), nil
		}
		stream = append(stream, p...)
	}
	return stream
}

func watch(timing Timing, stream []byte) *Monitor {
	m, f := New(timing), mpegts.NewFramer()
	put := func(p *mpegts.Packet) { m.Put(p, f.Skipped()) }
	for i, b := range slices.Collect(slices.Chunk(stream, mpegts.PacketSize)) {
		m.Arrive(time.Duration(i) * time.Millisecond)
		f.Write(b, false, put)
	}
	f.Flush(put)
	m.Finish()
	return m
}

func failures(m *Monitor) string {
	var all []string
	for _, e := range m.Errors() {
		all = append(all, fmt.Sprintf("%v %d", e.Check, int16(e.PID)))
	}
	return strings.Join(all, ", ")
}

func change(pid mpegts.PID, f func(p []byte)) func(*recipe) {
	return func(r *recipe) { r.pid, r.meddle = pid, func(p []byte) []byte { f(p); return p } }
}

func section(pid uint16, s []byte) func(*recipe) {
	return func(r *recipe) { r.extra = func(b *tstest.Broadcast) []byte { return b.Section(nil, pid, s) } }
}

func shiftPCR(ticks mpegts.Ticks) func(*recipe) {
	return change(videoPID, func(b []byte) {
		p := (*mpegts.Packet)(b)
		pcr, _ := p.PCR()
		p.SetPCR(pcr + ticks)
	})
}

func TestEachCheckFailsAloneAndOnlyBeyondItsLimit(t *testing.T) {
	cat, sdt := tstest.Section(1, 0xffff, 0, nil), tstest.Section(0x42, 1, 0, []byte{0, 1, 0xff})
	damaged := slices.Clone(sdt)
	damaged[8]++
	longEIT := tstest.Section(0x50, 1, 0, make([]byte, 4000))
	damagedEIT := slices.Clone(longEIT)
	damagedEIT[3000]++
	for name, c := range map[string]struct {
		passes, fails func(*recipe)
		want          string
	}{
		"sync byte": {
			change(mpegts.NullPID, func(p []byte) { p[9] = 0 }), change(mpegts.NullPID, func(p []byte) { p[0] = 0 }), "Sync_byte_error -1"},
		// The standard's sync is lost by way of wrong sync bytes.
		"sync loss": {func(*recipe) {}, func(r *recipe) { r.pid, r.meddle = mpegts.NullPID, func(p []byte) []byte { return append(p, 1, 2, 3) } },
			"TS_sync_loss -1, Sync_byte_error -1"},
		"PAT late":      {func(r *recipe) { r.patGap = 500 }, func(r *recipe) { r.patGap = 520 }, "PAT_error 0"},
		"PAT scrambled": {change(0, func(p []byte) { p[1] |= 0x20 }), change(0, func(p []byte) { p[3] |= 0x80 }), "PAT_error 0"},
		"PAT's PID":     {func(*recipe) {}, change(0, func(p []byte) { copy(p[5:], sdt); p[5+len(sdt)] = 0xff }), "PAT_error 0"},
		"PMT late":      {func(r *recipe) { r.pmtGap = 500 }, func(r *recipe) { r.pmtGap = 520 }, "PMT_error 4097"},
		"PMT scrambled": {func(*recipe) {}, change(pmtPID, func(p []byte) { p[3] |= 0x80 }), "PMT_error 4097"},
		"loss":          {func(*recipe) {}, change(audioPID, func(p []byte) { copy(p, mpegts.NullPacket[:]) }), "Continuity_count_error 257"},
		"repeats": {
			func(r *recipe) {
				r.extra = func(b *tstest.Broadcast) []byte { return slices.Repeat(b.Section(nil, 0x11, sdt), 2) }
			},
			func(r *recipe) {
				r.extra = func(b *tstest.Broadcast) []byte { return slices.Repeat(b.Section(nil, 0x11, sdt), 3) }
			}, "Continuity_count_error 17"},
		"PID missing":      {func(r *recipe) { r.audioEnds = r.length - 4990 }, func(r *recipe) { r.audioEnds = r.length - 5050 }, "PID_error 257"},
		"error indicator":  {func(*recipe) {}, change(audioPID, func(p []byte) { p[1] |= 0x80 }), "Transport_error 257"},
		"CRC":              {section(0x11, sdt), section(0x11, damaged), "CRC_error 17"},
		"long CRC":         {section(0x12, longEIT), section(0x12, damagedEIT), "CRC_error 18"},
		"PCR late":         {func(r *recipe) { r.pcrGap = 100 }, func(r *recipe) { r.pcrGap, r.flagged = 120, true }, "PCR_repetition_error 256"},
		"PCR jumps on":     {func(r *recipe) { r.jump, r.flagged = 3000, true }, func(r *recipe) { r.jump = 3000 }, "PCR_discontinuity_indicator_error 256"},
		"PCR jumps back":   {func(r *recipe) { r.jump, r.flagged = -30, true }, func(r *recipe) { r.jump = -30 }, "PCR_discontinuity_indicator_error 256"},
		"PCR a little off": {shiftPCR(13), shiftPCR(15), "PCR_accuracy_error 256"},
		"PCR far off":      {func(*recipe) {}, shiftPCR(2 * mpegts.Millisecond), "PCR_accuracy_error 256"},
		"PTS late":         {func(r *recipe) { r.ptsGap = 700 }, func(r *recipe) { r.ptsGap = 720 }, "PTS_error 256"},
		"CAT's PID":        {section(1, cat), section(1, sdt), "CAT_error 1"},
		"main buffer":      {func(r *recipe) { r.audioLead = 210 }, func(r *recipe) { r.audioLead = 235 }, "Buffer_error 257"},
		"transport buffer": {func(r *recipe) { r.videoPackets = 2 }, func(r *recipe) { r.videoPackets = 3 }, "Buffer_error 256"},
		"late frame":       {func(r *recipe) { r.videoLead = 2 }, func(r *recipe) { r.videoLead = 0 }, "Buffer_error 256"},
		"long wait":        {func(r *recipe) { r.videoLead = 9999 }, func(r *recipe) { r.videoLead = 10_001 }, "Data_delay_error 256"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, timing := range []Timing{ByArrival, ByPCR} {
				for want, change := range map[string]func(*recipe){"": c.passes, c.want: c.fails} {
					r := usual()
					change(&r)
					if got := failures(watch(timing, r.build())); got != want {
						t.Errorf("with timing %d: got %q, want %q", timing, got, want)
					}
				}
			}
		})
	}
}

func usual() recipe { return recipe{length: 8000, videoLead: 300, audioLead: 100, videoPackets: 1} }

func TestScrambledPacketsNeedACAT(t *testing.T) {
	for _, c := range []struct {
		length int
		cat    bool
		want   string
	}{{4900, false, ""}, {5200, false, "CAT_error 1"}, {8000, true, ""}} {
		r := usual()
		if r.length = c.length; c.cat {
			section(1, tstest.Section(1, 0xffff, 0, nil))(&r)
		}
		stream := r.build()
		for p := range slices.Chunk(stream, mpegts.PacketSize) {
			if (*mpegts.Packet)(p).PID() == audioPID {
				p[3] |= 0x80
			}
		}
		for _, timing := range []Timing{ByArrival, ByPCR} {
			if got := failures(watch(timing, stream)); got != c.want {
				t.Errorf("%+v, with timing %d: got %q", c, timing, got)
			}
		}
	}
}

func TestWhatStaysMissingCountsOnceAndLasts(t *testing.T) {
	r := usual()
	r.patGap = 4000
	for _, timing := range []Timing{ByArrival, ByPCR} {
		m := watch(timing, r.build())
		e := m.Errors()[0]
		if e.Count != 1 || e.First != 1481*time.Millisecond || e.Last != 4981*time.Millisecond || !e.Causes.Curable() || m.Tallies[PATError].Serial < 50 {
			t.Errorf("with timing %d: %+v", timing, e)
		}
	}
}

func TestContentsAreListed(t *testing.T) {
	m := watch(ByPCR, usual().build())
	const want = "[{{0 PAT} 0 400} {{256 H.264} 1 533} {{257 MPEG audio} 1 1002} {{4097 PMT} 1 400} {{8191 nulls} 0 5665}]"
	if got := fmt.Sprint(m.Usage()); got != want || len(m.Programmes) != 1 || *m.Programmes[0].PCRPID != videoPID || m.Clocks[0].Rate != 1_504_000 {
		t.Errorf("%s; %+v; %+v", got, m.Programmes, m.Clocks[0])
	}
}

func TestLengthRunsOnWhenThePCRChangesPID(t *testing.T) {
	var stream []byte
	for _, number := range []uint16{1, 2, 1} {
		b := tstest.NewBroadcast(tstest.NewService(number))
		for range 100 {
			stream = b.Frame(stream, 3000)
		}
	}
	m := watch(ByPCR, stream)
	if got := failures(m); (m.now-12*time.Second).Abs() > 100*time.Millisecond || strings.Contains(got, "PID_error") || strings.Contains(got, "PMT_error") || strings.Contains(got, "repetition") {
		t.Errorf("it lasts %v, and has %s", m.now, got)
	}
}

func TestRestartIsNoError(t *testing.T) {
	m, r := New(ByPCR), usual()
	r.length = 1010
	for range 3 {
		for p := range slices.Chunk(r.build(), mpegts.PacketSize) {
			m.Put((*mpegts.Packet)(p), 0)
		}
		m.Restart(ByPCR)
	}
	if got := failures(m); got != "" {
		t.Error(got)
	}
}

func TestNothingIsAllocatedForAPacket(t *testing.T) {
	r := usual()
	r.length, r.audioLead = 40_000, 400
	packets, m := slices.Collect(slices.Chunk(r.build(), mpegts.PacketSize)), New(ByArrival)
	next := 0
	if n := testing.AllocsPerRun(1, func() {
		for range 20_000 {
			m.Arrive(time.Duration(next) * time.Millisecond)
			m.Put((*mpegts.Packet)(packets[next]), 0)
			next++
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzMonitor(f *testing.F) {
	f.Add([]byte{0, 1, 0x80, 20, 6, 0xff, 2, 17, 3}, false)
	r := usual()
	r.length = 256
	clean := r.build()
	// Each three bytes of the script change one byte of a packet.
	f.Fuzz(func(t *testing.T, script []byte, byPCR bool) {
		stream := slices.Clone(clean)
		for edit := range slices.Chunk(script[:len(script)/3*3], 3) {
			stream[int(edit[0])*mpegts.PacketSize+int(edit[1])%48] ^= edit[2]
		}
		for p := range slices.Chunk(stream, mpegts.PacketSize) { // so that changed tables are believed
			if length := int(p[7]) + 3; p[1]&0x40 != 0 && p[4] == 0 && length >= 12 && length < 180 && len(script)%2 == 0 {
				copy(p[5:], tstest.Section(p[5], uint16(p[8])<<8|uint16(p[9]), p[10]>>1&31, p[13:5+length-4]))
			}
		}
		timing := map[bool]Timing{true: ByPCR}[byPCR]
		m := watch(timing, slices.Concat(stream, clean, stream))
		for _, e := range m.Errors() {
			if e.Count == 0 || e.First < 0 || e.Last < e.First {
				t.Fatalf("%+v", e)
			}
		}
	})
}

func TestContentThatDiesInAFileIsMissedToItsEnd(t *testing.T) {
	r := usual()
	r.length = 2000
	m := watch(ByPCR, tstest.Nulls(r.build(), 10_000))
	if got := failures(m); got != "PAT_error 0, PMT_error 4097, PID_error 256, PID_error 257, PCR_repetition_error 256" || m.now < 11*time.Second {
		t.Errorf("in %v: %s", m.now, got)
	}
}

func TestWaitForAStreamsFirstPacketIsNoGapBetweenTimeStamps(t *testing.T) {
	stream := usual().build()
	for p := range slices.Chunk(stream[:2016*mpegts.PacketSize], mpegts.PacketSize) {
		if (*mpegts.Packet)(p).PID() == audioPID {
			copy(p, mpegts.NullPacket[:])
		}
	}
	for _, timing := range []Timing{ByArrival, ByPCR} {
		if got := failures(watch(timing, stream)); got != "" {
			t.Errorf("with timing %d: %s", timing, got)
		}
	}
}

func TestStallIsCurableAndSilenceBeforeTheStreamIsNoError(t *testing.T) {
	m := New(ByArrival)
	m.Arrive(0)
	for i, p := range slices.Collect(slices.Chunk(usual().build(), mpegts.PacketSize)) {
		m.Arrive(time.Duration(2000+i+i/4000*900) * time.Millisecond)
		m.Put((*mpegts.Packet)(p), 0)
	}
	errors := m.Errors()
	if len(errors) != 5 || slices.ContainsFunc(errors, func(e *Error) bool { return !e.Causes.Curable() || e.First < 6*time.Second }) || !m.Tallies[PTSError].Others {
		t.Errorf("%s: %+v", failures(m), m.Tallies)
	}
}
