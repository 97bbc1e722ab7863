package osfs

import "sync"

// Scratch is the temporary files of one job. The zero value makes nameless ones
// in the system's directory, which need no cleaning up after a crash.
type Scratch struct {
	FS FS
	// NewPath, if set, names each file.
	NewPath func() string

	mu    sync.Mutex // guards files
	files []*File
}

// Open returns a new file. Several calls may run at once.
func (s *Scratch) Open() (file *File, err error) {
	if s.NewPath == nil {
		file, err = TempFile()
	} else {
		file, err = s.FS.Create(s.NewPath())
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files = append(s.files, file)
	return file, nil
}

// FirstPath names the first file that was opened.
func (s *Scratch) FirstPath() string { return s.files[0].Path() }

// Close closes and deletes the files. The store's next writer deletes any that stay.
func (s *Scratch) Close() {
	for _, file := range s.files {
		file.Close()
		if s.NewPath != nil {
			_ = s.FS.Remove(file.Path())
		}
	}
	s.files = nil
}
