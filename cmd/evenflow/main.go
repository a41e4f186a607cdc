// Command evenflow paces media to a constant bit rate.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"evenflow/internal/timer"
	"evenflow/stream"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// version is set by the release build.
var version = "0.1.0"

type commands struct {
	Demo    demoCommand    `cmd:"" help:"Pace a bursty source over loopback, and show before and after."`
	Relay   relayCommand   `cmd:"" help:"Pace one stream."`
	Run     runCommand     `cmd:"" help:"Run the streams of a config file."`
	Check   checkCommand   `cmd:"" help:"Check a config file, and say what would run."`
	Reload  reloadCommand  `cmd:"" help:"Tell a running daemon to reload its config file, if it would take it."`
	Analyze analyzeCommand `cmd:"" help:"Measure bursts, jitter, loss and PCRs in a capture, a file or a live input."`
	Plan    planCommand    `cmd:"" help:"Find the rate and buffer that a recorded stream needs."`

	Version kong.VersionFlag `help:"Print the version."`
}

const description = `Bursts in, an even flow out: a constant-bitrate pacer for media.

Examples:

  evenflow demo
  evenflow relay rtp://:5004 rtp://127.0.0.1:7000 --rate 8M
  evenflow analyze capture.pcap
  evenflow plan capture.pcap`

func main() {
	// A closed stdout or stderr is an error to handle, not a reason to die on air. To ignore
	// the signal would do too, but the commands that we start would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// A pacing thread keeps a P to itself, even while it sleeps between datagrams,
	// and so does the one for viewers.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	timer.AskForShortSlices()

	parser := newParser(&commands{})
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "evenflow: %v%s\nSee `evenflow %s--help`.\n", withoutSecrets(err.Error(), args), quotingHint(args), commandOf(err))
		os.Exit(exitUsage)
	}
	if err := command.Run(); err != nil {
		os.Exit(fail(err))
	}
}

func newParser(c *commands) *kong.Kong {
	return kong.Must(c, kong.Name("evenflow"), kong.Description(description), kong.Vars{"version": describeVersion()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}))
}

func commandOf(err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context.Selected() != nil {
		return parse.Context.Selected().Name + " "
	}
	return ""
}

// fail prints an error and returns the exit status for it.
func fail(err error) int {
	lastWords(func() {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(os.Stderr, "evenflow:", strings.TrimSuffix(line, "\n"))
		}
	})
	if _, wrong := errors.AsType[*stream.ConfigError](err); wrong {
		return exitUsage
	}
	return exitFailure
}

func describeVersion() string {
	text := "evenflow " + version
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				text += fmt.Sprintf(" (%.12s)", setting.Value)
			}
		}
	}
	return fmt.Sprintf("%s %s %s/%s", text, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
