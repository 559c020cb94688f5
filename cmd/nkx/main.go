// Command nkx makes pre-shared keys, and carries standard input and output, or
// TCP and Unix connections, over an authenticated, encrypted channel.
//
//	nkx keygen -o nkx.key
//	nkx listen --key nkx.key 7000 > copy
//	nkx dial --key nkx.key host:7000 < original
//
// Run "nkx help" for the rest, or read docs/nkx.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func main() {
	if cmd, err := rootCommand().ExecuteC(); err != nil {
		os.Exit(explain(cmd, err))
	}
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := group(&cobra.Command{
		Use:   "nkx",
		Short: "An encrypted pipe and tunnel between holders of a pre-shared key",
		Long: `nkx is an encrypted pipe and tunnel between holders of a pre-shared key.

Its security rests on that key, X25519 and ML-KEM. A neural key agreement is
mixed in too, but nothing depends on it. nkx has not been audited.

Exit status: 0 success; 1 failure, such as a cut stream; 2 a bad command line
or key file; 3 dial could not connect or authenticate.`,
		Example: `  nkx keygen -o nkx.key                        # then copy it to the other machine
  nkx listen --key nkx.key 7000 > copy         # there
  nkx dial --key nkx.key host:7000 < original  # here`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}, keygenCommand(), keyidCommand(), listenCommand(), dialCommand(), tunnelCommand())
	root.Flags().Bool("version", false, "print the version") // without cobra's -v, which is --verbose elsewhere
	return root
}

// group makes cmd a choice of subcommands. Left to itself, cobra answers a
// missing or mistyped one with help and success.
func group(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(subcommands...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			cmd.PrintErrln(cmd.UsageString())
			return errors.New("a command is needed")
		}
		if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
			return fmt.Errorf("unknown command %q; did you mean %q?", args[0], similar[0])
		}
		return fmt.Errorf("unknown command %q", args[0])
	}
	return cmd
}

func version() string {
	v := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		v = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", v, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
