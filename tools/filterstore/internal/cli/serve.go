package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore/resp"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

const passwordVariable = "FILTERSTORE_PASSWORD"

type serveFlags struct {
	address, passwordFile     string
	readOnly                  bool
	maxConnections            int
	maxRequest, requestMemory units.Bytes
	idleTimeout, timeout      units.Duration
}

func (a *app) serveCommand() *cobra.Command {
	f := serveFlags{
		maxRequest: resp.DefaultMaxRequest, requestMemory: resp.DefaultRequestMemory,
		idleTimeout: units.Duration(resp.DefaultIdleTimeout), timeout: units.Duration(resp.DefaultTimeout),
	}
	cmd := &cobra.Command{
		Use:   "serve STORE",
		Short: "Answer Redis clients with RedisBloom's BF and CF commands",
		Long: `Serve a store to Redis clients until SIGTERM or Ctrl-C. The store is made if it is
missing. Any address but loopback needs a password, from ` + passwordVariable + `
or --password-file. Traffic is not encrypted.`,
		Example: `  filterstore serve ./store &
  redis-cli -p 6380 BF.ADD seen alice`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE:              func(_ *cobra.Command, args []string) error { return a.serve(args[0], &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.address, "listen", "127.0.0.1:6380", "address and port")
	flags.StringVar(&f.passwordFile, "password-file", "", "file that holds the password")
	flags.BoolVar(&f.readOnly, "read-only", false, "answer lookups only, beside another writer")
	flags.IntVar(&f.maxConnections, "max-connections", resp.DefaultMaxConnections, "most clients at once")
	flags.Var(&f.maxRequest, "max-request", "largest command")
	flags.Var(&f.requestMemory, "request-memory", "memory for all large commands and unread replies, besides --memory")
	flags.Var(&f.idleTimeout, "idle-timeout", "close a connection that sends nothing for so long")
	flags.Var(&f.timeout, "timeout", "time to authenticate, to finish a command and to go on reading replies")
	return cmd
}

func (a *app) serve(dir string, f *serveFlags) error {
	password, err := f.password()
	if err != nil {
		return err
	}
	if f.maxConnections <= 0 || f.idleTimeout <= 0 || f.timeout <= 0 { // package resp would take 0 for its default
		return errors.New("--max-connections, --idle-timeout and --timeout must be above 0")
	}
	// Listening comes first, so that a refused address leaves no new store behind.
	server, err := resp.Listen(f.address, &resp.Options{
		Password: password, MaxConnections: f.maxConnections,
		MaxRequest: int(min(f.maxRequest, math.MaxInt32)), RequestMemory: int64(f.requestMemory),
		IdleTimeout: time.Duration(f.idleTimeout), Timeout: time.Duration(f.timeout),
	})
	if errors.Is(err, resp.ErrNoPassword) {
		return fmt.Errorf("%w; set %s or give --password-file", err, passwordVariable)
	} else if err != nil {
		return err
	}
	defer server.Close()
	if os.Getenv("GOMEMLIMIT") == "" { // limitHeap knows only of the store
		debug.SetMemoryLimit(debug.SetMemoryLimit(-1) + int64(f.requestMemory) + int64(f.maxConnections)*resp.ConnectionMemory)
	}
	mode := toCreate
	if f.readOnly {
		mode = toRead
	}
	return a.withLocal(dir, mode, func(s localStore) error {
		if !a.quiet {
			a.say(fmt.Sprintf("serving %s on %s", dir, server.Addr()))
		}
		return errors.Join(server.Serve(a.ctx, s.Store), s.Close()) // it is Close that syncs the last changes
	})
}

// password is never a flag's value, which other users could read in the list of processes.
func (f *serveFlags) password() (string, error) {
	if f.passwordFile == "" {
		return os.Getenv(passwordVariable), nil
	}
	text, err := os.ReadFile(f.passwordFile)
	if err != nil {
		return "", err
	}
	password := strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if password == "" || strings.ContainsAny(password, "\r\n\x00") {
		return "", fmt.Errorf("%s must hold the password as one line of UTF-8 text", f.passwordFile)
	}
	return password, nil
}
