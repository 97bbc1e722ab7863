package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

// This file parts bad keys from good ones, and stops the run for them or sets them aside.

// openRejects starts the file of bad keys. It is written as they come, since a stream may never end.
func (in *keyInput) openRejects() (err error) {
	path := in.flags.rejects
	if path == "" {
		return nil
	}
	if path == "-" {
		return errors.New("--rejects needs the name of a file")
	}
	if in.reads(os.Stat(path)) {
		return fmt.Errorf("--rejects %s would overwrite an input; choose another name", path)
	}
	if err := refuseStoreFile(path); err != nil {
		return err
	}
	if in.rejectsFile, err = os.Create(path); err == nil {
		in.rejects = output.NewRejects(in.rejectsFile)
	}
	return err
}

// sift gives b's keys, in order, to use, which must do nothing with a slice that has a
// bad key. Bad keys move to b.Bad. It runs beside itself on other batches.
func (in *keyInput) sift(b *input.Batch, use func(keys [][]byte) error) error {
	in.refuseWrappedEmails(b)
	var refusals []input.Refusal
	// Short steps after a bad key keep the cost linear when there are many.
	for rest, step := b.Keys, len(b.Keys); len(rest) > 0; {
		keys := rest[:min(step, len(rest))]
		err := use(keys)
		var bad *filterstore.KeyError
		switch {
		case err == nil:
			rest, step = rest[len(keys):], 2*len(keys)
			continue
		case !errors.As(err, &bad):
			return err
		}
		refusals = append(refusals, input.Refusal{Index: len(b.Keys) - len(rest) + bad.Index, Reason: bad.Reason})
		if in.rejects == nil && !in.keepsBad {
			break
		}
		if bad.Index > 0 {
			if err := use(keys[:bad.Index]); err != nil {
				return err
			}
		}
		rest, step = rest[bad.Index+1:], 2*bad.Index+16
	}
	b.Refuse(refusals)
	return nil
}

// gather is sift for a call that gives a result for each key. It appends those of the good keys to dst[:0].
func gather[T bool | uint64](in *keyInput, b *input.Batch, dst []T, call func(dst []T, keys [][]byte) ([]T, error)) ([]T, error) {
	dst = slices.Grow(dst[:0], len(b.Keys))
	err := in.sift(b, func(keys [][]byte) error {
		results, err := call(dst[len(dst):], keys)
		if err == nil {
			dst = append(dst, results...)
		}
		return err
	})
	return dst, err
}

// settle stops the run at b's first bad record, or writes them all to the rejects.
func (in *keyInput) settle(b *input.Batch) error {
	if in.keyType != "" && in.keyType != "bytes" && in.hash == nil { // the other types refuse such keys
		b.Tally.NotUTF8 = 0
	}
	in.tally.Add(b.Tally)
	if len(b.Bad) == 0 || in.keepsBad {
		return nil
	}
	if in.rejects == nil {
		return in.explainBad(b, "Correct it, or set bad keys aside with --rejects FILE.")
	}
	in.rejected += uint64(len(b.Bad))
	return in.rejects.Write(b)
}

// explainBad describes b's first bad record, with the advice that fits it and then the last.
func (in *keyInput) explainBad(b *input.Batch, last string) error {
	bad, table := b.Bad[0], b.Source.Table
	var advice []string
	advise := func(applies bool, text string) {
		if applies {
			advice = append(advice, text)
		}
	}
	byNumber := table != nil && strings.Trim(strings.Join(in.flags.Columns, ""), "+0123456789") == ""
	advise(!utf8.Valid(bad.Key) && in.hash == nil, "Name the file's encoding, such as --encoding windows-1252, gbk or shift_jis.")
	isList := table == nil && b.Source.Parquet == nil && len(in.flags.Columns) == 0
	advise(b.Source.JSON && bad.Key == nil, "See that --column names a field of every line.")
	advise(isList && bytes.ContainsAny(bad.Key, ",;\t") && bad.Line == 1, "If this is a table, add --column NAME or --column N.")
	mayBeHeading := bad.Line == 1 && guess.KeyType([][]byte{bad.Key}) == ""
	advise((isList || table != nil && table.Header == "") && mayBeHeading, "If this row holds column names, add --header.")
	advise(byNumber && bad.Line > 1 && bad.Line <= 5, "If this row holds column names under a title, use --column NAME.")
	advise(isList && mayBeHeading && bytes.ContainsRune(bad.Key, ' '), "If it is a title above the column's name, use --column NAME.")
	isWrapped := bad.Reason == reasonWrappedEmail
	advise(isWrapped, "Give one address alone, or add --lines (with a table, --raw) to take such text as it is.")
	advise(isList && !isWrapped && guess.TypeBeforeSpace(bad.Key) != "", "If the key is the first word of each line, add --column 1 --delimiter ' '.")
	advise(in.keyType == "domain" && dnsmasqRule.Match(bad.Key), "This is a rule for dnsmasq: list the names alone, as cut -d/ -f2 does, and check with --subdomains.")
	if in.detected && strings.HasPrefix(string(in.keyType), "hex:") {
		isDigest := guess.IsDigest(bad.Key)
		advise(isDigest, "For digests of several lengths, add --keys caseless.")
		advise(!isDigest && emailTypes[in.keyType] != "", "If the list has digests of e-mail addresses, also add --keys "+emailTypes[in.keyType]+".")
	}
	hasRanges := in.keyType == "ipv4" || in.keyType == "ip" && bytes.ContainsRune(bad.Key, '/') // as bytes, they would match nothing
	advise(in.detected && bad.Key != nil && !hasRanges,
		fmt.Sprintf("The key type %s was chosen from the first keys; --keys bytes takes any text.", in.keyType))

	var what string
	switch {
	case in.hash != nil:
		what = "bad row: " + bad.Reason
	case in.mayBePassword(bad.Key) && (bad.Line > 1 || !input.IsColumnName(bad.Key)):
		what = "bad key: it is not a digest, and is not shown because it may be a password"
		advise(!in.detected, "If the keys are passwords, add --hash "+hashesOf[in.keyType]+", whichever made the list.")
	case bad.Key == nil && bad.Row == nil:
		what = "bad row: " + bad.Reason
	case bad.Key == nil:
		what = fmt.Sprintf("bad row %.100q: %s", bad.Row, bad.Reason)
	default:
		what = fmt.Sprintf("bad key %.100q: %s", bad.Key, bad.Reason)
	}
	return &input.Error{Name: b.Source.Name, Line: bad.Line, Err: fmt.Errorf("%s\n%s", what, strings.Join(append(advice, last), " "))}
}

