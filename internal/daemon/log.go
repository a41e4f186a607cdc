package daemon

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"evenflow/internal/config"
)

// logBacklog is how many lines wait for a slow reader of the log. Later ones are dropped.
const logBacklog = 10_000

// Log is the daemon's log. Writing to it never blocks, so a reader that is stuck
// holds up no reload, retry or exit.
type Log struct {
	*slog.Logger
	level   slog.LevelVar
	lines   chan []byte
	pending atomic.Int64
	dropped atomic.Int64
}

// NewLog starts a log in the given format.
func NewLog(out io.Writer, settings config.Log) *Log {
	l := &Log{lines: make(chan []byte, logBacklog)}
	l.SetLevel(settings.Level)
	options := &slog.HandlerOptions{Level: &l.level}
	if l.Logger = slog.New(slog.NewTextHandler(l, options)); settings.Format == "json" {
		l.Logger = slog.New(slog.NewJSONHandler(l, options))
	}
	go func() {
		for line := range l.lines {
			_, _ = out.Write(line)
			if len(l.lines) == 0 && l.dropped.Load() > 0 {
				l.Warn("log lines were dropped, as nothing read them", "lines", l.dropped.Swap(0))
			}
			l.pending.Add(-1)
		}
	}()
	return l
}

// SetLevel sets the least level that is logged.
func (l *Log) SetLevel(level slog.Level) { l.level.Set(level) }

// Write queues one line.
func (l *Log) Write(line []byte) (int, error) {
	l.pending.Add(1)
	select {
	case l.lines <- bytes.Clone(line):
	default:
		l.pending.Add(-1)
		l.dropped.Add(1)
	}
	return len(line), nil
}

// Flush waits up to patience for the lines so far to be written.
func (l *Log) Flush(patience time.Duration) {
	for limit := time.Now().Add(patience); l.pending.Load() > 0 && time.Now().Before(limit); {
		time.Sleep(time.Millisecond)
	}
}
