package capture

import (
	"net/netip"
	"testing"
)

var chosen = Datagram{
	From: netip.MustParseAddrPort("[2001:db8::1]:4000"), To: netip.MustParseAddrPort("239.1.1.1:5004"),
	Data: []byte{0x80, 96, 0, 1, 0, 0, 0, 0, 0x1a, 0x2b, 0x3c, 0x4d},
}

func TestFilter(t *testing.T) {
	for want, texts := range map[bool][]string{
		true:  {"", "5004", ":4000", "239.1.1.1", "239.1.1.1:5004", "[2001:db8::1]:4000", "2001:DB8::1", "0x1A2B3C4D", "439041101", "from=4000, to=5004"},
		false: {"5005", "to=4000", "ssrc=5004", "0x1A2B3C4E", "5004,239.1.1.2"},
	} {
		for _, text := range texts {
			if f, err := ParseFilter(text); err != nil || f.Chooses(&chosen) != want {
				t.Errorf("%q: want %v, and the error is %v", text, want, err)
			}
		}
	}
	for _, text := range []string{"video", "port=5004", "to=", "to=0x1A2B3C4D"} {
		if _, err := ParseFilter(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzFilterOnlyNarrows(f *testing.F) {
	f.Add("to=239.1.1.1:5004,0x1A2B3C4D")
	f.Fuzz(func(t *testing.T, text string) {
		if filter, err := ParseFilter(text + ",to=9"); err == nil && filter.Chooses(&chosen) {
			t.Fatalf("%q undoes a later term", text)
		}
	})
}
