package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"evenflow/internal/endpoint"

	"github.com/BurntSushi/toml"
)

// place is a table: the top of the file, a named one, or the index-th of a list.
type place struct {
	table string
	index int
}

type placedKey struct {
	place
	key string // empty for the table's header
}

// lines has the line of each header and key. The TOML library keeps only one for all the tables of a list.
type lines map[placedKey]int

var (
	headerLine = regexp.MustCompile(`^\s*\[\[?\s*"?([\w-]+)"?\s*\]`)
	keyLine    = regexp.MustCompile(`^\s*["']?([\w-]+)["']?\s*=`)
)

func locate(text string) lines {
	found, counts, at := lines{}, map[string]int{}, place{}
	for i, line := range strings.Split(text, "\n") {
		if m := headerLine.FindStringSubmatch(line); m != nil {
			name := canonical(m[1])
			at = place{name, counts[name]}
			counts[name]++
			found[placedKey{at, ""}], found[placedKey{place{}, name}] = i+1, i+1
		} else if m := keyLine.FindStringSubmatch(line); m != nil {
			found[placedKey{at, canonical(m[1])}] = i + 1
		}
	}
	return found
}

// find returns the line of a key, or else of its table, or else 0.
func (l lines) find(at place, key string) int {
	return cmp.Or(l[placedKey{at, canonical(key)}], l[placedKey{at, ""}])
}

var (
	bareValue  = regexp.MustCompile(`^\s*([\w-]+)\s*=\s*([^\s"'\[{#][^#]*?)\s*(#.*)?$`)
	colonValue = regexp.MustCompile(`^\s*[\w-]+\s*:`)
	// secretKey matches a line whose value may be a secret, by its key.
	secretKey = regexp.MustCompile(`(?i)^[^=:]*(token|pass|secret|auth)|exec:`)
)

// explainSyntax adds the likely fix to a fault in the TOML itself.
func explainSyntax(path, text string, err error) error {
	fault, ok := errors.AsType[toml.ParseError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	lines := strings.Split(text, "\n")
	line, remedy := strings.TrimSuffix(lines[min(max(fault.Position.Line, 1), len(lines))-1], "\r"), ""
	if secretKey.MatchString(line) { // the parser's message quotes the value
		return fmt.Errorf("%s:%d: this is not valid TOML: write key = \"value\", in straight quotes. The line is not shown, as it may hold a secret", path, fault.Position.Line)
	}
	switch bare := bareValue.FindStringSubmatch(line); {
	case strings.ContainsAny(line, "“”‘’"):
		remedy = ": use straight quotes, not curly ones"
	case strings.Contains(line, "\u00a0"):
		remedy = ": the line has a no-break space: use a plain one"
	case strings.Contains(strings.TrimSuffix(text, "\r"), "\r") && !strings.Contains(text, "\n"):
		remedy = ": its lines end in CR alone: save it with LF or CRLF"
	case strings.Contains(fault.Message, "UTF-8"), strings.Contains(fault.Message, "NULL"):
		remedy = ": save the file as UTF-8"
	case strings.Contains(fault.Message, "already"):
		remedy = ": each stream needs a [[stream]] line of its own, with two brackets"
	case strings.Contains(fault.Message, "escape"), strings.Contains(fault.Message, "hexadecimal digits"):
		remedy = ": put a path with backslashes in single quotes"
	case bare != nil && (strings.EqualFold(bare[2], "true") || strings.EqualFold(bare[2], "false")):
		remedy = fmt.Sprintf(": write %s = %s", bare[1], strings.ToLower(bare[2]))
	case bare != nil:
		remedy = fmt.Sprintf(": text needs quotes, as in %s = %q", bare[1], endpoint.RedactWithin(bare[2]))
	case colonValue.MatchString(line):
		remedy = ": write key = \"value\""
	}
	return fmt.Errorf("%s:%d: this is not valid TOML (%s)%s", path, fault.Position.Line, endpoint.RedactWithin(fault.Message), remedy)
}
