package file

import (
	"strings"
	"time"
)

// name is an output's path, which may hold strftime's %Y %m %d %H %M %S, and %% for a percent sign.
type name string

// at returns the path at a time.
func (n name) at(t time.Time) string {
	if !strings.Contains(string(n), "%") {
		return string(n)
	}
	layouts := map[byte]string{'Y': "2006", 'm': "01", 'd': "02", 'H': "15", 'M': "04", 'S': "05", '%': "%"}
	var path strings.Builder
	for i := 0; i < len(n); i++ {
		if n[i] == '%' && i+1 < len(n) && layouts[n[i+1]] != "" {
			i++
			path.WriteString(t.Format(layouts[n[i]]))
		} else {
			path.WriteByte(n[i])
		}
	}
	return path.String()
}

// changes reports whether the path depends on the time.
func (n name) changes() bool {
	return n.at(time.Date(2001, 1, 1, 1, 1, 1, 0, time.UTC)) != n.at(time.Date(2002, 2, 2, 2, 2, 2, 0, time.UTC))
}

// Literal returns the output name that stands for a path as it is.
func Literal(path string) string { return strings.ReplaceAll(path, "%", "%%") }
