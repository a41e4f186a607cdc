package rtp

// restartDetector distinguishes a restarted sequence from a stray packet. As in RFC 3550, appendix
// A.1, a restart is two packets in a row that have consecutive numbers and do not fit the old
// sequence.
type restartDetector struct {
	last    uint16
	strayed bool // last did not fit
}

// observe notes a packet's number, and reports whether that confirms a restart.
func (d *restartDetector) observe(sequence uint16, fits bool) (restarted bool) {
	restarted = !fits && d.strayed && sequence == d.last+1
	d.last, d.strayed = sequence, !fits
	return restarted
}
