package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/filterstore/filterstore"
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
	if in.rejectsFile, err = os.Create(path); err == nil {
		in.rejects = output.NewRejects(in.rejectsFile)
	}
	return err
}

// sift gives b's keys, in order, to use, which must do nothing with a slice that has a
// bad key. Bad keys move to b.Bad. It runs beside itself on other batches.
func (in *keyInput) sift(b *input.Batch, use func(keys [][]byte) error) error {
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
		if in.rejects == nil {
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

// checkNotHashCount refuses a HASH:count list that is read without its column. Hex keys would
// all be rejected, and others would never match; for those, only a digest's length is telling.
func (in *keyInput) checkNotHashCount(b *input.Batch) error {
	const shortestDigest = 32
	if !b.First || len(b.Keys) == 0 || in.flags.column != "" || !input.IsHashCount(b.Keys[0]) {
		return nil
	}
	if !strings.HasPrefix(string(in.keyType), "hex") && (in.flags.raw || bytes.IndexByte(b.Keys[0], ':') < shortestDigest) {
		return nil
	}
	return &input.Error{Name: b.Source.Name, Line: b.Line(0),
		Err: fmt.Errorf("%.100q has the form HASH:count\nAdd --column 1 to take the hash alone", b.Keys[0])}
}

// settle stops the run at b's first bad record, or writes them all to the rejects.
func (in *keyInput) settle(b *input.Batch) error {
	if in.keyType == "" || in.keyType == "bytes" { // the other types refuse such keys
		in.notUTF8 += uint64(b.NotUTF8)
	}
	if len(b.Bad) == 0 {
		return nil
	}
	if in.rejects != nil {
		in.rejected += uint64(len(b.Bad))
		return in.rejects.Write(b)
	}
	bad, table := b.Bad[0], b.Source.Table
	next := "Correct it, or set bad keys aside with --rejects FILE."
	switch {
	case table == nil && bytes.ContainsAny(bad.Key, ",;\t") && bad.Line == 1:
		next = "If this is a table, add --column NAME or --column N. " + next
	case (table == nil || table.Header == "") && bad.Line == 1:
		next = "If this row holds column names, add --header. " + next
	case table != nil && strings.Trim(in.flags.column, "0123456789") == "" && bad.Line <= 5:
		next = "If this row holds column names under a title, use --column NAME. " + next
	}
	err := fmt.Errorf("bad key %.100q: %s\n%s", bad.Key, bad.Reason, next)
	if bad.Key == nil && bad.Row != nil {
		err = fmt.Errorf("bad row %.100q: %s\n%s", bad.Row, bad.Reason, next)
	}
	return &input.Error{Name: b.Source.Name, Line: bad.Line, Err: err}
}

// notes is the part of a summary that tells of bad and doubtful keys.
func (in *keyInput) notes() (text string) {
	if in.rejected > 0 {
		text = fmt.Sprintf("; %s set aside in %s", counted(in.rejected, "bad key"), in.flags.rejects)
	}
	if in.notUTF8 > 0 {
		text += fmt.Sprintf("; %s not in UTF-8, where accents match only the same bytes (save the file as UTF-8)", counted(in.notUTF8, "key"))
	}
	return text
}
