package status

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"evenflow/stream"
)

// Follow reports on one stream until it ends, then writes its summary to out,
// which is also where log writes. On a terminal it keeps a status line there.
// It blocks whenever out does, so give it a goroutine of its own.
func Follow(s *stream.Stream, log *slog.Logger, out *os.File) {
	live := term.IsTerminal(int(out.Fd()))
	journal := Journal{Log: log, Progress: !live}
	for _, notice := range s.Notices() {
		log.Warn(notice)
	}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var before stream.Stats
	for ended := false; !ended; {
		select {
		case <-tick.C:
		case <-s.Done():
			ended = true
		}
		now := s.Stats()
		if live {
			drawLine(out, "")
		}
		journal.Note(now)
		if ended && worthSummary(&now, s.Wait()) {
			fmt.Fprint(out, Summary(&now))
		} else if live && !ended {
			drawLine(out, Line(&before, &now))
		}
		before = now
	}
}

// worthSummary is false for a run that failed and left nothing behind.
func worthSummary(s *stream.Stats, err error) bool {
	if fault, ok := errors.AsType[*stream.RateError](err); ok {
		return !fault.Refused
	}
	return err == nil || s.Sent.Datagrams > 0 && !s.Virtual
}

// drawLine replaces the terminal's current line. It leaves out fields to fit, as a
// line that wraps cannot be replaced.
func drawLine(out *os.File, text string) {
	width, _, err := term.GetSize(int(out.Fd()))
	if err != nil || width == 0 {
		width = 80
	}
	for utf8.RuneCountInString(text) >= width {
		text = text[:max(strings.LastIndex(text, "  "), 0)]
	}
	fmt.Fprintf(out, "\r%-*s\r", width-1, text)
}
