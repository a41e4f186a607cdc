package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"evenflow/internal/stats"
	"evenflow/internal/testkit"
	"evenflow/internal/transport"
)

func TestWordsAreSplitAsByAShellAndNotExpanded(t *testing.T) {
	for text, want := range map[string][]string{
		`exec:a "b c" 'd "e"' f\ g $HOME *.ts x?y&z`: {"a", "b c", `d "e"`, "f g", "$HOME", "*.ts", "x?y&z"},
		`exec:a "|"`:             {"a", "|"},
		" EXEC: a \\\r\n\tb\r\n": {"a", "b"},
	} {
		s, err := ParseInput(text, transport.Options{})
		if testkit.Must(t, err); !slices.Equal(s.(source).words, want) {
			t.Errorf("%q gave %q", text, s.(source).words)
		}
	}
	for text, want := range map[string]string{"exec: ": "no program", `exec:a "b`: "close the quote", "exec:a | b": "sh -c", "exec:a 2>&1": "sh -c"} {
		if _, err := ParseInput(text, transport.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func said(j *journal) stats.Command {
	var in stats.Input
	j.report(&in)
	return in.Command
}

func TestNoSecretOfACommandIsShown(t *testing.T) {
	for text, want := range map[string]string{
		"exec:ffmpeg -i rtsp://admin:sesame@camera/a -f mpegts -": "exec:ffmpeg ... rtsp://***@camera/*** ...",
		`exec:ffmpeg -i "rtsp://admin:it's sesame@camera"`:        "exec:ffmpeg ... rtsp://***@camera",
		"exec:ffmpeg -passphrase sesame -i srt://host:1":          "exec:ffmpeg ... srt://host:1",
		"exec:gst-launch-1.0 srtsrc passphrase=sesame":            "exec:gst-launch-1.0 ...",
		`exec:sh -c 'curl http://me:sesame@host/a.ts'`:            "exec:sh ...",
		`exec:sh -c 'curl "http://me:it sesame@host/a.ts"'`:       "exec:sh ...",
		`exec:curl -H "Authorization: Bearer sesame"`:             "exec:curl ...",
		"exec:PASSWORD=sesame feed":                               "exec:...",
	} {
		if got := Name(text); got != want {
			t.Errorf("%q is shown as %q, want %q", text, got, want)
		}
		words, _ := split(text)
		j := newJournal(words)
		for pad := longestLine - len(text); pad < longestLine; pad++ { // the line is cut at every place
			fmt.Fprintln(j, strings.Repeat("x", pad), strings.Join(words, " "))
			if shown := fmt.Sprint(said(j).LastLines, j.noteEnd(errors.ErrUnsupported, false)); strings.Contains(shown, "ses") || strings.Contains(shown, "it's") {
				t.Fatalf("%q gave %q", text, strings.ReplaceAll(shown, "xx", ""))
			}
		}
	}
}

func TestOnlyTheLatestLinesAreKeptAndNoProgressReports(t *testing.T) {
	j := newJournal(nil)
	for i := range 1000 {
		fmt.Fprintf(j, "frame=%d\rframe=%d\rline %d\r", i, i, i)
		fmt.Fprint(j, "\n\n")
	}
	if got := said(j); got.Lines != 1000 || len(got.LastLines) != keptLines || got.LastLines[keptLines-1] != "line 999" {
		t.Errorf("%+v", got)
	}
	j.noteStart()
	fmt.Fprint(j, "no line end\x1b[0m")
	if got, want := j.noteEnd(errors.New("failed"), false).Error(), `failed; it last said "no line end\x1b[0m"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// FuzzAdvisedInputNamesItsSource takes the advice through a shell's splitting, and then through ours.
func FuzzAdvisedInputNamesItsSource(f *testing.F) {
	for _, name := range []string{"a.mp4", `Bob's "best" \ $1.mp4`, "http://host/a?b=c&d"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || strings.Contains(name, "\r\n") {
			return
		}
		typed, err := shellquote.Split(transport.ByFFmpeg(name))
		testkit.Must(t, err)
		if words, err := split(typed[0]); err != nil || len(typed) != 1 || words[slices.Index(words, "-i")+1] != name {
			t.Errorf("%q became %q: %v", name, words, err)
		}
	})
}
