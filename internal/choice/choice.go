// Package choice reads a setting that is one of a few words.
package choice

import (
	"fmt"
	"slices"
	"strings"
)

// Read reads one of at least two choices, in any letter case. The error lists them.
func Read[T ~string](into *T, text []byte, choices ...T) error {
	if *into = T(strings.ToLower(strings.TrimSpace(string(text)))); slices.Contains(choices, *into) {
		return nil
	}
	list := string(choices[0])
	for _, choice := range choices[1 : len(choices)-1] {
		list += ", " + string(choice)
	}
	return fmt.Errorf("%q is not known: choose %s or %s", text, list, choices[len(choices)-1])
}
