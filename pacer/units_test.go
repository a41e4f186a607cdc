package pacer

import (
	"strings"
	"testing"
	"time"
)

func TestBitratesAsPeopleWriteThem(t *testing.T) {
	for want, texts := range map[Bitrate][]string{
		8 * Mbps:   {"8M", "8m", "8000k", "8000K", "8Mbps", "8 MBit/s", "8 Mbit/s", " 8 Mb/s ", "8mbit", "8000000", "0.008G", "08M"},
		19_390_000: {"19.39M"},
	} {
		for _, text := range texts {
			if got, err := ParseBitrate(text); got != want || err != nil {
				t.Errorf("%q: got %d, %v", text, got, err)
			}
		}
	}
	for cause, texts := range map[string][]string{
		"bits or bytes": {"8MB", "8Mb", "8 MB/s", "8MBps", "8MBPS"},
		"no unit":       {"8", "2.5"},
		"not a rate":    {"", "fast", "-8M", "8,5M", "8Mi", "1e6"},
		"above zero":    {"0", "0M"},
		"too large":     {"99999999999999G"},
	} {
		for _, text := range texts {
			if _, err := ParseBitrate(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, want %q", text, err, cause)
			}
		}
	}
}

func TestDepthsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]Depth{
		"0": {}, "2MB": {Size: 2e6}, "2 mb": {Size: 2e6}, "512KiB": {Size: 512 << 10}, "1316 bytes": {Size: 1316},
		"500ms": {Time: 500 * ms}, "1.5 S": {Time: 1500 * ms}, "90s": {Time: 90 * time.Second},
	} {
		if got, err := ParseDepth(text); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "500", "2M", "2m", "2Mb", "-1s", "MB"} {
		if got, err := ParseDepth(text); err == nil {
			t.Errorf("%q: read as %+v", text, got)
		}
	}
}

func TestAdviceRoundsUp(t *testing.T) {
	for rate, want := range map[Bitrate]string{10_400_001: "10.5M", 8 * Mbps: "8M", 999_001: "1M", 64_010: "64.1k"} {
		if got := rate.RoundUp().String(); got != want {
			t.Errorf("%d: got %s, want %s", rate, got, want)
		}
	}
}

func FuzzUnitsSurviveARoundTrip(f *testing.F) {
	for _, seed := range []string{"19.39M", "8 Mbit/s", "512KiB", "1.5s", "3us"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rate, err := ParseBitrate(text); err == nil {
			if again, err := ParseBitrate(rate.String()); again != rate {
				t.Errorf("%q: %d became %d, %v", text, rate, again, err)
			}
		}
		if depth, err := ParseDepth(text); err == nil && depth.Time < 24*time.Hour {
			if again, err := ParseDepth(depth.String()); again != depth {
				t.Errorf("%q: %+v became %+v, %v", text, depth, again, err)
			}
		}
	})
}
