package meter

import (
	"time"

	"evenflow/pacer"
)

// Spacing measures gap error: how far the gap before a datagram is from the
// time that the previous one takes at the rate.
type Spacing struct {
	Errors Durations
	// Clumped counts the gaps that were under half their nominal length.
	Clumped int64

	last    pacer.Time
	nominal time.Duration
	running bool
}

// Observe notes a datagram that left at the given time and should take nominal.
func (s *Spacing) Observe(at pacer.Time, nominal time.Duration) {
	if s.running {
		gap := at.Sub(s.last)
		s.Errors.Add(gap - s.nominal)
		if gap < s.nominal/2 {
			s.Clumped++
		}
	}
	s.last, s.nominal, s.running = at, nominal, true
}

// Pause leaves out the next gap, as nothing was waiting to be sent in it.
func (s *Spacing) Pause() { s.running = false }
