package rtp

// sequenceMemory is how many recent sequence numbers are remembered, to tell a duplicate from a late
// packet.
const sequenceMemory = 4096

// Sequence accounts for one source's sequence numbers. Unlike RFC 3550's
// cumulative count, it keeps loss, duplicates and reordering apart. The zero
// value is ready to use.
type Sequence struct {
	// Lost counts the numbers between the lowest and the highest that have not come.
	Lost int64
	// Duplicates counts packets that had already come, and Reordered those that came after a higher
	// number.
	Duplicates, Reordered int64
	// Restarts counts how often the numbers jumped far back and continued from there.
	Restarts int64

	started         bool
	lowest, highest int64
	restart         restartDetector
	seen            [sequenceMemory / 64]uint64
}

// Observe records a packet, and returns how many sequence numbers it skipped. likely is the caller's
// estimate of how many packets were sent since the last one, or 0 if unknown; it is used to work out
// how often the numbers wrapped during a long outage.
func (s *Sequence) Observe(number uint16, likely int64) (skipped int) {
	ahead := int64(int16(number - uint16(s.highest)))
	if wrapped := ahead + (likely-ahead+1<<15)>>16<<16; wrapped > ahead && likely < 1<<24 && max(wrapped-likely, likely-wrapped) < min(likely/8, 1<<13) {
		ahead = wrapped
	}
	restarts := s.restart.observe(number, !s.started || ahead > -sequenceMemory)
	if !s.started || restarts {
		s.seen, s.lowest, s.highest = [len(s.seen)]uint64{}, int64(number), int64(number)
		s.mark(s.highest)
		if restarts {
			s.Restarts++
			s.Reordered-- // the new sequence's first packet was counted as reordered
		}
		s.started = true
		return 0
	}
	n := s.highest + ahead
	switch {
	case ahead > 0:
		for passed := max(s.highest+1, n-sequenceMemory+1); passed <= n; passed++ {
			s.seen[passed&(sequenceMemory-1)/64] &^= 1 << (passed & 63)
		}
		s.mark(n)
		s.highest = n
		s.Lost += ahead - 1
		return int(ahead - 1)
	case ahead <= -sequenceMemory:
		s.Reordered++
	case s.mark(n):
		s.Duplicates++
	case n < s.lowest:
		s.Reordered++
		s.Lost += s.lowest - n - 1
		s.lowest = n
	default:
		s.Reordered++
		s.Lost--
	}
	return 0
}

// mark notes that n has come, and reports whether it had before.
func (s *Sequence) mark(n int64) (again bool) {
	word, bit := &s.seen[n&(sequenceMemory-1)/64], uint64(1)<<(n&63)
	again = *word&bit != 0
	*word |= bit
	return again
}
