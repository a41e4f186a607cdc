package media

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pion/sdp/v3"

	"evenflow/rtp"
)

// Section is one track in a session description, and where it is sent.
type Section struct {
	Format
	Host    string
	Port    uint16
	Sources []string // of a multicast group
}

// Address returns where the track is sent, as an rtp:// address.
func (s Section) Address() string {
	address := "rtp://" + net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port)))
	if len(s.Sources) > 0 {
		address += "?sources=" + strings.Join(s.Sources, ",")
	}
	return address
}

// ParseSDP reads a session description with a video track, an audio track or both. The video comes
// first in the result.
func ParseSDP(text string) (sections []Section, err error) {
	// ffmpeg prints "SDP:" before it, and people indent what they paste.
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); len(line) > 1 && line[1] == '=' {
			lines = append(lines, line+"\r\n")
		}
	}
	var description sdp.SessionDescription
	if err := description.UnmarshalString(strings.Join(lines, "")); err != nil || len(lines) == 0 {
		return nil, errors.Join(errors.New("it is not a session description: use one as `ffmpeg -sdp_file` writes it"), err)
	}
	for _, m := range description.MediaDescriptions {
		if kind := m.MediaName.Media; kind != "video" && kind != "audio" || m.MediaName.Port.Value == 0 {
			continue
		}
		section, err := sectionOf(&description, m)
		if err != nil {
			return nil, fmt.Errorf("its %s: %w", m.MediaName.Media, err)
		}
		if slices.ContainsFunc(sections, func(s Section) bool { return s.Video == section.Video }) {
			return nil, fmt.Errorf("it has more than one %s track: keep one of each kind, or relay each port by itself", m.MediaName.Media)
		}
		sections = append(sections, section)
	}
	if len(sections) == 0 {
		return nil, errors.New("it has no m=video or m=audio line with a port")
	}
	if !sections[0].Video {
		slices.Reverse(sections)
	}
	return sections, nil
}

func sectionOf(session *sdp.SessionDescription, m *sdp.MediaDescription) (s Section, err error) {
	connection := cmp.Or(m.ConnectionInformation, session.ConnectionInformation)
	if connection == nil || connection.Address == nil || len(m.MediaName.Formats) == 0 {
		return s, errors.New("there is no c= line with its address, or no payload type")
	}
	payloadType, err := strconv.ParseUint(m.MediaName.Formats[0], 10, 7)
	if err != nil {
		return s, fmt.Errorf("%q is not an RTP payload type", m.MediaName.Formats[0])
	}
	s.Host, _, _ = strings.Cut(connection.Address.Address, "/")
	s.Port, s.Video, s.PayloadType = uint16(m.MediaName.Port.Value), m.MediaName.Media == "video", uint8(payloadType)
	s.Codec, s.ClockRate = Codec(fmt.Sprint("payload type ", payloadType)), uint32(rtp.ClockRateOf(s.PayloadType))
	for _, a := range slices.Concat(session.Attributes, m.Attributes) {
		value, ours := strings.CutPrefix(a.Value, m.MediaName.Formats[0]+" ")
		switch fields := strings.Fields(a.Value); {
		case a.Key == "rtpmap" && ours:
			parts := append(strings.Split(strings.TrimSpace(value), "/"), "", "")
			rate, _ := strconv.ParseUint(parts[1], 10, 32)
			s.Codec, _ = CodecNamed(parts[0])
			s.ClockRate, s.Channels = uint32(rate), parts[2]
		case a.Key == "fmtp" && ours:
			s.Parameters = value
		case a.Key == "source-filter" && len(fields) > 4 && fields[0] == "incl": // RFC 4570
			s.Sources = fields[4:]
		}
	}
	return s, nil
}

// SDP returns a session description of tracks sent to an address. The Audio track's port is two above
// the Main track's.
func SDP(formats []Format, to netip.AddrPort, ttl int) ([]byte, error) {
	family, address := "IP4", &sdp.Address{Address: to.Addr().String()}
	if to.Addr().Is6() {
		family = "IP6"
	} else if to.Addr().IsMulticast() {
		address.TTL = &ttl
	}
	description := sdp.SessionDescription{
		Origin:                sdp.Origin{Username: "-", NetworkType: "IN", AddressType: "IP4", UnicastAddress: "127.0.0.1"},
		SessionName:           "evenflow",
		ConnectionInformation: &sdp.ConnectionInformation{NetworkType: "IN", AddressType: family, Address: address},
		TimeDescriptions:      []sdp.TimeDescription{{}},
	}
	for track, f := range formats {
		if f.Codec == "" {
			continue
		}
		m := &sdp.MediaDescription{MediaName: sdp.MediaName{
			Media: "audio", Port: sdp.RangedPort{Value: int(to.Port() + Track(track).PortOffset())}, Protos: []string{"RTP", "AVP"},
		}}
		if f.Video {
			m.MediaName.Media = "video"
		}
		if channels, _ := strconv.Atoi(f.Channels); strings.HasPrefix(string(f.Codec), "payload type") {
			m.MediaName.Formats = []string{strconv.Itoa(int(f.PayloadType))}
		} else {
			m.WithCodec(f.PayloadType, string(f.Codec), f.ClockRate, uint16(channels), f.Parameters)
		}
		description.WithMedia(m)
	}
	return description.Marshal()
}
