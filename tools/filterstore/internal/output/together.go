package output

import (
	"errors"
	"os"
)

// CommitTogether is Commit for several files. All are synced before any is moved,
// and if one cannot be moved, the paths of the others get back what they held.
func CommitTogether(files ...*File) error {
	var moves []move
	for _, f := range files {
		if err := f.finish(); err != nil {
			return err
		}
		if f.path != "" {
			moves = append(moves, move{from: f.Name(), to: f.path})
		}
	}
	for i := range moves {
		if err := moves[i].do(); err != nil {
			for _, m := range moves[:i+1] {
				err = errors.Join(err, m.undo())
			}
			return err
		}
	}
	for _, m := range moves {
		if m.former != "" {
			os.Remove(m.former)
		}
	}
	return nil
}

// A move puts a file in place, in a way that can be undone.
type move struct {
	from, to string
	former   string // another name for the file that was there, if any
	done     bool
}

func (m *move) do() error {
	if info, err := os.Lstat(m.to); err == nil && !info.IsDir() {
		former := m.from + ".old"
		// With a link the path is never missing, but not every file system has links.
		if os.Link(m.to, former) != nil {
			if err := os.Rename(m.to, former); err != nil {
				return err
			}
		}
		m.former = former
	}
	err := os.Rename(m.from, m.to)
	m.done = err == nil
	return err
}

func (m *move) undo() error {
	switch {
	case m.former != "":
		err := os.Rename(m.former, m.to)
		if err == nil {
			os.Remove(m.former) // a rename between two links to one file leaves both
		}
		return err
	case m.done:
		return os.Remove(m.to)
	}
	return nil
}
