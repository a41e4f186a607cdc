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
// A lone packet is not enough, unless it is a table or its payload type says so.
func Recognise(datagram []byte) Carriage {
	if p, ok := rtp.Parse(datagram); ok {
		sure, whole := findPackets(p.Payload)
		plain := len(p.Payload) == len(datagram)-rtp.HeaderSize
		if sure && whole || p.PayloadType == rtp.PayloadTypeTS && (whole || sure && plain) {
			return InRTP
		}
	}
	if sure, _ := findPackets(datagram); sure {
		return Bare
	}
	return None
}

// findPackets looks for headers all through b. It reports whether there are
// enough to be sure, and whether b is whole packets.
func findPackets(b []byte) (sure, whole bool) {
	const enoughAnywhere, enoughAtStart, tablePIDs = 4, 3, 0x20
	for skip := range min(strides[len(strides)-1], len(b)) {
		if b[skip] != SyncByte {
			continue
		}
		for _, stride := range strides {
			run, cut := syncsIn(b[skip:], stride)
			if skip >= stride || run == 0 || !cut && run < syncRun {
				continue
			}
			good, bad := weigh(b[skip:], stride, run, func(PID) bool { return false })
			if bad > run/syncRun {
				continue
			}
			aligned := len(b)%stride == 0 && (skip == 0 || skip == 4 && stride == 192)
			// A stream starts with a table: unit start, a low PID, payload only.
			opens := skip == 0 && b[1] == 0x40 && b[2] < tablePIDs && b[3]&0xf0 == hasPayload
			sure = sure || run >= enoughAnywhere || skip == 0 && run >= enoughAtStart || aligned && good > 0 || opens
			whole = whole || aligned
		}
	}
	return sure, whole
}
