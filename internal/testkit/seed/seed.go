// Package seed fixes the seed of the property tests that import it, so that they
// give the same result each time. Pass -rapid.seed=0 to try fresh cases.
package seed

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flag
)

func init() { _ = flag.Set("rapid.seed", "1") }
