package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

func (a *app) unionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "union STORE DST SRC...",
		Short: "Add the keys of some filters to another",
		Long: `Add every key of the SRC filters to DST, in one step. Their settings must match.
If DST is missing it is made with the first SRC's settings.`,
		Example:           `  filterstore union ./store all-year january february march`,
		Args:              takes(3, anyNumber),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withLocal(args[0], toChange, func(s localStore) error { return a.union(s, args[1], args[2:]) })
		},
	}
}

func (a *app) union(s localStore, name string, sourceNames []string) (err error) {
	sources := make([]*filterstore.Filter, len(sourceNames))
	for i, sourceName := range sourceNames {
		if sources[i], err = s.open(sourceName, ""); err != nil {
			return err
		}
	}
	dst, err := s.Filter(name)
	missing := errors.Is(err, filterstore.ErrNotFound)
	if err != nil && !missing {
		return err
	}
	err = a.withProgress("joining", func(ctx context.Context) (err error) {
		ctx = filterstore.WithOrigin(ctx, filterstore.Origin{Label: strings.Join(sourceNames, ", ")})
		if missing {
			dst, err = s.CreateUnion(ctx, name, sources...)
			return err
		}
		return dst.Union(ctx, sources...)
	})
	if err == nil {
		a.summarize("added %s to %s", counted(uint64(len(sources)), "filter"), describeFilter(name, dst))
	}
	return adviseOnUnion(err)
}

// adviseOnUnion says what to do about filters that cannot be joined.
func adviseOnUnion(err error) error {
	switch {
	case errors.Is(err, filterstore.ErrConfigMismatch):
		return fmt.Errorf("%w; create filters that are to be joined with the same flags, --capacity included", err)
	case errors.Is(err, filterstore.ErrFull):
		return advised(err, "Create each of them with the same --capacity, large enough for all their keys. That does not help static filters.")
	}
	return err
}
