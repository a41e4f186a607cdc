// Package endpoint describes inputs and outputs: what each can do, what it claims of
// the machine, and its text without secrets. It does no I/O.
//
// Other code decides by these descriptions, and never by an endpoint's protocol.
package endpoint

import (
	"fmt"
	"net/netip"

	"evenflow/internal/media"
	"evenflow/pacer"
	"evenflow/rtp"
)

// Endpoint is an input or an output. Its protocol fills it in when the address is
// parsed, and may know more once it is open.
type Endpoint struct {
	// Name is its text without secrets: the only form to show or log.
	Name string
	// Notes are remarks for the user, such as options that are ignored.
	Notes []string
	// RTP is set if a transport stream travels in RTP here.
	RTP bool

	Claims
	Input
	Output
}

// Input is what an input can do.
type Input struct {
	// ByteStream is set if it gives the bytes of a transport stream, and no datagrams.
	// Such an input loses nothing, and can be made to wait.
	ByteStream bool
	// Stored is set if it is a file or a pipe, which can be read as fast as we like.
	Stored bool
	// Rereadable is set if it can be read through in advance.
	Rereadable bool
	// Live is set if what it gives cannot be had again.
	Live bool
	// Once is set if opening it again after its end would bring nothing new.
	Once bool
	// Restarts is set if it starts its source again whenever that ends.
	Restarts bool
	// Unopened is set while the fields above are a guess from its name.
	Unopened bool

	// Tracks is how many RTP flows it has, if more than one.
	Tracks int
	// Described is set if it names its own codecs. Formats has them, if they are known in advance.
	Described bool
	Formats   []media.Format
	// NotTS says what it carries, if that seems to be no transport stream. If it is Described, that is certain.
	NotTS string
	// CutShort is set if its datagrams have lost their ends.
	CutShort bool
	// Origin is where and when a captured flow was first sent.
	Origin Origin
}

// Origin is a captured flow's addresses, and the time of its first packet since 1970.
type Origin struct {
	From, To netip.AddrPort
	Start    pacer.Time
}

// Output is what an output can do.
type Output struct {
	// TSOnly is set if it keeps no boundaries between datagrams, so that only a transport stream survives it.
	TSOnly bool
	// FullSpeed is set if nobody waits on it, so that it can be written as fast as we like.
	FullSpeed bool
	// PacesItself is set if it has buckets of its own, and takes RTP as that arrives.
	PacesItself bool
	// PacketSize is the size asked for a transport stream's datagrams, or 0.
	PacketSize int
	// Wire is how its datagrams count against the link.
	Wire Wire
}

// Wire is the network that an output sends on. The zero value is none.
type Wire uint8

// The networks.
const (
	OffLink Wire = iota
	IPv4
	IPv6
)

// WireTo returns the network that reaches a host. A name that is still to be looked up counts as IPv4, which is preferred.
func WireTo(host netip.Addr) Wire {
	if host.Is6() {
		return IPv6
	}
	return IPv4
}

// Size returns the size of a payload with its UDP and IP headers, in fragments for Ethernet if need be.
func (w Wire) Size(payload int) pacer.Size {
	const udpHeader, mtu = 8, 1500
	header, size := 20, payload+udpHeader
	switch w {
	case OffLink:
		return 0
	case IPv6:
		if header = 40; size+header > mtu {
			header += 8 // the fragment header
		}
	}
	return pacer.Size(size + header*((size-1)/((mtu-header)&^7)+1))
}

// OnWire returns what a constant rate comes to with headers, in datagrams of the
// given payload. If isTS is set, an RTP output adds a header of our own to each.
func (e *Endpoint) OnWire(rate pacer.Bitrate, payload int, isTS bool) pacer.Bitrate {
	size := payload
	if isTS && e.RTP {
		size += rtp.HeaderSize
	}
	return rate * pacer.Bitrate(e.Wire.Size(size)) / pacer.Bitrate(payload)
}

// UnavailableError is a fault in the machine's state and not in the address or the
// setting, such as a file that is missing. It may be gone at the next try.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// SettingError is a setting that cannot work.
type SettingError struct {
	Key string // the setting's name as a config key, such as "rate" or "outputs"
	Err error
}

func (e *SettingError) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *SettingError) Unwrap() error { return e.Err }

// InputError returns err as a fault of this input.
func (e *Endpoint) InputError(err error) error { return fmt.Errorf("input %q: %w", e.Name, err) }

// OutputError returns err as a fault of this output.
func (e *Endpoint) OutputError(err error) error { return fmt.Errorf("output %q: %w", e.Name, err) }
