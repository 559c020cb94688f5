package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
)

const (
	exitFailure   = 1
	exitUsage     = 2 // or a bad key file
	exitNoChannel = 3
)

// An exitError has its own exit status. Every other error is about the command
// line, as all of cobra's are.
type exitError struct {
	status int
	error
}

// exitWith leaves nil as it is.
func exitWith(status int, err error) error {
	if err == nil {
		return nil
	}
	return exitError{status, err}
}

// explain prints err with the next step, and returns the exit status.
func explain(cmd *cobra.Command, err error) int {
	status, next := exitUsage, fmt.Sprintf("see `%s --help`", cmd.CommandPath())
	if e, ok := errors.AsType[exitError](err); ok {
		status, next = e.status, report.Advice(e.error)
	}
	fmt.Fprintln(os.Stderr, "nkx:", harmless(err.Error()))
	if next != "" {
		fmt.Fprintln(os.Stderr, "nkx:", next)
	}
	return status
}

// keyText matches each form of a key.
const keyText = `(?i)nkxsecret\w{8,}|[0-9a-f]{64,}|[a-z0-9+/_-]{43,}=`

// harmless hides a key that was typed in place of some argument, and keeps
// control characters from the terminal.
func harmless(message string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, regexp.MustCompile(keyText).ReplaceAllString(message, "[hidden: looks like a key]"))
}
