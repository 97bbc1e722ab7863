package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// keyFlags are the flags of every subcommand that reads keys.
type keyFlags struct {
	// Options holds what the flags give directly, and what the subcommand itself needs.
	input.Options
	where, removeIf           []string
	delimiter, encoding, hash string
	rejects                   string
	region                    string

	set *pflag.FlagSet
}

// register gives cmd the flags, except those that it names.
func (k *keyFlags) register(cmd *cobra.Command, except ...string) {
	flags := pflag.NewFlagSet("keys", pflag.ContinueOnError)
	flags.StringArrayVarP(&k.Columns, "column", "c", nil,
		"a key is in the column or JSON field with this `NAME|N`; may be repeated, and A+B joins two cells")
	flags.StringArrayVar(&k.where, "where", nil, "read only the rows in which `COLUMN=VALUE`; may be repeated")
	flags.StringVar(&k.Sheet, "sheet", "", "the `NAME` of the sheet to read, in a workbook that has several")
	flags.StringVarP(&k.delimiter, "delimiter", "d", "", "the `character` between columns, or \"tab\" (default: found from the first rows)")
	flags.BoolVar(&k.Header, "header", false, "the first row holds column names, not a key")
	flags.BoolVar(&k.NoQuotes, "no-quotes", false, "a quote is a character like any other")
	flags.BoolVar(&k.Multiline, "multiline", false, "a quoted cell may hold lines that look like rows")
	flags.BoolVar(&k.Lines, "lines", false, "each line is one key, even if the input looks like a table or JSON")
	flags.BoolVar(&k.Raw, "raw", false, "every byte of a line counts: keep spaces, CR and blank lines")
	flags.StringVar(&k.encoding, "encoding", "", "the `NAME` of the input's encoding, such as windows-1252, gbk or shift_jis")
	flags.StringVar(&k.hash, "hash", "", "the keys are passwords; hash each with this `FUNCTION`: md5, sha1, sha256 or ntlm")
	flags.StringVar(&k.rejects, "rejects", "", "write bad keys to this `FILE` and go on")
	flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(except, flag.Name) {
			cmd.Flags().AddFlag(flag)
		}
	})
	completeFlag(cmd, "hash", "md5", "sha1", "sha256", "ntlm")
	k.set = flags
}

func (k *keyFlags) registerRegion(cmd *cobra.Command) {
	cmd.Flags().StringVar(&k.region, "region", "", "read national phone numbers as those of this `country`, such as GB")
}

// anyGiven reports whether the command line has one of the flags of register.
func (k *keyFlags) anyGiven() (given bool) {
	k.set.VisitAll(func(flag *pflag.Flag) { given = given || flag.Changed })
	return given
}

func (k *keyFlags) options() (opts input.Options, err error) {
	opts = k.Options
	opts.Secret = k.hash != ""
	switch d := k.delimiter; {
	case d == "":
	case strings.EqualFold(d, "tab"), d == `\t`:
		opts.Delimiter = '\t'
	case len(d) == 1 && !strings.ContainsAny(d, "\"\r\n"):
		opts.Delimiter = d[0]
	default:
		return opts, fmt.Errorf("--delimiter %q: give one ASCII character, such as , or ; or the word tab", d)
	}
	var whereErr, removeErr, encodingErr error
	opts.Where, whereErr = parseConditions("--where", k.where)
	opts.RemoveIf, removeErr = parseConditions("--remove-if", k.removeIf)
	if k.encoding != "" {
		opts.Encoding, encodingErr = input.LookUpEncoding(k.encoding)
	}
	return opts, errors.Join(whereErr, removeErr, encodingErr)
}

func parseConditions(flag string, texts []string) (conditions []input.Condition, err error) {
	for _, text := range texts {
		condition, err := input.ParseCondition(text)
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", flag, text, err)
		}
		conditions = append(conditions, condition)
	}
	return conditions, nil
}
