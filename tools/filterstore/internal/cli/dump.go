package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

func (a *app) dumpCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:               "dump STORE NAME",
		Short:             "Print an exact filter's numbers in ascending order",
		Example:           `  filterstore dump ./store optout --output numbers.txt`,
		Args:              takes(2, 2),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withLocalFilter(args[0], args[1], func(f *filterstore.Filter) error {
				if kind := f.Config().Kind; kind != filterstore.Exact {
					return fmt.Errorf("%q is a %s filter, and only an exact one keeps its keys; to copy it, use 'filterstore export'", f.Name(), kind)
				}
				var count uint64
				err := a.writeCopyTo(path, args[0], func(w io.Writer) (err error) {
					count, err = a.dump(w, f)
					return err
				})
				if err == nil {
					a.summarize("dumped %s from %s", counted(count, "number"), describe(f.Name(), f.Config()))
				}
				return err
			})
		},
	}
	cmd.Flags().StringVarP(&path, "output", "o", "", "write to this `FILE`, whole or not at all")
	return cmd
}

func (a *app) dump(w io.Writer, f *filterstore.Filter) (count uint64, err error) {
	const writeSize = 256 << 10
	var text []byte
	plus := "" // without it, a phone number could be read back as a national one
	if strings.HasPrefix(string(f.Config().Keys), "phone") {
		plus = "+"
	}
	for number, err := range f.Numbers() {
		if err != nil {
			return count, err
		}
		count++
		if text = append(strconv.AppendUint(append(text, plus...), number, 10), '\n'); len(text) >= writeSize {
			if _, err := w.Write(text); err != nil {
				return count, err
			}
			if err := a.ctx.Err(); err != nil {
				return count, err
			}
			text = text[:0]
		}
	}
	_, err = w.Write(text)
	return count, err
}
