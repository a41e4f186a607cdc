package cbr

import (
	"math"
	"time"

	"evenflow/internal/meter"
	"evenflow/internal/mpegts"
	"evenflow/pacer"
)

const (
	// While a live source is on air, what has come is put into its lanes over about admitTime, a little
	// with each datagram. Doing that in a burst, as the input comes, would hold up other streams.
	admitTime = 40 * millisecond
	// Otherwise so many packets are, for each that comes in or goes out.
	admitsPerPacket = 2
	// A file or pipe is read no further ahead than this in the source's time.
	longestReadAhead = 9 * second
)

// Shaper turns a transport stream into one of constant rate. It has no goroutine, lock or clock. It allocates
// when a queue is longer than ever before, or the stream's PIDs, tables or time bases change, but never for a packet.
type Shaper struct {
	Config
	// Observe, if set, is shown each packet of the source as it comes, with the bytes just before it that were in no packet.
	Observe func(p *mpegts.Packet, skipped int)

	session
	latencyControl

	framer   *mpegts.Framer
	tracks   tracks
	timeline timeline
	demux    demux
	mux      mux
	verbatim *verbatim // takes the place of the last two if the rate is the source's
	clock    sendClock
	advice   advice
	stats    Stats

	arrived  pacer.Time // of the latest Put
	accept   func(*mpegts.Packet)
	datagram []byte
	err      error
}

// NewShaper returns a shaper that has seen no input.
func NewShaper(c Config) *Shaper {
	s := &Shaper{framer: mpegts.NewFramer(), advice: advice{demand: meter.NewDemand()}}
	s.timeline.tracks, s.mux.stats, s.accept = &s.tracks, &s.stats, s.take
	s.demux = demux{timeline: &s.timeline, mux: &s.mux, stats: &s.stats, advice: &s.advice, shared: s.tracks.pools.newLane()}
	s.demux.shared.treat(treatment{class: data}, false)
	s.timeline.frontierIndex = -1
	s.fullAt, s.mux.nextChores, s.mux.peaksUntil, s.mux.overload.troubled = always, always, always, always
	if c.Rate == 0 {
		s.verbatim = &verbatim{}
	}
	s.clock.forget()
	s.Reconfigure(c)
	return s
}

// Reconfigure changes anything but whether the rate is the source's. What is queued stays, and the clocks run on
// without a break, unless the latency is raised. To change the Input, call Replace first.
func (s *Shaper) Reconfigure(c Config) {
	latency := mpegts.TicksIn(c.Latency)
	if lead := max(s.lead, s.lastLead, s.clock.latency); latency > lead && s.state == sending && s.stats.Live && s.attached {
		s.delay(latency-lead, true)
	}
	s.Config, s.clock.latency, s.advice.latency = c, latency, latency
	s.clock.line.SetTolerance(c.Tolerance)
	s.stats.Capacity = uint64(c.capacity())
	if c.Software != s.mux.software {
		s.demux.forgetMisfits()
	}
	s.mux.software, s.mux.overload.limit = c.Software, never
	s.mux.setRate(c.sizingRate())
	s.mux.carousel.period = repeatAfter - Ticks(min(c.Packets, 7))*s.mux.slot
	if c.Input == Network {
		s.mux.overload.limit = mpegts.TicksIn(c.sizingRate().Rate().TimeFor(c.Buffer))
	}
	if size := c.Headroom + c.Packets*mpegts.PacketSize; size > len(s.datagram) {
		s.datagram = make([]byte, size)
	}
}

func (s *Shaper) queued() int {
	if s.verbatim != nil {
		return s.timeline.pending.Len() + s.verbatim.queue.Len()
	}
	return s.timeline.pending.Len() + s.mux.queued
}

func (s *Shaper) free() int { return int(s.stats.Capacity) - s.queued() }

func (s *Shaper) farAhead() bool {
	return s.Input != Network && s.state != idle && s.timeline.frontier-s.mux.position() > longestReadAhead+s.clock.latency
}

// Room returns how many bytes a file or pipe may Put now.
func (s *Shaper) Room() int {
	const held, least = mpegts.MostHeld/mpegts.PacketSize + 1, 16
	free := s.free() - held
	if free < least || s.farAhead() {
		return 0
	}
	return min(free*mpegts.PacketSize, mpegts.MaxWrite)
}

// Put takes up to mpegts.MaxWrite bytes of the stream, cut anywhere, that reached the machine at the time arrived.
func (s *Shaper) Put(now, arrived pacer.Time, data []byte) {
	s.arrived = arrived
	s.coverOwnStall(now)
	s.timeline.timedByArrival = s.live()
	before := s.stats.Received
	s.framer.Write(data, s.Input == Network, s.accept)
	if s.Input != Network && s.stats.Received == 0 && s.framer.Garbage > SearchLimit {
		s.err = ErrNotTS
	}
	if s.full() {
		s.fullAt = s.mux.now
	}
	if s.Input != Network || s.state != sending || s.queued() > s.free() { // a backlog must be found before the queue is full
		s.admit(now, admitsPerPacket*int(s.stats.Received-before))
	}
	if s.full() {
		s.fullAt = s.mux.now
	}
}

func (s *Shaper) take(p *mpegts.Packet) {
	if s.stats.Received++; s.Observe != nil {
		s.Observe(p, s.framer.Skipped())
	}
	s.hear(s.arrived)
	switch t := &s.timeline; {
	case p.PID() == mpegts.NullPID && s.verbatim == nil:
		s.stats.Nulls++
		t.index++
	case s.free() <= 0:
		s.stats.Overflow++
		t.dropped++
		t.index++
		s.mux.overload.troubled = s.mux.now
	default:
		t.push(s.arrived, p)
		s.stats.MostQueued = max(s.stats.MostQueued, uint64(s.queued()))
	}
}

