package socket

import (
	"testing"

	"evenflow/internal/endpoint"
)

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
		input, _ := endpoint.ParseSocket(c.input)
		output, _ := endpoint.ParseSocket(c.output)
		if Feeds(output, input) != c.loops {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}
