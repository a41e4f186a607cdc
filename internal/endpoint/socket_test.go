package endpoint

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

var ip = netip.MustParseAddr

func TestAddressesAsFFmpegAndVLCSpellThem(t *testing.T) {
	for text, want := range map[string]Socket{
		"udp://127.0.0.1:5000":                               {Host: ip("127.0.0.1"), Port: 5000, TTL: -1},
		"UDP://localhost:5000/":                              {Host: ip("127.0.0.1"), Port: 5000, TTL: -1},
		"udp://Encoder.example:5000?tos=0xB8&localport=6000": {Name: "encoder.example", Port: 5000, LocalPort: 6000, TOS: 0xb8, TTL: -1},
		"udp://:5000":                                        {Port: 5000, TTL: -1},
		"udp://@:5000":                                       {Port: 5000, TTL: -1},
		"rtp://[::1]:5004":                                   {RTP: true, Host: ip("::1"), Port: 5004, TTL: -1},
		"udp://[ff12::1%eth1]:5000":                          {Host: ip("ff12::1"), Port: 5000, TTL: -1, Interface: "eth1"},
		"udp://10.0.0.1@232.1.1.1:5000":                      {Host: ip("232.1.1.1"), Port: 5000, TTL: -1, Sources: []netip.Addr{ip("10.0.0.1")}},
		"udp://:5000?reuse=1&fifo_size=9":                    {Port: 5000, TTL: -1},
		"udp://@239.1.1.1:5000?ttl=0&dscp=34&localaddr=10.0.0.2&sources=10.0.0.3,10.0.0.4&pkt_size=188&buffer_size=9000": {
			Host: ip("239.1.1.1"), Port: 5000, TOS: 34 << 2, Local: ip("10.0.0.2"),
			Sources: []netip.Addr{ip("10.0.0.3"), ip("10.0.0.4")}, PacketSize: 188, BufferSize: 9000,
		},
	} {
		got, err := ParseSocket(text)
		if got.Options = nil; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestBadAddressesNameTheirFault(t *testing.T) {
	for text, want := range map[string]string{
		"127.0.0.1:5000":                   "udp://HOST:PORT",
		"udp://127.0.0.1":                  "HOST:PORT",
		"udp://::1:5000":                   "[::1]:5000",
		"udp://:70000":                     "1 to 65535",
		"rtp://:65535":                     "RTCP",
		"udp://127.0.0.300:5000":           "0 to 255",
		"udp://:5000?tll=3":                `"tll"`,
		"udp://:5000?dscp=64":              "0 to 63",
		"udp://239.1.1.1:5000?sources=::1": "IP versions",
	} {
		if _, err := ParseSocket(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %s", text, err, want)
		}
	}
}

func TestLocalPortIsWhereAnInputListens(t *testing.T) {
	for text, want := range map[string]string{
		"udp://127.0.0.1:9?localport=5000":  "127.0.0.1:5000",
		"udp://encoder:9?localport=5000":    "invalid AddrPort", // every address
		"udp://239.1.1.1:5000?localport=77": "239.1.1.1:5000",
	} {
		s, err := ParseSocket(text)
		if s = s.ForInput(); err != nil || s.AddrPort().String() != want || s.Port != 5000 || s.Name != "" {
			t.Errorf("%q: got %+v, %v", text, s, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("udp://10.0.0.1@232.1.1.1:5000?ttl=3&sources=10.0.0.2")
	f.Add("rtp://[::1%1]:5004/")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := ParseSocket(text); err == nil && (a.Port == 0 || a.lastPort() < a.Port || a.TTL > 255 || a.TOS > 255) {
			t.Errorf("%q: accepted as %+v", text, a)
		}
	})
}
