//go:build !amd64 || purego

package static

func eliminate(rows, pending []equation) bool { return eliminateGo(rows, pending) }

func answer(l *layout, pages *[batchLen]*Page, values []uint64, answers []uint32) (all uint32) {
	return answerGo(l, pages, values, answers)
}
