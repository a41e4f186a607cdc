package mpegts

import (
	"errors"
	"math"
	"time"

	"evenflow/internal/meter"
	"evenflow/pacer"
)

// Input is how a source delivers its bytes.
type Input int

// The kinds of input.
const (
	Network Input = iota // live: it cannot be made to wait, and may lose datagrams
	Pipe                 // live, unless it keeps the read-ahead full
	File                 // always has more, until it ends
)

// Config describes a Shaper.
type Config struct {
	// Rate is the output's. If 0, a constant source keeps its own, and every byte.
	Rate    pacer.Bitrate
	Packets int // in a datagram
	// Headroom is how many bytes to leave before a datagram's packets, for a header.
	Headroom int

	Input Input
	// Latency is how far ahead a live source is seen.
	Latency time.Duration
	// Buffer is how many bytes more a network source may have waiting.
	Buffer pacer.Size
	// Fill keeps the output going while there is no input.
	Fill bool
	// Loops is set if Seam will be called.
	Loops bool
	// Tolerance is the driver's: see pacer.Config.
	Tolerance time.Duration
}

const (
	// MinRate is the lowest rate with room for anything beside a PCR every 40 ms.
	MinRate = 100 * pacer.Kbps
	// SourceRateGuess sizes the queue when the rate is the source's.
	SourceRateGuess = 100 * pacer.Mbps

	// A file or pipe is read ahead by readAhead at the output's rate, within
	// limits on packets, and on time in the source.
	readAhead        = 7 * time.Second
	leastReadAhead   = 4096
	mostReadAhead    = 1 << 18
	longestReadAhead = longestStep + 2*Second

	// Dating is spread out, so that no one call takes long.
	datesPerPacket   = 8
	datesPerDatagram = 128
	// So is planning anew after a change of rate.
	admitsPerDatagram = 512

	// SearchLimit is how many bytes of a file or pipe may pass without a packet.
	SearchLimit = 4 << 20
)

// ErrNotTS ends a file or pipe in which no packet is found.
var ErrNotTS = errors.New("it is not an MPEG transport stream: if ffmpeg writes it, add `-f mpegts`")

// Shaper turns a transport stream into one of constant rate. It has no
// goroutine, lock or clock, and does not allocate once it is made.
type Shaper struct {
	Config
	timeline
	session
	framer   *Framer
	splicer  *splicer
	mux      mux
	verbatim *verbatim
	clock    sendClock
	demand   meter.Demand
	stats    Stats

	arrived  pacer.Time // of the latest Put
	dropped  int        // since a packet was last queued
	accept   func(*Packet)
	datagram []byte
	tried    bool
	err      error
}

// NewShaper returns a shaper that has seen no input.
func NewShaper(c Config) *Shaper {
	s := &Shaper{
		Config: c, framer: NewFramer(), demand: meter.NewDemand(),
		datagram: make([]byte, c.Headroom+c.Packets*PacketSize),
	}
	rate := c.Rate
	if rate == 0 {
		rate, s.verbatim = SourceRateGuess, &verbatim{lossy: c.Input == Network}
	}
	if c.Loops {
		s.splicer = &splicer{}
	}
	capacity := int((rate.Rate().SizeIn(c.Latency)+c.Buffer)/PacketSize) + c.Packets
	if c.Input != Network {
		capacity = max(capacity, min(max(int(rate.Rate().SizeIn(readAhead)/PacketSize), leastReadAhead), mostReadAhead))
	}
	s.init()
	s.stats.Capacity = uint64(capacity)
	s.lossy = c.Input == Network
	s.mux = newMux(&s.timeline, &s.stats, rate)
	s.clock.latency = ticksIn(c.Latency)
	s.clock.forget()
	s.accept = s.take
	s.stopAt = needAll
	return s
}

