package redisfilter

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// history names the latest versions of a filter's settings, oldest first, by the
// Unix microseconds at which each was published. The times always rise, whatever
// the clients' clocks say. It starts afresh when the filter is replaced or a loss
// is accepted. Settings that have no history count as version 0.
type history []int64

const historyLength = 64

func parseHistory(text string) (history, error) {
	if text == "" {
		return history{0}, nil
	}
	var h history
	for field := range strings.SplitSeq(text, " ") {
		when, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, err
		}
		h = append(h, when)
	}
	return h, nil
}

func (h history) String() string {
	fields := make([]string, len(h))
	for i, when := range h {
		fields[i] = strconv.FormatInt(when, 10)
	}
	return strings.Join(fields, " ")
}

func (h history) latest() int64 { return h[len(h)-1] }

// follows reports whether the history leads on from a version, or began after it.
func (h history) follows(version int64) bool { return h[0] > version || slices.Contains(h, version) }

// extended returns the history with one more version, which is later than after.
func (h history) extended(after int64) history {
	kept := h[max(len(h)-historyLength+1, 0):]
	return append(slices.Clone(kept), max(time.Now().UnixMicro(), after+1))
}
