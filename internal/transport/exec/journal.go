package exec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"evenflow/internal/stats"
)

const (
	// keptLines is how many of the latest lines are kept. The log takes them once a second, so this bounds its rate too.
	keptLines = 10
	// explainingLines is how many of them go with a failure.
	explainingLines = 3
	longestLine     = 500
)

// unfinished matches the end of a line that was cut: all from its first address on, or else its last word.
var unfinished = regexp.MustCompile(`\S*(://.*)?$`)

// journal is what a command has done and said. It is the command's stderr, and is safe for concurrent use.
type journal struct {
	redact func(string) string

	mu    sync.Mutex
	state stats.Command
	// linesBefore is the count of lines when the present run started.
	linesBefore uint64
	line        []byte
	cut         bool // the line is longer than what is kept of it
	returned    bool // its last byte was a carriage return
}

func newJournal(words []string) *journal {
	return &journal{redact: newRedactor(words), state: stats.Command{Opened: time.Now()}}
}

// Write takes text. As on a terminal, what follows a carriage return replaces the line, so progress reports are not kept.
func (j *journal) Write(text []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, b := range text {
		if j.returned && b != '\n' && b != '\r' {
			j.line, j.cut = j.line[:0], false
		}
		switch j.returned = b == '\r'; {
		case b == '\n':
			j.endLine()
		case j.returned:
		case len(j.line) == longestLine:
			j.cut = true
		default:
			j.line = append(j.line, b)
		}
	}
	return len(text), nil
}

func (j *journal) endLine() {
	line := string(j.line)
	if j.cut { // half a secret would not be known for one
		line = unfinished.ReplaceAllString(line, "") + "..."
	}
	j.line, j.cut = j.line[:0], false
	if line = strings.TrimSpace(line); line != "" {
		s := &j.state
		s.Lines++
		s.LastLines = append(s.LastLines[max(len(s.LastLines)+1-keptLines, 0):], line)
	}
}

// lastLines returns up to n lines, without secrets. They are redacted only here, as a flood of lines is never read.
func (j *journal) lastLines(n int) []string {
	lines := slices.Clone(j.state.LastLines[max(len(j.state.LastLines)-n, 0):])
	for i, line := range lines {
		lines[i] = j.redact(line)
	}
	return lines
}

func (j *journal) noteStart() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.Starts++
	j.linesBefore = j.state.Lines
}

// noteWorking says that the present run has written a transport stream.
func (j *journal) noteWorking() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.Down = false
}

// noteEnd takes how a run ended. It returns a failure with the last lines of that run.
func (j *journal) noteEnd(failure error, restarts bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.endLine(); failure == nil {
		return nil
	}
	if lines := j.lastLines(int(min(j.state.Lines-j.linesBefore, explainingLines))); len(lines) > 0 {
		failure = fmt.Errorf("%w; it last said %q", failure, strings.Join(lines, " | "))
	}
	if restarts {
		j.state.Failures++
		j.state.LastError, j.state.Down = failure, true
	}
	return failure
}

func (j *journal) report(in *stats.Input) {
	j.mu.Lock()
	defer j.mu.Unlock()
	in.Command, in.HasCommand = j.state, true
	in.Command.LastLines = j.lastLines(keptLines)
}