// Skipped returns how many bytes since the source's last packet were in none.
func (s *Shaper) Skipped() int { return s.framer.Skipped() }

// Skip notes that so many packets were lost here, so that those after keep their place.
func (s *Shaper) Skip(packets int64) { s.timeline.index += packets }

func (s *Shaper) admitsPerDatagram() int {
	if s.Input != Network {
		return admitsPerPacket * s.Packets
	}
	slot := s.mux.slot
	if s.verbatim != nil {
		slot = Ticks(s.verbatim.slot())
	}
	return s.Packets + int(Ticks(s.Packets*s.timeline.pending.Len())*slot/admitTime)
}

// admit gives up to limit pending packets their source time, and passes them on.
func (s *Shaper) admit(now pacer.Time, limit int) {
	t := &s.timeline
	s.stats.Live = s.live()
	s.demux.live = s.stats.Live
	for ; limit > 0 && t.pending.Len() > 0; limit-- {
		if t.span.left == 0 && !s.plan(now) {
			return
		}
		a, at, r := t.next()
		if s.verbatim != nil {
			s.admitVerbatim(a, at, r)
		} else {
			s.demux.admit(a, at, r)
		}
	}
}

// plan settles the source times of the next few packets, and reports false if it cannot yet.
func (s *Shaper) plan(now pacer.Time) bool {
	t := &s.timeline
	for t.startsSource() {
		s.demux.cutIndex = t.lastJoin.index
		s.demux.endSource(s.cutOff)
		s.stopped = false
	}
	if s.farAhead() {
		return false
	}
	u, joined := s.urgency(now), t.joins
	if !t.plan(&u) {
		return false
	}
	if t.joins != joined {
		s.clock.forget()
		if s.stopped = false; s.state == priming {
			s.mux.carousel.restart(s.mux.now + s.clock.latency)
		}
	}
	if s.verbatim != nil {
		s.verbatim.measure(t, s.Input == Network)
	}
	if t.span.guessed {
		s.resumeAfterStop()
		return true
	}
	if u.live && !s.ended {
		s.mux.notePeak(t.span.left, t.span.end.time-t.span.from)
	} else {
		s.mux.peaksUntil = always
	}
	return s.follow(now, t.span.end, u.live)
}

// Due returns when Next should be called, or pacer.Never until more is Put.
func (s *Shaper) Due() pacer.Time {
	switch {
	case s.err != nil || s.state == idle:
		return pacer.Never
	case s.state == priming:
		return s.startTime()
	}
	return s.clock.line.Due()
}

// Next returns the datagram that is due, with its headroom, and its time as an
// RTP timestamp. Sent must follow, unless it returns nil for only housekeeping.
func (s *Shaper) Next(at pacer.Time) (datagram []byte, timestamp uint32) {
	s.coverOwnStall(at)
	if s.Due() > at {
		return nil, 0
	}
	if s.state == priming {
		s.admit(at, math.MaxInt)
		s.start(at)
	}
	s.admit(at, s.admitsPerDatagram())
	if s.state != sending || s.stops(at) {
		return nil, 0
	}
	s.coverLateInput()
	if silence := at.Sub(s.heard); silence > s.patience() && s.stats.Live && !s.ended && s.timeline.pending.Len() == 0 {
		s.demux.holdCutFrames(mpegts.TicksIn(silence))
	}
	m := &s.mux
	m.sentAt, m.trueDelay = at, s.stats.Live || m.trueDelay && s.Input == Pipe && s.clock.everSettled
	timestamp, count := uint32(m.now/mpegts.TicksPerStamp), s.Packets
	if s.verbatim != nil {
		if count = s.fillVerbatim(); count == 0 {
			s.Sent(at)
			return nil, 0
		}
	} else {
		m.dropLateFrames()
		for i := range count {
			m.fill(s.outputPacket(i))
		}
	}
	return s.datagram[:s.Headroom+count*mpegts.PacketSize], timestamp
}

func (s *Shaper) outputPacket(i int) *mpegts.Packet {
	return (*mpegts.Packet)(s.datagram[s.Headroom+i*mpegts.PacketSize:])
}

// Hold notes that the datagram from Next waited for a link. None of that time is
// lost, as the output's clock has to keep to its bytes.
func (s *Shaper) Hold(w pacer.Wait) {
	w.Credit = pacer.Size(mpegts.TicksIn(w.Held) + 1)
	s.clock.line.Hold(w)
}

// Sent records that the datagram from Next left at now, and returns the time that it takes.
func (s *Shaper) Sent(now pacer.Time) time.Duration {
	before, writtenOff := s.clock.line.Scheduled(), s.clock.line.WrittenOff()
	s.clock.advance(now, s.mux.now)
	lost := s.clock.line.WrittenOff() - writtenOff
	s.stats.WrittenOff += lost
	return s.clock.line.Scheduled().Sub(before) - lost
}

// Err returns why the stream cannot go on, if it cannot.
func (s *Shaper) Err() error { return s.err }

// Bitrate returns the output's rate, or 0 while the source's is unknown.
func (s *Shaper) Bitrate() pacer.Bitrate {
	if v := s.verbatim; v != nil && v.time > 0 {
		return bitrateOf(v.packets, v.time)
	}
	return s.Rate
}

// bitrateOf returns the rate of so many packets in so many ticks.
func bitrateOf(packets int64, t Ticks) pacer.Bitrate {
	return pacer.Bitrate(math.Round(float64(packets) * 8 * mpegts.PacketSize / t.Seconds()))
}
