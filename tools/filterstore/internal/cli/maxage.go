package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

// A maxAgeFlag is --max-age. It is zero if the flag was not given.
type maxAgeFlag struct{ units.Duration }

func (m *maxAgeFlag) register(cmd *cobra.Command) {
	cmd.Flags().Var(m, "max-age", "refuse a filter that has not been updated for this long, such as 31d")
}

// Set refuses zero, which would turn the check off.
func (m *maxAgeFlag) Set(text string) error {
	err := m.Duration.Set(text)
	if err == nil && m.Duration == 0 {
		return errors.New("no filter is that new; write a time such as 12h or 31d")
	}
	return err
}

// check refuses a filter that is too old, or whose age is unknown.
func (m maxAgeFlag) check(name string, f filter) error {
	if m.Duration == 0 {
		return nil
	}
	keeper, ok := f.(historian)
	if !ok {
		return errors.New("--max-age needs a store in a directory, since a filter in Redis does not record when it was updated")
	}
	const advice = "Load the current list with 'filterstore create --replace', or its latest changes with 'filterstore add'."
	history, err := keeper.History()
	switch {
	case err != nil:
		return err
	case history.Updated.IsZero():
		return fmt.Errorf("the age of %q is unknown, because an earlier filterstore wrote it, so --max-age refuses it\n%s", name, advice)
	case time.Since(history.Updated) > time.Duration(m.Duration):
		return fmt.Errorf("%q was last updated at %s, which is longer ago than --max-age %v\n%s", name, moment(history.Updated), m.Duration, advice)
	}
	return nil
}
