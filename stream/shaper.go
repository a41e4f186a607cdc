package stream

import (
	"evenflow/internal/udp"
	"evenflow/pacer"
)

// A shaper decides what leaves a stream and when. It is a state machine with no
// goroutine, lock, socket or clock, and it does not allocate once it is made.
type shaper interface {
	// put offers a datagram. The shaper copies what it keeps.
	put(now pacer.Time, d udp.Datagram)
	// due returns when next should be called, or pacer.Never until more is put.
	due() pacer.Time
	// next returns the datagram that is due at the given time. It is valid
	// until sent, which must follow. If ok is false there was only housekeeping to do.
	next(at pacer.Time) (data []byte, ok bool)
	// sent records that the datagram from next left at now.
	sent(now pacer.Time)
	// report adds the shaper's part to stats.
	report(stats *Stats)
}
