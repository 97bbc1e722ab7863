package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/metrics"
	"github.com/filterstore/filterstore/resp"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

const passwordVariable = "FILTERSTORE_PASSWORD"

type serveFlags struct {
	address, passwordFile     string
	certFile, keyFile         string
	metricsAddress            string
	metricsFilters            int
	readOnly, standby         bool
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
missing. Any TCP address but loopback needs a password, from ` + passwordVariable + `
or --password-file. Traffic is encrypted only with --tls-cert and --tls-key.`,
		Example: `  filterstore serve ./store &
  redis-cli -p 6380 BF.ADD seen alice`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE:              func(_ *cobra.Command, args []string) error { return a.serve(args[0], &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.address, "listen", "127.0.0.1:6380", "HOST:PORT, or unix:PATH")
	flags.StringVar(&f.passwordFile, "password-file", "", "file that holds the password")
	flags.StringVar(&f.certFile, "tls-cert", "", "PEM file with the certificate for TLS; SIGHUP reads it again")
	flags.StringVar(&f.keyFile, "tls-key", "", "PEM file with the certificate's key")
	flags.StringVar(&f.metricsAddress, "metrics", "", "HOST:PORT for Prometheus's /metrics, and /healthz")
	flags.IntVar(&f.metricsFilters, "metrics-filters", metrics.DefaultMaxFilters, "most filters with metrics of their own")
	flags.BoolVar(&f.readOnly, "read-only", false, "answer lookups only, beside another writer")
	flags.BoolVar(&f.standby, "standby", false, "answer lookups beside another writer, and take over when it stops")
	flags.IntVar(&f.maxConnections, "max-connections", resp.DefaultMaxConnections, "most clients at once")
	flags.Var(&f.maxRequest, "max-request", "largest command or transaction")
	flags.Var(&f.requestMemory, "request-memory", "memory for all large commands and unread replies, besides --memory")
	flags.Var(&f.idleTimeout, "idle-timeout", "close a connection that sends nothing for so long")
	flags.Var(&f.timeout, "timeout", "time to authenticate, to finish a command and to go on reading replies")
	return cmd
}

func (a *app) serve(dir string, f *serveFlags) error {
	ctx, stop := context.WithCancel(a.ctx)
	defer stop()
	options, err := f.serverOptions()
	if err != nil {
		return err
	}
	options.TLS, err = a.watchCertificate(ctx, f.certFile, f.keyFile)
	if err != nil {
		return err
	}
	var served *servedStore
	options.Finish = func() error { return served.close() } // which syncs, and lets a standby take over

	// Listening comes first, so that a refused address leaves no new store behind.
	server, err := resp.Listen(f.address, options)
	if errors.Is(err, resp.ErrNoPassword) {
		return fmt.Errorf("%w; set %s or give --password-file", err, passwordVariable)
	} else if err != nil {
		return err
	}
	defer server.Close()
	var metricsListener net.Listener
	if f.metricsAddress != "" {
		metricsListener, err = net.Listen("tcp", f.metricsAddress)
		if err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		defer metricsListener.Close()
	}
	if os.Getenv("GOMEMLIMIT") == "" { // limitHeap knows only of the store
		debug.SetMemoryLimit(debug.SetMemoryLimit(-1) + int64(f.requestMemory) + int64(f.maxConnections)*resp.ConnectionMemory)
	}
	served, err = a.openServed(dir, f)
	if err != nil {
		return err
	}
	a.announce("serving %s on %s", dir, server.Addr())
	if metricsListener != nil {
		collector := metrics.NewCollectorFrom(served.current, &metrics.Options{MaxFilters: cmp.Or(f.metricsFilters, -1)})
		a.serveMetrics(metricsListener, collector, server)
		a.announce("metrics are at http://%s/metrics", metricsListener.Addr())
	}
	var standby errgroup.Group
	if f.standby {
		standby.Go(func() error {
			err := a.takeOver(ctx, served, dir)
			if err != nil {
				stop()
			}
			return err
		})
	}
	err = server.ServeFrom(ctx, served.current)
	stop()
	return errors.Join(err, standby.Wait())
}

// announce tells the operator what a running server does.
func (a *app) announce(format string, args ...any) {
	if !a.quiet {
		a.say(fmt.Sprintf(format, args...))
	}
}

// servedStore is the store of a server. With --read-only, it may be another from one moment to the next.
type servedStore struct {
	current func() (*filterstore.Store, error)
	close   func() error
}

func (a *app) openServed(dir string, f *serveFlags) (*servedStore, error) {
	if f.readOnly {
		follower, err := a.follow(dir)
		return &servedStore{follower.current, follower.Close}, err
	}
	mode := toServe
	if f.standby {
		mode = toRead
	}
	s, err := a.openLocal(dir, mode)
	if errors.Is(err, filterstore.ErrLocked) {
		err = advised(err, "Add --standby to take over when it stops, or --read-only to answer lookups beside it.")
	}
	return &servedStore{func() (*filterstore.Store, error) { return s.Store, nil }, s.Close}, err
}

// takeOver makes a standby the writer, once the store has none. It is no error if ctx ends first.
func (a *app) takeOver(ctx context.Context, served *servedStore, dir string) error {
	store, err := served.current()
	if err == nil {
		err = store.Promote(ctx)
	}
	if err == nil {
		a.announce("now the writer of %s", dir)
	} else if ctx.Err() == nil {
		return fmt.Errorf("cannot become the writer of %s: %w", dir, err)
	}
	return nil
}

func (f *serveFlags) serverOptions() (*resp.Options, error) {
	switch {
	case f.readOnly && f.standby:
		return nil, errors.New("give --read-only or --standby, not both: a standby becomes the writer")
	case f.maxConnections <= 0 || f.idleTimeout <= 0 || f.timeout <= 0: // package resp would take 0 for its default
		return nil, errors.New("--max-connections, --idle-timeout and --timeout must be above 0")
	}
	password, err := f.password()
	return &resp.Options{
		Password: password, MaxConnections: f.maxConnections,
		MaxRequest: int(min(f.maxRequest, math.MaxInt32)), RequestMemory: int64(f.requestMemory),
		IdleTimeout: time.Duration(f.idleTimeout), Timeout: time.Duration(f.timeout),
	}, err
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
