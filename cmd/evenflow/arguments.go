package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"evenflow/internal/endpoint"
	"evenflow/internal/scheme"
	"evenflow/internal/transport"
	"evenflow/internal/transport/exec"
	"evenflow/internal/transport/file"
)

// The arguments of relay are told apart only by their order. These catch a second input that stands among the outputs.

const argumentsMean = "only the first argument is the input, and all the others are outputs"

// checkArguments refuses to send to a group that is spelt as the input is, where a second input would stand.
func (c *relayCommand) checkArguments() error {
	listens := func(text string) bool { return strings.Contains(text, "://@") }
	if len(c.Outputs) < 2 || !listens(c.Input) || !listens(c.Outputs[0]) {
		return nil
	}
	return usageError("outputs", fmt.Errorf("%q is spelt as an input, but %s: run a relay for each input or, to send to that group, leave out its @",
		scheme.Name(c.Outputs[0]), argumentsMean))
}

// explain says what to do about an output file that exists. It offers --force only where one file is converted into another.
func (c *relayCommand) explain(err error) error {
	exists, ok := errors.AsType[*file.ExistsError](err)
	switch {
	case !ok:
		return err
	case !isRegular(c.Input):
		return fmt.Errorf("%q exists, and is left as it is: record under another name, or under one with the time in it, such as rec-%%Y%%m%%d-%%H.ts", exists.Path)
	case len(c.Outputs) == 1:
		return fmt.Errorf("%q exists, and would be the output: choose another name or, if you mean to replace it, add --force", exists.Path)
	}
	return fmt.Errorf("%q exists, and is left as it is: %s. To play files in turn, join them: cat FIRST.ts SECOND.ts | evenflow relay - OUTPUT --rate RATE. To record, choose a new name",
		exists.Path, argumentsMean)
}

// withoutSecrets redacts a message that may quote the arguments.
func withoutSecrets(message string, args []string) string {
	for _, arg := range args {
		message = strings.ReplaceAll(message, arg, scheme.Name(arg))
	}
	return endpoint.RedactWithin(message)
}

// quotingHint returns what to add to a usage error if a command's words seem to have been taken for ours.
func quotingHint(args []string) string {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, exec.Prefix) && !strings.Contains(arg, " ") }) {
		return ": put quotes around all of a command, as in " + transport.ByFFmpeg("movie.mp4")
	}
	return ""
}

// isRegular reports whether an input is a regular file.
func isRegular(input string) bool {
	info, err := os.Stat(input)
	if input == file.Standard {
		info, err = os.Stdin.Stat()
	}
	return err == nil && info.Mode().IsRegular()
}
