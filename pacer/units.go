package pacer

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Bitrate is a rate in bits a second, for work that is sized in bytes.
type Bitrate int64

// Common bit rates. They are decimal, as on every data sheet.
const (
	Kbps Bitrate = 1000
	Mbps         = 1000 * Kbps
	Gbps         = 1000 * Mbps
)

// BitrateOf returns the mean rate of size bytes over d, or 0 if d is not positive.
func BitrateOf(size Size, d time.Duration) Bitrate {
	if d <= 0 {
		return 0
	}
	return Bitrate(math.Round(float64(size) * 8 / d.Seconds()))
}

// Rate returns b as a rate of bytes. It panics unless b is positive.
func (b Bitrate) Rate() Rate { return Per(Size(b), 8*time.Second) }

// RoundUp returns the next rate of three significant digits, for advice to people.
func (b Bitrate) RoundUp() Bitrate {
	step := Bitrate(1)
	for b/step >= 1000 {
		step *= 10
	}
	return (b + step - 1) / step * step
}

// String gives the exact rate in the form that [ParseBitrate] reads, such as "19.39M".
func (b Bitrate) String() string {
	value, prefix := b.scaled()
	return strconv.FormatFloat(value, 'f', -1, 64) + prefix
}

// Approx gives a measured rate for people to read, such as "19.39 Mb/s".
func (b Bitrate) Approx() string {
	value, prefix := b.scaled()
	return fmt.Sprintf("%.2f %sb/s", value, prefix)
}

func (b Bitrate) scaled() (value float64, prefix string) {
	switch {
	case b >= Gbps:
		return float64(b) / float64(Gbps), "G"
	case b >= Mbps:
		return float64(b) / float64(Mbps), "M"
	}
	return float64(b) / float64(Kbps), "k"
}

var (
	quantity    = regexp.MustCompile(`^\s*(\d+\.?\d*|\.\d+)\s*([\pL/]*)\s*$`)
	bitrateUnit = regexp.MustCompile(`(?i)^([kmg]?)(|b|bps|b/s|bits?|bits?/s)$`)
	sizeUnit    = regexp.MustCompile(`(?i)^([kmg]i?)?(b|bytes?)$`)
	timeUnit    = regexp.MustCompile(`(?i)^(ns|us|µs|ms|s)$`)

	prefixes = map[string]int64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}
)

// ParseBitrate reads a rate such as "8M", "8000k", "8Mbps", "8 Mbit/s" or
// "8000000". It refuses what may have been meant otherwise: "8MB", "8Mb" and a
// bare number under 1000.
func ParseBitrate(text string) (Bitrate, error) {
	number, unit := splitQuantity(text)
	parts := bitrateUnit.FindStringSubmatch(unit)
	if number == "" || parts == nil {
		return 0, fmt.Errorf("%q is not a rate: write bits a second, such as 8M, 2.5M or 640k", text)
	}
	prefix, suffix := parts[1], parts[2]
	if suffix == "b" || strings.HasPrefix(suffix, "B") && !strings.HasPrefix(strings.ToLower(suffix), "bit") {
		return 0, fmt.Errorf("%q could mean bits or bytes: rates are bits a second, so write %s%sbps, or 8 times that for bytes",
			text, number, prefix)
	}
	value, ok := scale(number, prefix)
	switch {
	case !ok:
		return 0, fmt.Errorf("%q is too large for a rate", text)
	case value == 0:
		return 0, fmt.Errorf("%q is no rate at all: write one above zero, such as 8M", text)
	case unit == "" && value < 1000:
		return 0, fmt.Errorf("%q has no unit: write %sM or %sk", text, number, number)
	}
	return Bitrate(value), nil
}

// UnmarshalText reads a rate as [ParseBitrate] does.
func (b *Bitrate) UnmarshalText(text []byte) (err error) {
	*b, err = ParseBitrate(string(text))
	return err
}

// Depth is an amount of data, given as a size in bytes or as a time at some rate.
// At most one of the two is set.
type Depth struct {
	Size Size
	Time time.Duration
}

// ParseDepth reads a size such as "2MB" or "512KiB", a time such as "500ms", or "0".
func ParseDepth(text string) (Depth, error) {
	number, unit := splitQuantity(text)
	parts := sizeUnit.FindStringSubmatch(unit)
	switch {
	case number == "0" && unit == "":
		return Depth{}, nil
	case timeUnit.MatchString(unit):
		if d, err := time.ParseDuration(number + strings.ToLower(unit)); err == nil {
			return Depth{Time: d}, nil
		}
	case parts != nil && parts[2] == "b" && unit != strings.ToLower(unit):
		return Depth{}, fmt.Errorf("%q could mean bits or bytes: write %s%sB for bytes, or a time such as 500ms", text, number, parts[1])
	case parts != nil:
		if size, ok := scale(number, parts[1]); ok {
			return Depth{Size: Size(size)}, nil
		}
	}
	return Depth{}, fmt.Errorf("%q is neither a size nor a time in s or ms: write it with a unit, such as 2MB, 512KiB or 500ms", text)
}

// UnmarshalText reads a depth as [ParseDepth] does.
func (d *Depth) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDepth(string(text))
	return err
}

// At returns the depth in bytes at a rate.
func (d Depth) At(r Rate) Size { return d.Size + r.SizeIn(d.Time) }

// String gives the depth in a form that [ParseDepth] reads.
func (d Depth) String() string {
	if d.Size > 0 {
		return fmt.Sprintf("%dB", d.Size)
	}
	if d.Time >= time.Minute {
		return strconv.FormatFloat(d.Time.Seconds(), 'f', -1, 64) + "s"
	}
	return d.Time.String()
}

// splitQuantity returns empty strings unless text is a number and an optional unit.
func splitQuantity(text string) (number, unit string) {
	parts := quantity.FindStringSubmatch(text)
	if parts == nil {
		return "", ""
	}
	return parts[1], parts[2]
}

// scale multiplies a decimal by its prefix exactly, where a float would turn 19.39M into 19389999.
func scale(number, prefix string) (int64, bool) {
	value, ok := new(big.Rat).SetString(number)
	if !ok {
		return 0, false
	}
	value.Mul(value, big.NewRat(prefixes[strings.ToLower(prefix)], 1))
	whole := new(big.Int).Quo(value.Num(), value.Denom())
	return whole.Int64(), whole.BitLen() <= 50
}