var dnsmasqRule = regexp.MustCompile(`^(?:address|server|local)=/`)

// hashesOf names the values of --hash that give each key type.
var hashesOf = map[filterstore.KeyType]string{"hex:32": "md5 or --hash ntlm", "hex:40": "sha1", "hex:64": "sha256"}

// digestOrAddress matches what is no password: a damaged digest, or an e-mail address.
var digestOrAddress = regexp.MustCompile(`[[:xdigit:]]{16}|^[^@\s]+@[^@\s]+\.\pL{2,}$`)

// mayBePassword reports that a filter of digests has refused what could be a password without its --hash.
func (in *keyInput) mayBePassword(key []byte) bool {
	return key != nil && hashesOf[in.keyType] != "" && !digestOrAddress.Match(key)
}

// An allBad notices an input of which no key could be used. Setting them all aside would pass for success.
type allBad struct {
	anyGood   bool
	first     error // describes the first bad record
	passwords bool  // that may be one
}

func (a *allBad) note(in *keyInput, b *input.Batch) {
	a.anyGood = a.anyGood || len(b.Keys) > 0
	if a.first == nil && !a.anyGood && len(b.Bad) > 0 {
		a.first = in.explainBad(b, "Every key was bad, so nothing was done; see that the column and the key type are the right ones.")
		a.passwords = in.mayBePassword(b.Bad[0].Key)
	}
}

// verdict returns an error if every key was bad.
func (a *allBad) verdict(in *keyInput) error {
	if a.anyGood || a.first == nil {
		return nil
	}
	if a.passwords {
		_ = in.rejectsFile.Truncate(0) // a device or a pipe cannot be emptied
	}
	return a.first
}

// notes is the part of a summary that tells of bad, skipped and doubtful keys.
func (in *keyInput) notes() string {
	return strings.Join(slices.Insert(in.warnings(), 0, in.skipped()), "; ")
}

// skipped is the part of notes that counts what was passed over.
func (in *keyInput) skipped() (text string) {
	note := func(count uint64, noun, rest string) {
		if count > 0 {
			text += "; " + counted(count, noun) + " " + rest
		}
	}
	note(in.rejected, "bad key", "set aside in "+in.flags.rejects)
	note(in.tally.LeftOut, "row", "left out by --where")
	note(in.tally.Titles, "title row", "skipped above the header")
	note(in.tally.Comments, "comment", "skipped")
	return text
}

// warnings returns the reasons to doubt a run's results.
func (in *keyInput) warnings() (warnings []string) {
	if in.tally.Formulas > 0 {
		warnings = append(warnings, counted(in.tally.Formulas, "formula")+
			" without a stored result taken as empty (open the workbook and save it to calculate them)")
	}
	if in.tally.NotUTF8 > 0 {
		warnings = append(warnings, counted(in.tally.NotUTF8, "key")+" not in UTF-8, where accents match only the same bytes "+
			"(name the file's encoding with --encoding; if a filter was loaded without it, 'drop' the filter first and create it again)")
	}
	for _, remark := range []string{in.hint, in.doubt} {
		if remark != "" {
			warnings = append(warnings, remark)
		}
	}
	return warnings
}

func (in *keyInput) errNoneSelected() error {
	return fmt.Errorf("--where selected none of the %s, so nothing was done; check its column and value", counted(in.tally.LeftOut, "row"))
}
