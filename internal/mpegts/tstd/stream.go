package tstd

import (
	"cmp"
	"math"

	"evenflow/internal/mpegts"
	"evenflow/internal/ring"
	"evenflow/pacer"
)

const (
	// Always is the release time of a packet that nothing holds back.
	Always mpegts.Ticks = math.MinInt64 / 4

	// mostFrames bounds the frames that are remembered as being in the buffer. Ten seconds have fewer.
	mostFrames = 4096
	// longestFrame is the longest frame duration that is learned from time stamps.
	longestFrame = mpegts.Second
	// overlapTime is how long before the first frame of a new time base the old one's frames are taken to be gone.
	overlapTime = 50 * mpegts.Millisecond
)

// Window is when a packet may enter the decoder.
type Window struct {
	// Release is when there is room for it.
	Release mpegts.Ticks
	// Decode is the decoding time of the first frame that it holds any of, if it is Timed.
	Decode mpegts.Ticks
	Timed  bool
	// Overlaps is set if its frame is decoded before earlier ones, whose release times then no longer hold.
	Overlaps bool
}

// Stream follows one elementary stream into the decoder's main buffer, frame by frame. All its times
// are on the caller's time scale. Call Empty before all else.
type Stream struct {
	kind     Kind
	declared allowance // by the stream's headers
	limits   allowance // in force
	pace     Pace
	generous bool // it is a Checker's

	bytes    pacer.Size        // that have entered
	frames   ring.Queue[frame] // in the buffer when the newest byte enters
	release  mpegts.Ticks      // of the newest packet
	full     bool              // it was the buffer's size that set that
	soonest  mpegts.Ticks      // when that packet could enter if the stream had the multiplex to itself
	window   Window            // of the packet being read, which starts at
	packetAt pacer.Size

	decode   mpegts.Ticks // of the newest frame
	timed    bool         // the bytes that come belong to that frame
	duration mpegts.Ticks // of that frame, or 0 if its header does not say

	pesAt       pacer.Size   // where the newest PES packet starts
	stamp       mpegts.Ticks // its decoding time, for the next frame to start
	stamped     bool
	lastStamp   mpegts.Ticks
	sinceStamp  mpegts.Ticks // frames since then, or 0 if some were lost
	meanSpacing mpegts.Ticks // of frames, between the last two stamps

	audio audioFramer
	video videoFramer
}

type frame struct {
	start  pacer.Size
	decode mpegts.Ticks
}

// Kind returns what the stream carries.
func (s *Stream) Kind() Kind { return s.kind }

// Limits returns the limits in force.
func (s *Stream) Limits() Limits { return s.limits.Limits }

// Release returns the newest packet's release time, which Check may have changed.
func (s *Stream) Release() mpegts.Ticks { return s.release }

// Pace returns how the stream's packets pass the transport buffer.
func (s *Stream) Pace() Pace { return s.pace }

// End returns when the frame after the newest would be decoded. Until one has had a time, that is about Always.
func (s *Stream) End() mpegts.Ticks { return s.decode + cmp.Or(s.duration, s.meanSpacing) }

// SetKind says what the stream carries from now on. What is in the buffer stays, unless that was another decoder's.
func (s *Stream) SetKind(k Kind) {
	if s.kind.IsVideo() != k.IsVideo() {
		s.Empty()
	}
	s.kind, s.duration, s.audio, s.video.last = k, 0, audioFramer{}, s.video.last[:0]
	s.declared = k.initial()
	s.enforce(s.declared)
}

// declare takes the limits that a header gives. While they stay the same, so does any loosening.
func (s *Stream) declare(a allowance) {
	if a != s.declared {
		s.declared = a
		s.enforce(a)
	}
}

func (s *Stream) enforce(a allowance) {
	if s.generous {
		a.Limits = a.generous()
	}
	s.limits, s.pace = a, paceOf(s.kind, a.Limits)
}

// Lose says that packets are missing or cannot be read. Nothing has a time until the next time stamp.
func (s *Stream) Lose() {
	s.timed, s.stamped, s.sinceStamp = false, false, 0
	s.audio, s.video.collecting = audioFramer{}, false
}

// Empty says that the decoder will never get the packets so far.
func (s *Stream) Empty() {
	s.Lose()
	s.frames.Truncate(0)
	s.release, s.soonest, s.decode = Always, Always, Always
}

// Put takes the stream's next packet. If that starts a PES packet with a usable time stamp, stamp is its decoding time.
func (s *Stream) Put(p *mpegts.Packet, stamp mpegts.Ticks, stamped bool) Window {
	data := p.Payload()
	if len(data) == 0 || !s.kind.HasFrames() {
		return Window{Release: s.release}
	}
	s.packetAt = s.bytes
	s.bytes += pacer.Size(len(data))
	if p.Scrambled() || p.TransportError() {
		s.Lose()
		return Window{Release: s.release}
	}
	s.window = Window{Decode: s.decode, Timed: s.timed}
	if p.PayloadUnitStart() {
		data = s.startPES(p, stamp, stamped)
	}
	switch s.kind {
	case Audio, ATSCAudio:
		s.scanAudio(data, p.PayloadUnitStart())
	case MPEG2Video, H264, HEVC:
		s.scanVideo(data)
	}
	s.makeRoom()
	s.window.Release = s.release
	return s.window
}

