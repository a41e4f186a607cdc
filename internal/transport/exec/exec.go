// Package exec is the input exec:COMMAND, which runs a program and reads a transport stream from its stdout.
package exec

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"evenflow/internal/endpoint"
	"evenflow/internal/pipeline"
	"evenflow/internal/transport"
)

// Prefix starts the input's text.
const Prefix = "exec:"

// longestSilence is how long a command that can be restarted may write nothing. It is two of HLS's longest usual segments.
const longestSilence = 20 * time.Second

// shellOperators are words that only a shell understands.
var shellOperators = []string{"|", "||", "&&", "&", "<", ">", ">>", "2>", "2>&1", "2>/dev/null"}

type source struct {
	transport.Described
	words  []string
	folder string
	// patience is how long it may write nothing, or 0 for no limit.
	patience time.Duration
}

// ParseInput reads exec:COMMAND.
func ParseInput(text string, o transport.Options) (transport.Source, error) {
	words, err := split(text)
	if err != nil {
		return nil, fmt.Errorf("%s: close the quote, or put a backslash before it", strings.ToLower(err.Error()))
	}
	if len(words) == 0 {
		return nil, fmt.Errorf("it names no program: write %s", transport.ByFFmpeg("movie.mp4"))
	}
	isOperator := func(word string) bool {
		return slices.Contains(shellOperators, word) && slices.Contains(strings.Fields(text), word) // and not in quotes
	}
	if i := slices.IndexFunc(words, isOperator); i >= 0 {
		return nil, fmt.Errorf(`%s needs a shell, and there is none: write exec:sh -c "COMMAND"`, words[i])
	}
	restarts := o.Loop || o.Unattended
	s := source{words: words, folder: o.Folder}
	// One that is restarted never ends, so it must not be read at full speed.
	s.Endpoint = endpoint.Endpoint{Name: Name(text), Input: endpoint.Input{ByteStream: true, Live: true, Restarts: restarts, Stored: !restarts, Once: !restarts}}
	if restarts {
		s.patience = longestSilence
	}
	return s, nil
}

func split(text string) ([]string, error) {
	_, command, _ := strings.Cut(text, ":")
	return shellquote.Split(strings.ReplaceAll(command, "\r\n", "\n"))
}

// lookUp returns the path of the program.
func (s source) lookUp() (string, error) {
	program := s.words[0]
	if name, _, found := strings.Cut(program, "="); found && !strings.ContainsAny(name, " /") {
		return "", errors.New("a command starts with a program: to set a variable, write exec:env NAME=VALUE PROGRAM")
	}
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program, _ = filepath.Abs(filepath.Join(s.folder, program))
	}
	path, err := exec.LookPath(program)
	switch {
	case err == nil:
		return path, nil
	case strings.Contains(s.words[0], " "): // it may be a whole command, with its secrets
		return "", errors.New("cannot run its first word, which has spaces in it: check that path or, if it is the whole command, take away the quotes around it")
	}
	return "", fmt.Errorf("cannot run %q: %w: install it, or make it executable and give its path, such as ./feed", endpoint.RedactWithin(s.words[0]), errors.Unwrap(err))
}

// Probe implements transport.Address. It runs nothing.
func (s source) Probe(context.Context) (endpoint.Endpoint, error) {
	_, err := s.lookUp()
	return s.Endpoint, err
}

// Open implements transport.Source. The program starts at the first read, so that nothing piles up in its pipe.
func (s source) Open(context.Context, transport.Env) (*transport.Input, error) {
	if _, err := s.lookUp(); err != nil {
		return nil, err
	}
	r := newReader(s)
	return &transport.Input{
		Endpoint: s.Endpoint, Report: r.journal.report, Close: r.close,
		NewReader: func(bool) (pipeline.Reader, error) { return r, nil },
	}, nil
}
