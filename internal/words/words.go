// Package words puts numbers into English.
package words

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

type integer interface {
	~int | ~int64 | ~uint32 | ~uint64
}

// Count returns a number with its noun: "1 packet", or "2 packets".
func Count[N integer](n N, noun string) string {
	return fmt.Sprintf("%d %s", int64(n), english.PluralWord(int(n), noun, ""))
}

// Times returns "once", or "2 times".
func Times[N integer](n N) string {
	if n == 1 {
		return "once"
	}
	return Count(n, "time")
}
