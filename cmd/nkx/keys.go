package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/authseed"
)

func keygenCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "keygen [-o FILE]",
		Short: "Make a key",
		Long: `Make a random key, and write it to standard output or to a new file that only
you can read. An existing file is never replaced.`,
		Example: `  nkx keygen -o nkx.key
  nkx keygen >> nkx.key   # add a second key`,
		Args:              argumentsNeeded(0, "no argument; name the file with -o"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key := authseed.Generate()
			if name == "" && cmd.Flags().Changed("output") {
				return errors.New("-o needs the name of a file")
			}
			if name == "" || name == "-" {
				if info, err := os.Stdout.Stat(); err == nil {
					warnIfShared(plainLog(), "standard output", info)
				}
				_, err := fmt.Println(key.Encode())
				return exitWith(exitFailure, err)
			}
			if err := createKeyFile(name, key); err != nil {
				return exitWith(exitFailure, err)
			}
			cmd.PrintErrln("key ID:", key.ID())
			return nil
		},
	}
	cmd.Flags().StringVarP(&name, "output", "o", "", "write the key to this new `FILE`")
	return cmd
}

// createKeyFile leaves a whole key on disk, or no file.
func createKeyFile(name string, key authseed.Key) error {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and is left as it is; choose another name, or add a key to it with `nkx keygen >> FILE`", name)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, key.Encode())
	if err = cmp.Or(err, f.Sync(), f.Close()); err != nil {
		os.Remove(name)
	}
	return err
}

func keyidCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keyid FILE",
		Short: "Check a key file, and print the IDs of its keys",
		Long: `Check a key file, and print the ID of each key, in order. IDs are public: compare
them between machines, and find them in logs. A client uses the first key.`,
		Example: "  nkx keyid nkx.key",
		Args:    argumentsNeeded(1, "one key file"),
		RunE: func(_ *cobra.Command, args []string) error {
			keys, err := readKeys(plainLog(), args[0])
			if err != nil {
				return exitWith(exitUsage, err)
			}
			var ids strings.Builder
			for _, key := range keys {
				fmt.Fprintln(&ids, key.ID())
			}
			_, err = fmt.Print(ids.String())
			return exitWith(exitFailure, err)
		},
	}
}

func readKeys(log *slog.Logger, name string) ([]authseed.Key, error) {
	info, err := os.Stat(name)
	if err != nil && !looksLikePath(name) {
		return nil, fmt.Errorf("cannot open the key file: %w (its name is not shown, as it may be a secret). "+
			"Give the name of a file, never the key itself; `nkx keygen -o FILE` makes one", errors.Unwrap(err))
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no key file %s; copy it from the other end, or make one with `nkx keygen -o FILE`", name)
	} else if err != nil {
		return nil, err
	}
	keys, err := authseed.ReadKeyFile(name)
	if err == nil {
		warnIfShared(log, name, info)
	}
	return keys, err
}

// looksLikePath reports whether the name of a missing file is safe to show. A
// damaged key or a passphrase has no form by which to know it, so the doubt goes
// the other way. Base64 can begin with a slash.
func looksLikePath(name string) bool {
	if filepath.Ext(name) == ".key" {
		return true
	}
	dir := filepath.Dir(name)
	_, err := os.Stat(dir)
	return err == nil && dir != filepath.Dir(dir)
}

// warnIfShared does not refuse, since shell redirection and container secrets
// make such files. Letting a group read is a common choice.
func warnIfShared(log *slog.Logger, name string, info fs.FileInfo) {
	if runtime.GOOS != "windows" && info.Mode().IsRegular() && info.Mode()&0o026 != 0 {
		log.Warn("other users can read or change the key file", "file", name, "hint", "chmod 600 it")
	}
}
