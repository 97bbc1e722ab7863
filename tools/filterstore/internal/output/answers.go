package output

import (
	"slices"

	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// The answers for a record, as --mark prints them.
const (
	present  = "present"
	absent   = "absent"
	skipped  = "skipped"
	rejected = "rejected"
)

// answerFor takes the answers for a batch's keys. A record with a bad key may be present, but is never absent.
func answerFor(record input.Record, answers []bool) string {
	switch {
	case slices.Contains(answers[record.First:record.End], true):
		return present
	case record.Bad:
		return rejected
	case record.Skipped:
		return skipped
	}
	return absent
}

// isChosen reports that a record is present if want is true, and else that it is absent.
func isChosen(record input.Record, answers []bool, want bool) bool {
	answer := answerFor(record, answers)
	return want && answer == present || !want && answer == absent
}

func lineEnd(b *input.Batch) string {
	if table := b.Source.Table; table != nil {
		return table.LineEnd
	}
	return "\n"
}

// CountAnswers takes the answers for b's keys, and counts its records that are present and absent.
func CountAnswers(b *input.Batch, answers []bool) (found, missing uint64) {
	if b.OneKeyEach() {
		for _, answer := range answers {
			var one uint64 // set this way, it compiles to no branch
			if answer {
				one = 1
			}
			found += one
		}
		return found, uint64(len(answers)) - found
	}
	for record := range b.Records() {
		switch answerFor(record, answers) {
		case present:
			found++
		case absent:
			missing++
		}
	}
	return found, missing
}

// AppendChosen appends the records of b that are present if want is true, and else those that are
// absent. If each record has one key, answers may be for only the first so many.
func AppendChosen(dst []byte, b *input.Batch, answers []bool, want bool) []byte {
	texts, end := b.Texts(), lineEnd(b)
	switch {
	case b.OneKeyEach() && end == "\n":
		for i, answer := range answers {
			if answer == want {
				dst = append(append(dst, texts[i]...), '\n')
			}
		}
	case b.OneKeyEach():
		for i, answer := range answers {
			if answer == want {
				dst = append(append(dst, texts[i]...), end...)
			}
		}
	default:
		for record := range b.Records() {
			if isChosen(record, answers, want) {
				dst = append(append(dst, record.Text...), end...)
			}
		}
	}
	return dst
}

// AppendMarked appends every record of b after its answer. The answer comes
// first because nothing in a record can then move it or stand in for it.
func AppendMarked(dst []byte, b *input.Batch, answers []bool) []byte {
	delimiter, end := byte('\t'), lineEnd(b)
	if table := b.Source.Table; table != nil {
		delimiter = table.Delimiter
	}
	mark := func(answer string, text []byte) {
		dst = append(append(dst, answer...), delimiter)
		dst = append(append(dst, text...), end...)
	}
	if !b.OneKeyEach() || len(b.Bad) > 0 {
		for record := range b.Records() {
			mark(answerFor(record, answers), record.Text)
		}
		return dst
	}
	for i, text := range b.Texts() {
		if answers[i] {
			mark(present, text)
		} else {
			mark(absent, text)
		}
	}
	return dst
}
