package config

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"evenflow/internal/scheme"
)

// Describe says what would run.
func (f *File) Describe(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "stream\trate\tmode\tbuffer\tpriority\tinput\toutputs")
	for _, s := range f.Streams {
		mode := string(s.Mode)
		if s.Fill {
			mode += ", filled"
		}
		fmt.Fprintf(out, "%s\t%v\t%s\t%v\t%s\t%s\t%s\n", s.Name, s.Rate, mode, s.Buffer, s.Priority, scheme.Name(s.Input), strings.Join(scheme.Names(s.Outputs), " "))
	}
	fmt.Fprintln(out)
	if f.Link.Rate > 0 {
		fmt.Fprintf(out, "All of them share a link of %v, headers included.\n", f.Link.Rate)
	}
	if f.Status.Listen != "" {
		fmt.Fprintf(out, "The status page would be at http://%s/.\n", f.Status.Listen)
	}
	fmt.Fprintln(out, "The config is valid.")
	return out.Flush()
}
