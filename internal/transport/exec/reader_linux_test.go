package exec

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"

	"evenflow/internal/backoff"
	"evenflow/internal/datagram"
	"evenflow/internal/testkit"
	"evenflow/internal/transport"
	"evenflow/internal/tstest"
)

var nulls = tstest.Nulls(nil, 20)

// script returns a reader of a shell script, in a folder where the file ts is a transport stream.
func script(t *testing.T, text string, restarts bool) *reader {
	t.Parallel()
	testkit.Need(t, "sh")
	folder := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(folder, "ts"), nulls, 0o600))
	s, err := ParseInput(Prefix+shellquote.Join("sh", "-c", text), transport.Options{Loop: restarts, Folder: folder})
	testkit.Must(t, err)
	r := newReader(s.(source))
	t.Cleanup(r.close)
	return r
}

// readRuns reads the output of so many runs, and returns how each was joined to the one before.
func readRuns(t *testing.T, r *reader, runs int) (joins []datagram.Join) {
	for total := 0; total < runs*len(nulls); {
		d, err := r.Read(make([]byte, 1000))
		if testkit.Must(t, err); total%len(nulls) == 0 {
			joins = append(joins, d.Join)
		} else if d.Join != datagram.Follows {
			t.Errorf("a join after %d bytes", total)
		}
		total += len(d.Data)
	}
	return joins
}

func TestEndOfACommandIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"cat ts":                        "EOF",
		"cat ts; sleep 60 &":            "EOF",
		"cat ts; echo why >&2; exit 3":  `it failed (exit status 3); it last said "why"`,
		"cat ts; kill -9 $$":            "it failed (signal: killed)",
		"yes":                           errNoStream.Error(),
		"true":                          errNoStream.Error(),
		"yes usage: feed | head -n 999": errNoStream.Error(),
	} {
		t.Run(text, func(t *testing.T) {
			r := script(t, text, false)
			var err error
			for err == nil {
				_, err = r.Read(make([]byte, 1000))
			}
			if err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestEachRestartIsAJoin(t *testing.T) {
	// The second run fails after its data, and the third before any.
	r := script(t, `echo >>runs; n=$(wc -l <runs); [ $n != 3 ] && cat ts && [ $n != 2 ]`, true)
	if got, want := readRuns(t, r, 4), []datagram.Join{datagram.Follows, datagram.Loops, datagram.NewSource, datagram.Loops}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := said(r.journal); got.Starts != 5 || got.Failures != 2 || got.Down {
		t.Errorf("%+v", got)
	}
}

func TestSilentCommandIsRestartedThoughItIgnoresSIGTERM(t *testing.T) {
	r := script(t, `trap "" TERM; [ -e begun ] && exec cat ts; touch begun; while echo trying; do sleep 0.1; done; sleep 600`, true)
	r.patience = 500 * time.Millisecond
	readRuns(t, r, 1)
	if got := said(r.journal); got.Failures == 0 || !strings.Contains(got.LastError.Error(), "no transport stream for 500ms") {
		t.Errorf("%+v", got)
	}
}

func TestCommandThatWaitsForUsIsNotSilent(t *testing.T) {
	r := script(t, `while cat ts; do :; done`, true)
	readRuns(t, r, 1)
	r.patience = time.Second
	readRuns(t, r, 1)
	time.Sleep(2 * r.patience)
	if joins := readRuns(t, r, 100); slices.Contains(joins, datagram.NewSource) {
		t.Error("it was restarted")
	}
}

func TestWaitGrowsOnlyWhileRunsFail(t *testing.T) {
	r := reader{began: time.Now()}
	var waits []time.Duration
	for range 9 {
		waits = append(waits, r.prepareRestart(io.ErrClosedPipe))
	}
	if waits[0] != backoff.Shortest || waits[1] != 2*backoff.Shortest || waits[8] != backoff.Longest {
		t.Errorf("the waits are %v", waits)
	}
	r.began = time.Now().Add(-time.Hour)
	if failed, ended := r.prepareRestart(io.ErrClosedPipe), r.prepareRestart(nil); failed != backoff.Shortest || ended > 0 {
		t.Errorf("after an hour's run it waits %v for a failure, and %v for an end", failed, ended)
	}
}

func TestClosingLeavesNoProcess(t *testing.T) {
	r := script(t, `echo $$ >pid; cat ts; sleep 600`, true)
	readRuns(t, r, 1)
	pid := strings.TrimSpace(string(testkit.ReadFile(t, filepath.Join(r.folder, "pid"))))
	r.close()
	if _, err := os.Stat("/proc/" + pid); err == nil {
		t.Error("it runs, or is a zombie")
	}
	if _, err := r.Read(make([]byte, 1000)); !errors.Is(err, io.EOF) || said(r.journal).Failures > 0 {
		t.Errorf("a read gave %v, with %+v", err, said(r.journal))
	}
}
