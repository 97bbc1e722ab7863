package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A onceValue is a flag that holds one value. It refuses a second, which would silently replace the first.
type onceValue struct {
	pflag.Value
	first *string
}

func (v *onceValue) Set(text string) error {
	if v.first != nil && *v.first != text {
		return errors.New("it was given twice, and takes one value")
	}
	v.first = &text
	return v.Value.Set(text)
}

// refuseRepeatedFlags covers every flag of root and its subcommands that does not collect several values.
func refuseRepeatedFlags(root *cobra.Command) {
	cover := func(flag *pflag.Flag) {
		if _, collects := flag.Value.(pflag.SliceValue); !collects {
			flag.Value = &onceValue{Value: flag.Value}
		}
	}
	root.PersistentFlags().VisitAll(cover)
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(cover)
	}
}
