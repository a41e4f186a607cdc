package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"evenflow/internal/testkit"
	"evenflow/stream"
)

func TestShippedConfigLoadsAndShowsTheTrueDefaults(t *testing.T) {
	text := string(testkit.ReadFile(t, "../../config.toml"))
	shipped, err := parse("config.toml", text, nil)
	testkit.Must(t, err)
	spelt, err := parse("config.toml", regexp.MustCompile(`(?m)^# (\w+ = )`).ReplaceAllString(text, "$1"), nil)
	testkit.Must(t, err)
	if spelt.Streams[0].Urgent, spelt.Settings[0].Config.Urgent = nil, nil; !reflect.DeepEqual(shipped, spelt) || len(shipped.Notes) > 0 {
		t.Errorf("the defaults are\n%+v\nand the comments say\n%+v", shipped, spelt)
	}
	for _, table := range []any{&Stream{}, &Status{}, &Link{}, &Log{}, &stream.EngineOptions{}} {
		for key := range fieldsOf(reflect.ValueOf(table).Elem()) {
			if !strings.Contains(text, key+" = ") {
				t.Errorf("%s is not shown", key)
			}
		}
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[stream.Config]()) {
		if field.Tag.Get("help") != "" && field.Tag.Get("toml") == "" {
			t.Errorf("the flag for %s has no key", field.Name)
		}
	}
}

func streamText(name string, in, out int, more string) string {
	return fmt.Sprintf("[[stream]]\nname = %q\ninput = \"udp://:%d\"\noutputs = [\"udp://127.0.0.1:%d\"]\nrate = \"8M\"\n%s\n", name, in, out, more)
}

func TestEveryFaultIsReportedAtOnceWithItsPlace(t *testing.T) {
	_, err := parse("c.toml", "[stauts]\n"+streamText("a", 5000, 7000, "bufer = \"1s\"\nlatency = 300\nloop = \"yes\"")+
		streamText("a", 5000, 7000, "")+"[[stream]]\nname = \"c\"\ninput = \"udp://:6000\"\noutput = \"udp://127.0.0.1:7\"\nrate = \"8MB\"\n", nil)
	want := []string{
		`c.toml:1: stauts: there is no such table: did you mean "status"?`,
		`c.toml:7: stream "a": bufer: there is no such key: did you mean "buffer"?`,
		`c.toml:8: stream "a": latency: "300" is not a time`,
		`c.toml:9: stream "a": loop: it must be true or false`,
		`c.toml:11: stream "a": name: "a" is also the name at line 3`,
		`c.toml:19: stream "c": output: there is no such key: did you mean "outputs"?`,
		`c.toml:20: stream "c": rate: "8MB" could mean bits or bytes`,
	}
	got := strings.Split(fmt.Sprint(err), "\n")
	for _, line := range want {
		if !strings.Contains(fmt.Sprint(err), line) || len(got) != len(want)+1 {
			t.Fatalf("no %s in\n%v", line, err)
		}
	}
	if !strings.Contains(err.Error(), `c.toml:12: stream "a": input: "udp://:5000" has a port that stream "a" uses`) {
		t.Error(err)
	}
}

func TestFaultsBetweenStreams(t *testing.T) {
	for want, text := range map[string]string{
		"loops back here":      streamText("a", 5000, 5002, "") + streamText("b", 5002, 5000, ""),
		"raise it to 16.6M":    "[link]\nrate = \"16M\"\n" + streamText("a", 5000, 7000, `mode = "ts"`) + streamText("b", 5002, 7002, `mode = "TS"`),
		`as in rate = "8M"`:    "[link]\nrate = 8M # all",
		"with two brackets":    "[stream]\nname = \"a\"",
		"under [engine]":       streamText("a", 5000, 7000, "cpu = 1"),
		"there are 0 [[stream": "",
	} {
		if _, err := parse("c.toml", text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	f, err := parse("c.toml", "[link]\nrate = \"16M\"\n"+streamText("a", 5000, 7000, `mode = "ts"`)+streamText("b", 5002, 7002, ""), nil)
	if err != nil || len(f.Notes) != 1 || !strings.Contains(f.Notes[0], `"b": if its input turns out`) {
		t.Errorf("%v, %v", f.Notes, err)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	clean := "[status]\nlisten = \"127.0.0.1:8480\"\n" + streamText("a", 5000, 7000, `on_idle = "fill"`)
	path := t.TempDir() + "/c.toml"
	want, err := parse(path, clean, nil)
	testkit.Must(t, err)
	typed := "[Status]\r\nListen = 8480\r\n[[Stream]]\r\n\tName = ' a '\r\nINPUT='udp://:5000'\r\noutputs = 'udp://127.0.0.1:7000'\r\nrate = 8_000_000\r\non-idle = 'Fill'"
	wide := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	for _, text := range []string{"\ufeff" + typed, wide} {
		testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
		if got, err := Load(path); err != nil || !reflect.DeepEqual(got.Streams, want.Streams) || got.Status != want.Status {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func FuzzReading(f *testing.F) {
	f.Add("[link]\nrate = 1e7\n[[stream]]\nname = 'a'\nurgent = [1, '0x2']\nlatency = '1s'\nmax_viewers = 3\n")
	// Anything that names a host or a file would have it looked up.
	outside := regexp.MustCompile(`(?i)put|file|tls|sdp|\\`)
	f.Fuzz(func(t *testing.T, text string) {
		if outside.MatchString(text) {
			return
		}
		if _, err := parse("c.toml", text, nil); err == nil || !strings.HasPrefix(err.Error(), "c.toml") {
			t.Fatalf("a file with no input gave %v", err)
		}
	})
}

func TestSecretThatLacksItsQuotesIsNotShown(t *testing.T) {
	for _, line := range []string{"view_token=sesame", "Passphrase = sesame open", "password: sesame", "publish_token_file = “sesame”"} {
		path := filepath.Join(t.TempDir(), "config.toml")
		testkit.Must(t, os.WriteFile(path, []byte("[[stream]]\n"+line+"\n"), 0o600))
		if _, err := Load(path); err == nil || strings.Contains(err.Error(), "sesame") || !strings.Contains(err.Error(), "config.toml:2") {
			t.Errorf("%s: %v", line, err)
		}
	}
}
