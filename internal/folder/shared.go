package folder

import "sync/atomic"

// Shared counts the holders of a mapping or file, and frees it after the last.
type Shared struct {
	// Obsolete says that the catalog does not name the file, which goes with the last holder.
	Obsolete atomic.Bool
	// Free is what the last holder calls.
	Free    func()
	holders atomic.Int32
}

// Own makes s the keeper of a file and its mapping.
func (s *Shared) Own(d *Folder, path string, unmap func()) {
	s.Free = func() {
		if unmap(); s.Obsolete.Load() {
			d.Remove(path)
		}
	}
}

// Hold adds a holder.
func (s *Shared) Hold() { s.holders.Add(1) }

// Release follows Hold.
func (s *Shared) Release() {
	if s.holders.Add(-1) == 0 {
		s.Free()
	}
}
