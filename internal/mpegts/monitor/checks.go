package monitor

import (
	"strings"
	"time"

	"evenflow/internal/mpegts"
)

// Check is an indicator of ETSI TR 101 290, section 5.2.
type Check uint8

// The checks: all of priorities 1 and 2, and those of priority 3 that concern the decoder's buffers.
const (
	SyncLoss Check = iota
	SyncByteError
	PATError
	ContinuityError
	PMTError
	PIDError

	TransportError
	CRCError
	PCRRepetitionError
	PCRDiscontinuityError
	PCRAccuracyError
	PTSError
	CATError

	BufferError
	DataDelayError

	// Checks is how many there are.
	Checks
)

// String returns the standard's name.
func (c Check) String() string {
	return [Checks]string{
		"TS_sync_loss", "Sync_byte_error", "PAT_error", "Continuity_count_error", "PMT_error", "PID_error",
		"Transport_error", "CRC_error", "PCR_repetition_error", "PCR_discontinuity_indicator_error", "PCR_accuracy_error", "PTS_error", "CAT_error",
		"Buffer_error", "Data_delay_error",
	}[c]
}

// Priority returns 1 if the stream cannot be decoded with such an error, and 2 or 3 for lesser ones.
func (c Check) Priority() int {
	switch {
	case c < TransportError:
		return 1
	case c < BufferError:
		return 2
	}
	return 3
}

// The limits. The standard leaves those of PID_error and CAT_error to the user.
const (
	tableLimit = 500 * time.Millisecond
	pidLimit   = 5 * time.Second
	ptsLimit   = 700 * time.Millisecond
	catLimit   = 5 * time.Second
	// pcrTolerance is how far a PCR may be from its byte position.
	pcrTolerance = 500 * time.Nanosecond
)

// PCRLimit is how far apart PCRs may be.
const PCRLimit = 100 * time.Millisecond

// cause is one way to fail a check.
type cause uint8

const (
	syncLost cause = iota
	wrongSyncByte
	patNever
	patLate
	patWrongTable
	patScrambled
	counterJumps
	pmtNever
	pmtLate
	pmtScrambled
	pidMissing
	markedInError
	wrongCRC
	pcrLate
	pcrJumps
	pcrInaccurate
	ptsLate
	ptsHeldUp
	catMissing
	catWrongTable
	mainOverflow
	transportOverflow
	lateFrame
	longWait
)

var causes = [...]struct {
	check Check
	text  string
	cured bool // by making the stream constant
}{
	syncLost:          {SyncLoss, "bytes are missing, or garbage lies between packets", false},
	wrongSyncByte:     {SyncByteError, "a packet does not start with a valid header", false},
	patNever:          {PATError, "no PAT comes within 500 ms of the start", false},
	patLate:           {PATError, "the PAT is missing for over 500 ms", true},
	patWrongTable:     {PATError, "another table is on the PAT's PID", false},
	patScrambled:      {PATError, "the PAT is scrambled", false},
	counterJumps:      {ContinuityError, "packets are lost, repeated or out of order", false},
	pmtNever:          {PMTError, "a PMT that the PAT lists does not come within 500 ms", false},
	pmtLate:           {PMTError, "the PMT is missing for over 500 ms", true},
	pmtScrambled:      {PMTError, "the PMT is scrambled", false},
	pidMissing:        {PIDError, "audio or video that the PMT lists is missing for over 5 s", false},
	markedInError:     {TransportError, "a demodulator has marked packets as damaged", false},
	wrongCRC:          {CRCError, "a table is damaged", false},
	pcrLate:           {PCRRepetitionError, "PCRs come over 100 ms apart", true},
	pcrJumps:          {PCRDiscontinuityError, "the PCR steps back, or on by over 100 ms, with no flag", true},
	pcrInaccurate:     {PCRAccuracyError, "PCRs are over 500 ns from their byte positions", true},
	ptsLate:           {PTSError, "time stamps come over 700 ms apart", false},
	ptsHeldUp:         {PTSError, "time stamps are held up for over 700 ms on the way", true},
	catMissing:        {CATError, "packets are scrambled for 5 s with no CAT", false},
	catWrongTable:     {CATError, "another table is on the CAT's PID", false},
	mainOverflow:      {BufferError, "a hardware decoder's main buffer overflows", true},
	transportOverflow: {BufferError, "packets come too fast for a hardware decoder's transport buffer", true},
	lateFrame:         {BufferError, "frames come after their decoding time", true},
	longWait:          {DataDelayError, "data waits in the decoder for over 1 s (H.264 and HEVC: 10 s)", true},
}

