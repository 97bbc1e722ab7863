package cli

import (
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

// say prints a line on standard error. Any argument may end up in a message, so URLs lose their passwords here.
func (a *app) say(message string) {
	for _, arg := range a.args {
		if at := urlPattern.FindStringIndex(arg); at != nil && at[1] < len(arg) {
			url := arg[at[1]:]
			if safe := withoutSecrets(url); url != safe {
				quoted := strconv.Quote(url)
				message = strings.NewReplacer(url, safe, quoted[1:len(quoted)-1], safe).Replace(message)
			}
		}
	}
	fmt.Fprintln(os.Stderr, message)
}

// hostAndPath matches what follows a URL's scheme, if its parts can be told apart.
var hostAndPath = regexp.MustCompile(`^(?:[^?]*@)?((?:[\w.-]+|\[[[:xdigit:]:]+\])(?::\d+)?(?:/[\w./-]*)?)(?:\?[^@]*)?$`)

// withoutSecrets drops the user, the password and the query from what follows a URL's scheme.
func withoutSecrets(url string) string {
	if match := hostAndPath.FindStringSubmatch(url); match != nil {
		return match[1]
	}
	return "..."
}

// summarize prints a subcommand's closing line, with the time that it took.
func (a *app) summarize(format string, args ...any) {
	if !a.quiet {
		a.say(fmt.Sprintf(format, args...) + "; took " + time.Since(a.start).Round(time.Millisecond).String())
	}
}

// advice says what to do about the errors that any subcommand can meet.
func advice(err error) string {
	if isCatalogLost(err) {
		return "\nThe catalog is the only record of the store's filters. Restore a backup, or create the filters again in a new directory."
	}
	for _, known := range []struct {
		err  error
		text string
	}{
		{filterstore.ErrLocked, "Run the command again when the other writer has finished, or add --wait 1m to wait for the store."},
		{filterstore.ErrFull, "Make a larger filter with 'create --replace --capacity N', or one without --fixed."},
		{filterstore.ErrCorrupt, "Restore a backup, or refill the filter with 'create --replace'. 'verify' names every damaged file."},
		{filterstore.ErrVersion, "A newer filterstore wrote this; upgrade to read it."},
		{syscall.ENOSPC, "Free some disk space and run the command again."},
	} {
		if errors.Is(err, known.err) {
			return "\n" + known.text
		}
	}
	return ""
}

// isCatalogLost reports damage to a store's catalog that goes beyond the record of one filter, which can be replaced.
func isCatalogLost(err error) bool {
	damaged, ok := errors.AsType[*filterstore.CorruptError](err)
	if !ok || filepath.Base(damaged.Path) != format.CatalogName {
		return false
	}
	return !strings.Contains(damaged.Reason, "record")
}

// advised gives an error its own advice, in place of any for its sort.
func advised(err error, text string) error { return errors.New(err.Error() + "\n" + text) }

// describe gives a filter's name, kind and rate.
func describe(name string, cfg filterstore.Config) string {
	if cfg.Kind == filterstore.Exact {
		return fmt.Sprintf("%q (exact, no false positives)", name)
	}
	return fmt.Sprintf("%q (%s, false-positive rate %v)", name, cfg.Kind, units.Rate(cfg.FPRate))
}

// describeFilter is describe with the rate of any bits that the filter has adopted.
func describeFilter(name string, f interface{ Config() filterstore.Config }) string {
	cfg := f.Config()
	if local, ok := f.(interface{ AdoptedRate() float64 }); ok {
		cfg.FPRate += (1 - cfg.FPRate) * local.AdoptedRate()
	}
	return describe(name, cfg)
}

func commas(n uint64) string { return humanize.BigComma(new(big.Int).SetUint64(n)) }

// counted gives "1 key" or "1,000 keys".
func counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return commas(n) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
