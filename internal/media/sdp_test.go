package media

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

const printed = `SDP:
v=0
o=- 0 0 IN IP4 127.0.0.1
s=No Name
t=0 0
m=audio 5006 RTP/AVP 97
c=IN IP4 239.1.1.1/16
a=source-filter: incl IN IP4 239.1.1.1 192.0.2.1
a=rtpmap:97 OPUS/48000/2
  m=video 5004 RTP/AVP 96
  c=IN IP6 ::1
  a=rtpmap:96 H264/90000
  a=fmtp:96 packetization-mode=1; sprop-parameter-sets=Z0IAHg==,aM4G4g==`

func TestSDPAsFFmpegPrintsIt(t *testing.T) {
	s, err := ParseSDP(printed)
	if err != nil || s[0].Address() != "rtp://[::1]:5004" || s[0].Parameter("sprop-parameter-sets") != "Z0IAHg==,aM4G4g==" ||
		s[1].Address() != "rtp://239.1.1.1:5006?sources=192.0.2.1" || s[1].Codec != Opus {
		t.Fatalf("%+v, %v", s, err)
	}
	text, err := SDP([]Format{s[0].Format, s[1].Format}, netip.MustParseAddrPort("127.0.0.1:7000"), 0)
	again, _ := ParseSDP(string(text))
	if err != nil || !reflect.DeepEqual(again, []Section{{s[0].Format, "127.0.0.1", 7000, nil}, {s[1].Format, "127.0.0.1", 7002, nil}}) {
		t.Fatalf("%s%v", text, err)
	}
	for text, want := range map[string]string{"hello": "not a session", strings.Replace(printed, "m=audio", "m=video", 1): "more than one video"} {
		if _, err := ParseSDP(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParseSDP(f *testing.F) {
	f.Add(printed)
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := ParseSDP(text); err == nil && (len(s) > Tracks || len(s) == Tracks && !s[0].Video) {
			t.Fatalf("%+v", s)
		}
	})
}
