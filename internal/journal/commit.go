package journal

import (
	"errors"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/damage"
)

// Commit adds words, for which there is room, all or none and durably. They are
// on disk before anybody can see them, so a full disk leaves the journal as it
// was. Only if the last sync fails is there an error after the words were added.
func (j *File) Commit(words []uint64) error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	file, err := j.fs.Edit(j.path)
	if err != nil {
		return damage.Classify(j.path, err)
	}
	defer file.Close()
	if err := j.write(words); err != nil {
		return err
	}
	if err := file.Sync(j.mappings...); err != nil {
		return errors.Join(ErrSync, err)
	}
	return j.guard(func() error {
		j.moveEnd(j.end.plusAll(words))
		atomic.StoreUint64(&j.header[atWatermark], uint64(j.end))
		if err := file.Sync(j.mappings[0]); err != nil {
			return errors.Join(ErrSync, err)
		}
		return nil
	})
}

// Path returns the name of the journal that the words are from.
func (s Stretch) Path() string { return s.file.path }
