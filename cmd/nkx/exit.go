package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
)

const (
	exitFailure   = 1
	exitUsage     = 2 // or a bad key or configuration file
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
	fmt.Fprintln(os.Stderr, "nkx:", report.Harmless(err.Error()))
	if next != "" {
		fmt.Fprintln(os.Stderr, "nkx:", next)
	}
	return status
}
