package exec

import (
	"regexp"
	"strings"

	"evenflow/internal/endpoint"
)

// Name returns a command as it may be shown: its program and its addresses, without
// their secrets. Any other word may be a secret too, so dots stand for them.
func Name(text string) string {
	const dots = "..."
	words, err := split(text)
	if err != nil {
		return Prefix + dots
	}
	var shown []string
	for i, word := range words {
		switch {
		case addressWord.MatchString(word):
			shown = append(shown, endpoint.Redact(word))
		case i == 0 && !strings.ContainsAny(word, "= "):
			shown = append(shown, word)
		case i == 0 || shown[len(shown)-1] != dots:
			shown = append(shown, dots)
		}
	}
	return Prefix + strings.Join(shown, " ")
}

var (
	addressWord = regexp.MustCompile(`(?i)^[a-z][a-z0-9+]+://`)
	// secrets find them in a command: a value whose name says that it is one, and an address's password and options.
	secrets = []*regexp.Regexp{
		regexp.MustCompile(`(?i)(?:passphrase|password|secret|token|bearer|basic)[:= ]+["']?([^\s"'&]{4,})`),
		regexp.MustCompile(`://[^\s/:]*:([^/@]{4,})@`),
		regexp.MustCompile(`://[^\s?]*\?([^\s"']{4,})`),
	}
)

// newRedactor returns a function that takes a command's secrets out of a line that it wrote.
func newRedactor(words []string) func(line string) string {
	var pairs []string
	for _, word := range words {
		if addressWord.MatchString(word) { // as a whole, since it may hold spaces and quotes
			pairs = append(pairs, word, endpoint.Redact(word))
		}
	}
	for _, secret := range secrets {
		for _, match := range secret.FindAllStringSubmatch(strings.Join(words, " "), -1) {
			pairs = append(pairs, match[1], endpoint.Hidden)
		}
	}
	known := strings.NewReplacer(pairs...)
	return func(line string) string { return endpoint.RedactWithin(known.Replace(line)) }
}
