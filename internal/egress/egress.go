// Package egress has the stages between a stream's shaper and its outputs, and the rules
// for passing RTCP on. They have no goroutine, lock, socket or clock, and do not allocate once made.
package egress

import (
	"evenflow/internal/datagram"
	"evenflow/rtp"
)

// A Stage works on each datagram that the shaper lets go, before any output sees it.
type Stage interface {
	// Apply may change d and its data in place.
	Apply(d *datagram.Datagram)
}

// Chain is a stream's stages, in order. It lasts as long as the stream, whatever else is reconfigured.
type Chain []Stage

// NewChain returns a stream's stages.
func NewChain() Chain { return Chain{rtpHeader{rtp.NewSource(rtp.PayloadTypeTS)}} }

// Apply runs every stage on d.
func (c Chain) Apply(d *datagram.Datagram) {
	for _, stage := range c {
		stage.Apply(d)
	}
}

// rtpHeader writes our own RTP header before a transport stream's packets (RFC 2250).
type rtpHeader struct{ source *rtp.Source }

func (h rtpHeader) Apply(d *datagram.Datagram) {
	if d.Format == datagram.TSPackets {
		h.source.Stamp(d.Data, d.Timestamp, false)
	}
}