// startPES reads a PES header, and returns the data after it.
func (s *Stream) startPES(p *mpegts.Packet, stamp mpegts.Ticks, stamped bool) []byte {
	pes, ok := p.PES()
	if !ok || pes.HasDTS && !stamped {
		s.Lose()
		s.window.Timed = false
		return nil
	}
	s.pesAt, s.stamp, s.stamped = s.packetAt, stamp, stamped
	switch s.kind {
	case Audio, ATSCAudio:
	case MPEG2Video, H264, HEVC:
		s.startVideoPES(pes.Data)
	default: // the PES packet is the frame
		s.readSubtitleHeader(pes.Data)
		if !stamped {
			s.Lose()
		}
		s.startFrame(s.pesAt)
	}
	return pes.Data
}

func (s *Stream) readSubtitleHeader(data []byte) {
	const displayDefinition = "\x20\x00\x0f\x14" // data_identifier, stream ID, sync_byte and segment_type
	if s.kind == Subtitles && len(data) >= 4 && string(data[:4]) == displayDefinition {
		s.declare(exactly(hdSubtitleLimits))
	}
}

// startFrame notes that a frame starts at a byte. A time stamp is for the first frame that starts in its PES packet.
func (s *Stream) startFrame(at pacer.Size) {
	decode := s.decode + s.duration
	switch {
	case s.stamped && at >= s.pesAt:
		if step := s.stamp - s.lastStamp; s.sinceStamp > 0 && step > 0 && step/s.sinceStamp <= longestFrame {
			s.meanSpacing = step / s.sinceStamp
		}
		decode, s.timed, s.stamped = s.stamp, true, false
		s.lastStamp, s.sinceStamp = decode, 0
	case s.duration == 0:
		decode, s.timed = s.decode+s.meanSpacing, s.timed && s.meanSpacing > 0
	}
	if s.timed || s.sinceStamp > 0 {
		s.sinceStamp++
	}
	if at <= s.packetAt || !s.window.Timed {
		s.window.Decode, s.window.Timed = decode, s.timed
	}
	if !s.timed {
		return
	}
	if decode < s.decode-overlapTime/10 {
		s.overlap(decode - overlapTime)
	}
	s.decode = decode
	if s.frames.Len() < mostFrames {
		*s.frames.Push() = frame{at, decode}
	}
}

// overlap takes all frames in the buffer to be gone by a time.
func (s *Stream) overlap(by mpegts.Ticks) {
	for i := s.frames.Len() - 1; i >= 0 && s.frames.At(i).decode > by; i-- {
		s.frames.At(i).decode = by
	}
	s.window.Overlaps = s.window.Overlaps || s.release > by
	s.release, s.soonest = min(s.release, by), min(s.soonest, by)
}

// makeRoom moves the release time on until the newest byte fits, and will not wait too long.
func (s *Stream) makeRoom() {
	l := &s.limits
	oldest := s.decode - longWait
	if l.MaxWait > 0 && s.timed {
		// The tenth is for a frame whose header has only begun in this packet.
		oldest = s.decode - l.MaxWait + l.MaxWait/10
		if release := min(oldest, s.window.Decode-teletextLimits.MaxWait/2); release > s.release {
			s.release, s.full = release, false
		}
	}
	for s.frames.Len() > 0 {
		first := s.frames.At(0)
		if l.Size > 0 && s.bytes-first.start > l.Size {
			s.release, s.full = max(s.release, first.decode), true
		} else if first.decode > oldest {
			return
		}
		s.frames.PopFront()
	}
}

// Check finds out whether any rate could get the newest packet into the decoder by a deadline, if it cannot be sent
// before earliest. If none could, Check raises a limit and reports false. The windows given so far are then
// too narrow, and the excess says whether the stream is beyond the standards.
func (s *Stream) Check(earliest, deadline mpegts.Ticks) (fits bool, excess Excess) {
	s.soonest = max(s.soonest+s.pace.Cost, s.release, earliest)
	if s.soonest <= deadline {
		return true, None
	}
	// Where either limit could be the cause, a leak that the standards leave open is tried first.
	sizeIsCause := s.full && (s.release > deadline || s.release > earliest && s.limits.Leak == s.limits.compliant.Leak)
	size := s.limits.Size
	excess = s.limits.loosen(sizeIsCause)
	s.enforce(s.limits)
	if s.limits.Size != size || sizeIsCause {
		s.release = Always
	}
	s.soonest = Always
	return false, excess
}

// Hasten lets the transport buffer leak as fast as any edition of the standards allows. It reports false if it does already.
func (s *Stream) Hasten() bool {
	if s.limits.Leak == s.limits.compliant.Leak {
		return false
	}
	s.limits.loosen(false)
	s.enforce(s.limits)
	return true
}
