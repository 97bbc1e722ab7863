package format

import "slices"

// History is when and how a filter was changed. Times are Unix nanoseconds, or 0
// in a filter that is older than its history.
type History struct {
	Created int64 `json:"created,omitempty"`
	// Updated is when the layers or runs last took in new changes. A journal notes its own time.
	Updated int64  `json:"updated,omitempty"`
	Loads   []Load `json:"loads,omitempty"` // oldest first
}

// Load is one committed load, rebuild, union or the like.
type Load struct {
	Time     int64      `json:"time"`
	Action   string     `json:"action"`
	Label    string     `json:"label,omitempty"`
	Files    []LoadFile `json:"files,omitempty"`
	Omitted  int        `json:"omitted,omitempty"` // further files
	Added    uint64     `json:"added,omitempty"`
	Removed  uint64     `json:"removed,omitempty"`
	Rejected uint64     `json:"rejected,omitempty"`
}

// LoadFile is a file that a load's keys came from.
type LoadFile struct {
	Name   string `json:"name"`
	SHA256 []byte `json:"sha256,omitempty"`
}

// The bounds of a history, which is written again at each commit of its record.
const (
	maxLoads        = 100
	maxHistoryBytes = 64 << 10
	MaxLoadFiles    = 64
	MaxLoadText     = 512 // bytes of a label or a file's name
)

// Note enters a load as the latest change, and forgets the oldest loads that no longer fit.
func (h *History) Note(load Load) {
	h.Updated, h.Loads = load.Time, append(slices.Clip(h.Loads), load)
	bytes := 0
	for i, l := range slices.Backward(h.Loads) {
		bytes += len(l.Label)
		for _, file := range l.Files {
			bytes += len(file.Name) + 2*len(file.SHA256)
		}
		if bytes > maxHistoryBytes || len(h.Loads)-i > maxLoads {
			h.Loads = h.Loads[i+1:]
			return
		}
	}
}
