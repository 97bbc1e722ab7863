package osfs

import "sync/atomic"

// Shared counts the references to a mapped file or a piece of memory, and frees it after the last.
type Shared struct {
	// Obsolete says that nothing on disk refers to the file, so that Free may delete it.
	Obsolete atomic.Bool
	holders  atomic.Int32
	// Free is called by the last holder.
	Free func()
}

// Hold adds a holder.
func (s *Shared) Hold() { s.holders.Add(1) }

// Release undoes one Hold.
func (s *Shared) Release() {
	if s.holders.Add(-1) == 0 {
		s.Free()
	}
}