// Room returns how many bytes a file or pipe may Put now.
func (s *Shaper) Room() int {
	const held, least = mostHeld/PacketSize + 1, 16
	free := s.free() - held
	if free < least || s.state != idle && s.frontier-s.mux.position > longestReadAhead {
		return 0
	}
	return min(free*PacketSize, MaxWrite)
}

// Put takes up to MaxWrite bytes of the stream, cut anywhere, that reached the
// machine at the time arrived.
func (s *Shaper) Put(now, arrived pacer.Time, data []byte) {
	s.arrived = arrived
	s.checkStall(now)
	before := s.stats.Received
	s.framer.Write(data, s.lossy, s.accept)
	if s.Input != Network && s.stats.Received == 0 && s.framer.Garbage > SearchLimit {
		s.err = ErrNotTS
	}
	if s.state != idle {
		s.date(now, datesPerPacket*int(s.stats.Received-before))
		if s.full() {
			s.wasFull, s.fullAt = true, s.mux.position
		}
	}
}

func (s *Shaper) take(p *Packet) {
	s.stats.Received++
	switch {
	case !s.hear(s.arrived):
		s.stats.Discarded++
	case p.PID() == NullPID && s.verbatim == nil:
		s.stats.Nulls++
		s.index++
	case s.free() <= 0:
		s.stats.Overflow++
		s.dropped++
		s.index++
		s.troubled = s.mux.position
	default:
		s.push(s.arrived, p)
		s.queue.Back().dropped, s.dropped = uint16(min(s.dropped, math.MaxUint16)), 0
		s.stats.MostQueued = max(s.stats.MostQueued, uint64(s.queue.Len()))
		if s.splicer != nil {
			s.splicer.mend(&s.queue.Back().packet)
		}
	}
}

// Skip notes that so many packets were lost here, so that those after keep their place.
func (s *Shaper) Skip(packets int64) { s.index += packets }

// Received returns how many packets have been found.
func (s *Shaper) Received() uint64 { return s.stats.Received }

// date dates up to limit packets.
func (s *Shaper) date(now pacer.Time, limit int) {
	p := s.pressure(now)
	s.dateUnder(&p, limit)
}

