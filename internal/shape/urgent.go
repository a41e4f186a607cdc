package shape

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"evenflow/internal/datagram"
	"evenflow/internal/media"
	"evenflow/pacer"
	"evenflow/rtp"
)

// Urgent chooses RTP packets that go ahead of the others in their stream.
type Urgent struct {
	// Value is a payload type or, if SSRC is set, an SSRC.
	Value uint32
	SSRC  bool
}

// UnmarshalText reads a payload type from 0 to 127, or an SSRC: a larger number, or one in hexadecimal.
func (u *Urgent) UnmarshalText(text []byte) error {
	digits, hex := strings.CutPrefix(strings.ToLower(strings.TrimSpace(string(text))), "0x")
	base := 10
	if hex {
		base = 16
	}
	value, err := strconv.ParseUint(digits, base, 32)
	if err != nil {
		return fmt.Errorf("%q is neither a payload type, such as 111, nor an SSRC, such as 0x1A2B3C4D", text)
	}
	*u = Urgent{uint32(value), hex || value > 127}
	return nil
}

// mostSources is how many SSRCs can have packets waiting and still be urgent.
const mostSources = 64

// urgency decides which packets go ahead. An SSRC with packets waiting stays in
// their lane, so that it keeps its order even if only some of its payload types are chosen.
type urgency struct {
	choices []Urgent
	audio   bool // the audio track is urgent

	sources [mostSources + 1]struct { // the first stands for all that have no place
		ssrc    uint32
		waiting int32
		urgent  bool
	}
}

// lane says whether a waiting packet is urgent, and where its SSRC is counted.
type lane struct {
	urgent bool
	place  uint8
}

func (l lane) priority() pacer.Priority {
	if l.urgent {
		return pacer.High
	}
	return pacer.Normal
}

func (u *urgency) laneOf(d *datagram.Datagram) lane {
	if len(u.choices) == 0 {
		return lane{urgent: d.Track == media.Audio}
	}
	p, ok := rtp.ParseHeader(d.Data)
	free := 0
	for i := 1; ok && i < len(u.sources); i++ {
		if s := &u.sources[i]; s.waiting > 0 && s.ssrc == p.SSRC {
			return lane{s.urgent, uint8(i)}
		} else if s.waiting == 0 && free == 0 {
			free = i
		}
	}
	if !ok || free == 0 {
		return lane{place: 0}
	}
	chosen := d.Track == media.Audio || slices.Contains(u.choices, Urgent{p.SSRC, true}) || slices.Contains(u.choices, Urgent{uint32(p.PayloadType), false})
	u.sources[free].ssrc, u.sources[free].urgent = p.SSRC, chosen
	return lane{chosen, uint8(free)}
}

func (u *urgency) count(l lane, change int32) { u.sources[l.place].waiting += change }
