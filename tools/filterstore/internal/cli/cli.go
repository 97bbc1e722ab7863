// Package cli is the filterstore command: a file for each subcommand, and a few for what they share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

// Exit statuses, as in grep.
const (
	exitOK          = 0
	exitNoneChosen  = 1
	exitError       = 2
	exitInterrupted = 130
)

// defaultMemory is the budget without --memory.
const defaultMemory = 256 << 20

// errNoneChosen ends a check that went well and selected no line.
var errNoneChosen = errors.New("no line was selected")

// app is what every subcommand shares.
type app struct {
	ctx    context.Context // cancelled by Ctrl-C and SIGTERM
	args   []string
	stdout io.Writer
	start  time.Time

	memory units.Bytes
	wait   units.Duration
	quiet  bool
}

// Main runs the command line in os.Args and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)   // a second Ctrl-C does not wait for the cleaning up
	signal.Ignore(syscall.SIGPIPE) // a closed pipe is then an error, and the store is closed in good order

	a := &app{ctx: ctx, args: os.Args[1:], stdout: stdout{ctx}, start: time.Now(), memory: defaultMemory}
	switch err := a.command().Execute(); {
	case err == nil, errors.Is(err, errPipeClosed):
		return exitOK
	case errors.Is(err, errNoneChosen):
		return exitNoneChosen
	case errors.Is(err, context.Canceled):
		a.say("filterstore: interrupted")
		return exitInterrupted
	default:
		a.say("filterstore: " + err.Error() + advice(err))
		return exitError
	}
}

// Commands returns the commands with their help and flags, to be described and not to be run.
func Commands() *cobra.Command { return (&app{memory: defaultMemory}).command() }

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "filterstore",
		Short: "Check keys against lists of billions, from disk",
		Long: `filterstore keeps named membership filters in a directory, the STORE, and checks
lists and tables against them. A key that was added is always found.

Results go to standard output and summaries to standard error. The exit status
is 0 on success, 1 if a check selected no line, and 2 on any error.`,
		Example: `  filterstore create ./store optout registry.txt.gz --keys phone:US
  filterstore check ./store optout leads.csv --column phone --absent --output callable.csv
  tail -f urls.log | filterstore dedup ./store seen --ttl 7d`,
		Version:          version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.limitHeap() },
	}
	root.SetOut(a.stdout)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 80 "))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help'.", err, cmd.CommandPath()) //nolint:staticcheck // it is printed as it is
	})
	flags := root.PersistentFlags()
	flags.Var(&a.memory, "memory", "memory budget")
	flags.Var(&a.wait, "wait", "how long to wait for another writer to finish before asking it to make the change, such as 30s")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "print no progress and no summary")

	cobra.EnableCommandSorting = false
	root.AddCommand(
		a.createCommand(), a.addCommand(), a.checkCommand(), a.scrubCommand(), a.removeCommand(), a.dedupCommand(),
		a.infoCommand(), a.logCommand(), a.planCommand(), a.verifyCommand(), a.unionCommand(), a.intersectCommand(), a.subtractCommand(), a.dropCommand(),
		a.renameCommand(), a.dumpCommand(), a.backupCommand(), a.exportCommand(), a.importCommand(),
		a.checkFileCommand(), a.adoptCommand(), a.serveCommand(), a.pushCommand(), a.pullCommand(), a.acceptLossCommand(),
	)
	refuseRepeatedFlags(root)
	return root
}

// limitHeap has garbage collected before it doubles the budget, unless the user has set a limit.
func (a *app) limitHeap() {
	const buffers = 48 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(a.memory) + buffers)
	}
	ballast = make([]byte, buffers/3)
}

// ballast is never touched. It keeps the collector from running again and again
// while the buffers grow, which would be a quarter of a short check's time.
var ballast []byte //nolint:unused // its size is its use

// release is the version of a packaged build, which the linker sets.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// anyNumber, as the second argument of takes, sets no upper limit.
const anyNumber = -1

// takes checks the number of a subcommand's arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("too few arguments\nUsage: %s", cmd.UseLine())
		case most != anyNumber && len(args) > most:
			return fmt.Errorf("too many arguments\nUsage: %s", cmd.UseLine())
		}
		return nil
	}
}

// completeFilter completes a STORE, then the name of one of its filters, then files.
func (a *app) completeFilter(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	switch len(args) {
	case 0:
		return nil, cobra.ShellCompDirectiveFilterDirs
	case 1:
		var names []string
		if store, err := a.openLocal(args[0], toRead); err == nil {
			names, _ = store.Filters()
			store.Close()
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveDefault
}

// completeFlag offers a fixed list of values for a flag.
func completeFlag(cmd *cobra.Command, name string, values ...string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// await runs a call that cannot be cancelled, and stops waiting for it when ctx ends.
func await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var value, none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
