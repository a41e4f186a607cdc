// Package textfile reads the small files that people write by hand.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// largest is the size limit. It is far above any config file, and stops a video that was named by
// mistake from being read into memory.
const largest = 4 << 20

// Read returns a file's text: UTF-8 or, with a byte-order mark, UTF-16.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot open it: %w", errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largest+1))
	if len(text) > largest {
		return "", errors.New("it is over 4 MiB: check that it is the right file")
	}
	return string(text), err
}