// Causes is a set of the ways in which a check has failed.
type Causes uint32

// String describes them, each with its limit.
func (set Causes) String() string {
	var texts []string
	for i, c := range causes {
		if set>>i&1 != 0 {
			texts = append(texts, c.text)
		}
	}
	return strings.Join(texts, "; ")
}

// Curable reports whether making the stream constant, at a rate that fits it, removes them all.
func (set Causes) Curable() bool {
	for i, c := range causes {
		if set>>i&1 != 0 && !c.cured {
			return false
		}
	}
	return true
}

// NoPID is the PID of an error that concerns the whole stream.
const NoPID mpegts.PID = 0xffff

// Error is the failures of one check on one PID. Something that stays missing counts once, and is
// an error from when its limit has passed. Times run from the start of the stream.
type Error struct {
	Check       Check
	PID         mpegts.PID
	Causes      Causes
	Count       uint64
	First, Last time.Duration
}

// Tally is the failures of one check on all PIDs.
type Tally struct {
	Count uint64
	// Serial moves on with each failure, and for as long as one lasts.
	Serial uint64
	Run
}

// Run describes the latest failures of a check, back to a pause in them.
type Run struct {
	// PID has had the most failures, and Others is set if it is not alone.
	PID    mpegts.PID
	Others bool
	Causes Causes

	worst *Error
	last  time.Duration
}

// runPause is how long without a failure ends a run.
const runPause = 5 * time.Second

func (r *Run) add(e *Error, c cause, at time.Duration) {
	if r.worst == nil || at-r.last > runPause {
		*r = Run{worst: e}
	}
	if r.Others = r.Others || e != r.worst; e.Count > r.worst.Count {
		r.worst = e
	}
	r.PID, r.Causes, r.last = r.worst.PID, r.Causes|1<<c, at
}

// Tallies has a Tally for each check.
type Tallies [Checks]Tally

// Add adds the counts of an earlier monitor of the same stream.
func (t *Tallies) Add(earlier *Tallies) {
	for c := range t {
		if t[c].Serial == 0 {
			t[c].Run = earlier[c].Run
		}
		t[c].Count += earlier[c].Count
		t[c].Serial += earlier[c].Serial
	}
}

// fail counts one failure now. tr is nil if it concerns no PID that is followed.
func (m *Monitor) fail(c cause, tr *track) {
	now := m.time()
	m.failBetween(c, tr, 1, now, now)
}

// failBetween adds so many failures between two times. With a count of 0, it prolongs the last.
func (m *Monitor) failBetween(c cause, tr *track, count uint64, from, to time.Duration) {
	if tr == nil {
		tr = &m.whole
	}
	check := causes[c].check
	if tr.errors[check] == nil {
		tr.errors[check] = &Error{Check: check, PID: tr.pid, First: from}
		m.errors = append(m.errors, tr.errors[check])
	}
	e := tr.errors[check]
	e.Causes, e.Count, e.First, e.Last = e.Causes|1<<c, e.Count+count, min(e.First, from), max(e.Last, to)
	t := &m.Tallies[check]
	t.Count, t.Serial = t.Count+count, t.Serial+1
	if t.add(e, c, to); m.Failed != nil {
		m.Failed(e, from, to)
	}
}
