package mpegts

import "evenflow/rtp"

// Carriage is how a datagram carries a transport stream.
type Carriage int

// The carriages.
const (
	None  Carriage = iota // it does not, as far as can be told
	Bare                  // cut anywhere
	InRTP                 // RFC 2250
)

// Recognise tells from one datagram whether it is part of a transport stream.
func Recognise(datagram []byte) Carriage {
	if p, ok := rtp.Parse(datagram); ok {
		found, whole := findPackets(p.Payload)
		if whole || found && p.PayloadType == rtp.PayloadTypeTS && len(p.Payload) == len(datagram)-rtp.HeaderSize {
			return InRTP
		}
	}
	if found, _ := findPackets(datagram); found {
		return Bare
	}
	return None
}

// findPackets looks for headers all through b. It asks for more of them the less b looks like whole packets.
func findPackets(b []byte) (found, whole bool) {
	const enoughAnywhere, enoughAtStart, tablePIDs = 4, 3, 0x20
	for skip := range min(strides[len(strides)-1], len(b)) {
		if b[skip] != syncByte {
			continue
		}
		for _, stride := range strides {
			run, cut := syncsIn(b[skip:], stride)
			if skip >= stride || run == 0 || !cut && run < syncRun {
				continue
			}
			if len(b)%stride == 0 && (skip == 0 || skip == 4 && stride == 192) {
				return true, true
			}
			// A stream starts with a table: unit start, a low PID, payload only.
			opens := skip == 0 && b[1] == 0x40 && b[2] < tablePIDs && b[3]&0xf0 == hasPayload
			found = found || run >= enoughAnywhere || skip == 0 && run >= enoughAtStart || opens
		}
	}
	return found, false
}
