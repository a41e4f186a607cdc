package socket

import (
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var ip = netip.MustParseAddr

func TestAddressesAsFFmpegAndVLCSpellThem(t *testing.T) {
	for text, want := range map[string]Address{
		"udp://127.0.0.1:5000":            {Host: ip("127.0.0.1"), Port: 5000, TTL: -1},
		"UDP://localhost:5000/":           {Host: ip("127.0.0.1"), Port: 5000, TTL: -1},
		"udp://:5000":                     {Port: 5000, TTL: -1},
		"udp://@:5000":                    {Port: 5000, TTL: -1},
		"rtp://[::1]:5004":                {RTP: true, Host: ip("::1"), Port: 5004, TTL: -1},
		"udp://[ff12::1%eth1]:5000":       {Host: ip("ff12::1"), Port: 5000, TTL: 16, Interface: "eth1"},
		"udp://10.0.0.1@232.1.1.1:5000":   {Host: ip("232.1.1.1"), Port: 5000, TTL: 16, Sources: []netip.Addr{ip("10.0.0.1")}},
		"udp://:5000?reuse=1&fifo_size=9": {Port: 5000, TTL: -1, Needless: []string{"fifo_size", "reuse"}},
		"udp://@239.1.1.1:5000?ttl=0&dscp=34&localaddr=10.0.0.2&sources=10.0.0.3,10.0.0.4&pkt_size=188&buffer_size=9000": {
			Host: ip("239.1.1.1"), Port: 5000, DSCP: 34, Local: ip("10.0.0.2"),
			Sources: []netip.Addr{ip("10.0.0.3"), ip("10.0.0.4")}, PacketSize: 188, BufferSize: 9000,
		},
	} {
		got, err := Parse(text)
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
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %s", text, err, want)
		}
	}
}

func TestFindingLoops(t *testing.T) {
	for _, c := range []struct {
		input, output string
		loops         bool
	}{
		{"udp://:5000", "udp://127.0.0.9:5000", true},
		{"udp://:5000", "udp://[::1]:5000", true},
		{"udp://:5000", "udp://255.255.255.255:5000", true},
		{"udp://0.0.0.0:5000", "udp://[::1]:5000", false},
		{"udp://127.0.0.1:5000", "udp://127.0.0.2:5000", false},
		{"udp://:5000", "udp://198.51.100.1:5000", false},
		{"rtp://:5000", "udp://127.0.0.1:5001", true},
		{"udp://:5001", "rtp://127.0.0.1:5000", true},
		{"udp://@239.1.1.1:5000", "udp://239.1.1.1:5000", true},
		{"udp://@239.1.1.1:5000", "udp://239.1.1.2:5000", false},
	} {
		input, _ := Parse(c.input)
		output, _ := Parse(c.output)
		if output.Feeds(input) != c.loops {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("udp://10.0.0.1@232.1.1.1:5000?ttl=3&sources=10.0.0.2")
	f.Add("rtp://[::1%1]:5004/")
	// A host name would be looked up on the network.
	numeric := regexp.MustCompile(`^(udp|rtp)://([^@?]*@)?([0-9.]*|\[::1(%\w+)?\]):[^@]*$`)
	f.Fuzz(func(t *testing.T, text string) {
		if !numeric.MatchString(text) {
			return
		}
		if a, err := Parse(text); err == nil && (a.Port == 0 || a.lastPort() < a.Port || a.TTL > 255 || a.DSCP > 63) {
			t.Errorf("%q: accepted as %+v", text, a)
		}
	})
}
