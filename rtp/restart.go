package rtp

// restartDetector tells a sequence that has started over from a stray packet. As in RFC 3550,
// appendix A.1, it takes two packets in a row that follow each other and do not fit the sequence.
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
