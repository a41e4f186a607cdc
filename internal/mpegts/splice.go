package mpegts

// splicer keeps continuity counters counting where a file starts over.
type splicer struct {
	pids [NullPID + 1]struct {
		last, shift  uint8
		seen, atSeam bool
	}
}

// seam notes that the packets to come do not follow on from those before.
func (s *splicer) seam() {
	for i := range s.pids {
		s.pids[i].atSeam = s.pids[i].seen
	}
}

func (s *splicer) mend(p *Packet) {
	pid := &s.pids[p.PID()]
	if pid.atSeam {
		pid.atSeam, pid.shift = false, pid.last-p.Counter()
		if p.HasPayload() {
			pid.shift++
		}
	}
	p.setCounter(p.Counter() + pid.shift)
	pid.seen, pid.last = true, p.Counter()
}
