package build

import (
	"slices"

	"github.com/filterstore/filterstore/internal/format"
)

// NextStep chooses the step on a filter's runs that is most due. That is to join so many
// of the newest or, if join is 0, to fold those at some indexes, or neither.
func NextStep(runs []format.Run, paused bool, policyOf func(epoch int64) Policy) (join int, fold []int) {
	if len(runs) == 0 {
		return 0, nil
	}
	for i, r := range runs {
		if fold != nil || i > 0 && r.Epoch == runs[i-1].Epoch {
			continue
		}
		indexes := NextFold(runs, r.Epoch)
		if runs[indexes[0]].Folding || policyOf(r.Epoch).FoldIsDue(RunsAt(runs, indexes), paused) {
			fold = indexes
		}
	}
	newest, epoch := len(runs), runs[len(runs)-1].Epoch
	for newest > 0 && runs[newest-1].Epoch == epoch && !runs[newest-1].Folding && !slices.Contains(fold, newest-1) {
		newest--
	}
	return ToJoin(runs[newest:], policyOf(epoch).largestJoin(runs[newest:])), fold
}

// NextFold returns the indexes of the runs that are being folded or, if none is, of those of an epoch.
func NextFold(runs []format.Run, epoch int64) (indexes []int) {
	folding := slices.ContainsFunc(runs, func(r format.Run) bool { return r.Folding })
	for i, r := range runs {
		if r.Folding || !folding && r.Epoch == epoch {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// RunsAt returns the runs at some indexes.
func RunsAt(runs []format.Run, indexes []int) (chosen []format.Run) {
	for _, i := range indexes {
		chosen = append(chosen, runs[i])
	}
	return chosen
}

// ReplaceRuns puts runs in the place of those at some indexes. Indexes stay good
// during a step, since flushes and loads only add runs at the end.
func ReplaceRuns(r *format.Filter, indexes []int, with ...format.Run) {
	for _, i := range slices.Backward(indexes) {
		r.Runs = slices.Delete(r.Runs, i, i+1)
	}
	r.Runs = slices.Insert(r.Runs, indexes[0], with...)
}
