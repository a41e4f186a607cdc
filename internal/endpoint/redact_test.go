package endpoint

import (
	"fmt"
	"strings"
	"testing"
)

func TestRedactHidesAllThatMayBeASecret(t *testing.T) {
	for text, want := range map[string]string{
		"srt://:9000?passphrase=sesame&latency=200":      "srt://:9000?passphrase=***",
		"udp://:5000?ttl=3&passphrase=ses&ame":           "udp://:5000?ttl=3&passphrase=***",
		"udp://:5000?ttl=3?passphrase=sesame":            "udp://:5000?ttl=***",
		"udp://:5000&passphrase=sesame":                  "udp://:5000&passphrase=***",
		"srt://host:9000?passphrase=open@sesame":         "srt://host:9000?passphrase=***",
		"whep://127.0.0.1:8889/live#token=sesame":        "whep://127.0.0.1:8889/live#***",
		" WHIP://me:ses@me/#?@host:8889/cam?sesame":      " WHIP://***@host:8889/cam?***",
		"rtsp://admin:sesame@camera/stream":              "rtsp://***@camera/***",
		"rtmp://live.example/app/sesame":                 "rtmp://live.example/***",
		"host:9000?passphrase=sesame":                    "host:9000?passphrase=***",
		"whep:/host:8889/live#token=sesame":              "whep:/host:8889/live#***",
		`unexpected argument srt://:1?passphrase=sesame`: `unexpected argument srt://:1?passphrase=***`,
	} {
		if got := Redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestRedactLeavesValidAddressesAlone(t *testing.T) {
	for _, text := range []string{
		"udp://@239.1.1.1:5000?iface=eth1&ttl=4", "udp://10.0.0.1@232.1.1.1:5000", "rtp://[fd01::1]@[ff35::2%eth0]:5004/?SOURCES=fd01::2",
		"whep://127.0.0.1:8889/a/b", "rec/%Y.ts", "-", `C:\clips\a.ts`,
	} {
		if got := Redact(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func FuzzNoErrorQuotesASecret(f *testing.F) {
	f.Add("a&b=c", 0)
	f.Fuzz(func(t *testing.T, around string, place int) {
		forms := []string{"udp://:5000?passphrase=%s", "udp://me:%s@host:5000", "rtp://:5000#token=%s", "whip://host:1/cam#token=%s", "whep://me:%s@host:1/a", "whep://host:1/a?token=%s"}
		text := fmt.Sprintf(forms[uint(place)%uint(len(forms))], "sesame"+around+"sesame")
		if strings.Contains(text, "me:") && strings.ContainsAny(around, "?#") && strings.Contains(around, "=") {
			return // that cannot be told from an option with an @ in its value
		}
		_, socketErr := ParseSocket(text)
		_, webErr := ParseWeb(text)
		if shown := fmt.Sprint(Redact(text), socketErr, webErr); strings.Contains(shown, "sesame") {
			t.Errorf("%q gave %s", text, shown)
		}
	})
}