func (s *Shaper) dateUnder(p *pressure, limit int) {
	// A live peak comes into view too late to count on sending any of it early.
	early := maxEarly
	if p.live != nil {
		early = 0
	}
	for ; limit > 0; limit-- {
		lastMark := s.markIndex
		e := s.dateNext(p)
		if e == nil {
			return
		}
		if e.packet.PID() != NullPID {
			s.demand.Offer(pacer.Time((e.date - early).Duration()), PacketSize*(1+pacer.Size(e.dropped)))
			s.demand.Require(s.demand.Offered(), pacer.Time(max(e.date, e.deadline).Duration()))
		}
		if s.verbatim == nil {
			s.mux.admitDated(1)
		}
		if s.markIndex == e.index && e.is(hasPCR) {
			if s.verbatim != nil && !e.is(broken) && s.lastCount == e.index-lastMark && !s.span.guessed {
				s.verbatim.measure(s.lastCount, s.lastStep)
			}
			s.follow(e, p.live != nil)
		}
	}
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

// Next returns the datagram that is due, with its headroom, and its date as an
// RTP timestamp. Sent must follow, unless it returns nil for only housekeeping.
func (s *Shaper) Next(at pacer.Time) (datagram []byte, timestamp uint32) {
	if s.checkStall(at); s.Due() > at {
		return nil, 0
	}
	s.date(at, datesPerDatagram)
	if s.state == priming {
		s.start(at)
	}
	if s.stops(at) {
		return nil, 0
	}
	timestamp, count := uint32((s.mux.position+s.skipped)/ticksPerStamp), s.Packets
	if s.verbatim != nil {
		if !s.tried {
			s.err = s.verdict(false)
		}
		if count = s.nextVerbatim(at); count == 0 {
			s.Sent(at)
			return nil, 0
		}
	} else {
		s.mux.admitDated(admitsPerDatagram)
		for i := range count {
			if e := s.mux.fill(s.outputPacket(i)); e != nil {
				s.noteSent(at, e)
			}
		}
	}
	return s.datagram[:s.Headroom+count*PacketSize], timestamp
}

func (s *Shaper) outputPacket(i int) *Packet { return (*Packet)(s.datagram[s.Headroom+i*PacketSize:]) }

func (s *Shaper) noteSent(now pacer.Time, e *entry) {
	s.stats.Sent++
	if s.stats.Live {
		s.stats.Delay = now.Sub(e.arrived)
	} else {
		s.stats.Delay = max(s.mux.position-s.mux.slot-1-e.date, 0).Duration()
	}
	s.stats.MaxDelay = max(s.stats.MaxDelay, s.stats.Delay)
	if s.mux.position > e.date+suddenStep {
		s.troubled = s.mux.position
	}
}

// Sent records that the datagram from Next left at now, and returns the time that it takes.
func (s *Shaper) Sent(now pacer.Time) time.Duration {
	before, writtenOff := s.clock.line.Scheduled(), s.clock.line.WrittenOff()
	s.clock.advance(now, s.mux.position)
	lost := s.clock.line.WrittenOff() - writtenOff
	s.stats.WrittenOff += lost
	return s.clock.line.Scheduled().Sub(before) - lost
}

// Err returns why the stream cannot go on, if it cannot.
func (s *Shaper) Err() error { return s.err }

// Stats returns the stream's state.
func (s *Shaper) Stats() Stats {
	stats := s.stats
	stats.Queued, stats.Sending = uint64(s.queue.Len()), s.state == sending
	stats.PacketSize, stats.Garbage, stats.SyncLosses = s.framer.Stride, s.framer.Garbage, s.framer.SyncLosses
	stats.ClockOffset, stats.HasClockOffset = s.clock.offset()
	stats.Steering, stats.Locked = s.clock.steering*1e6, s.clock.locked
	stats.RateNeeded = s.rateNeeded()
	if stats.Queued == 0 {
		stats.Delay = 0
	}
	if v := s.verbatim; v != nil && v.time > 0 {
		stats.SourceRate, stats.Irregular = s.Bitrate(), v.variable
		stats.Variable = s.tried && v.refuses()
	}
	return stats
}

func (s *Shaper) rateNeeded() pacer.Bitrate {
	content := s.demand.Rate()
	if s.Input != File && !s.ended {
		content = s.demand.Sustained()
	}
	return max(content+pacer.Bitrate(max(len(s.mux.clocks), s.mux.costFor))*bitrateOf(1, maxPCRInterval*9/10), MinRate)
}

// Hold notes that the datagram from Next waited for a link. None of that time is
// lost, as the output's clock has to keep to its bytes.
func (s *Shaper) Hold(w pacer.Wait) {
	w.Credit = pacer.Size(ticksIn(w.Held) + 1)
	s.clock.line.Hold(w)
}

// Bitrate returns the output's rate, or 0 while the source's is unknown.
func (s *Shaper) Bitrate() pacer.Bitrate {
	if v := s.verbatim; v != nil && v.time > 0 {
		return bitrateOf(v.packets, v.time)
	}
	return s.Rate
}

// Adopt takes the rate, buffer, tolerance and idle policy of a shaper that has
// not been used, and its memory. What is queued stays where it is, and the
// clocks run on without a break.
func (s *Shaper) Adopt(fresh *Shaper) {
	s.Rate, s.Buffer, s.Tolerance, s.Fill = fresh.Rate, fresh.Buffer, fresh.Tolerance, fresh.Fill
	s.clock.line.SetTolerance(s.Tolerance)
	s.stats.Capacity = fresh.stats.Capacity
	if s.verbatim == nil {
		s.mux.setRate(s.Rate)
	}
}

func (s *Shaper) free() int { return int(s.stats.Capacity) - s.queue.Len() }
