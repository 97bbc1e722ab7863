// Package tuning lets the store's own tests, which use its public API, reach below it.
//
// A [Handler] travels in Options.Logger, the one option that can carry a value
// of any type, so the API needs no field that is only for tests.
package tuning

import (
	"context"
	"log/slog"
	"sync"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Settings change how a store works. The zero value of each is what users get.
type Settings struct {
	// FS can watch and fail every call on a file.
	FS osfs.FS
	// SegmentPages makes segments small, so that small filters have many.
	SegmentPages int
	// Manual has nothing run in the background.
	Manual bool
	// Opened is given the insides of the store.
	Opened func(Insides)
}

// Insides is what tests look at in an open store.
type Insides struct {
	Budget *budget.Budget
	// Ctx ends when Close begins.
	Ctx context.Context
	// Commits is the lock that every change of the catalog takes.
	Commits sync.Locker
	// Tick does the background work of one second.
	Tick func()
}

// Handler is a log handler that carries Settings.
type Handler struct {
	slog.Handler
	Settings
}

// Of returns the settings that a logger carries, if any.
func Of(logger *slog.Logger) Settings {
	h, _ := logger.Handler().(Handler)
	return h.Settings
}
