package filterstore

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/listing"
	"github.com/filterstore/filterstore/internal/record"
)

// Verify reads every file of the store and checks every checksum. It returns
// nil, or an [errors.Join] with a [*CorruptError] for each damaged file. It
// changes nothing, and a writer in any process may go on meanwhile.
func (s *Store) Verify(ctx context.Context) error {
	return s.running(ctx, func(ctx context.Context) error {
		var (
			records []*record.Filter
			found   []error
		)
		if err := s.catalog.vet(); err != nil {
			return err
		}
		known, headErr := s.catalog.head.Read()
		err := s.catalog.read(known, func(in *listing.Listing) error {
			return in.Each(func(_ string, r *record.Filter, err error) {
				if err != nil {
					found = append(found, err)
				} else {
					records = append(records, r)
				}
			})
		})
		found = append(found, err, headErr)

		progress := progressOf(ctx)
		var checks []fileCheck
		for _, r := range records {
			checks = append(checks, s.checksOf(r)...)
		}
		for _, c := range checks {
			progress.expect(c.bytes)
		}
		var mu sync.Mutex
		err = s.budget.InParallel(ctx, len(checks), func(ctx context.Context, i int) error {
			c := checks[i]
			err := c.run(ctx)
			if progress.step(c.bytes); err != nil && ctx.Err() == nil && s.stillHas(c.filter, c.path) {
				mu.Lock()
				defer mu.Unlock()
				found = append(found, record.ErrorOf(c.filter.Name, err))
				for _, inUse := range s.mappedSegments() {
					if inUse.path == c.path {
						inUse.forget() // so that lookups meet the damage too
					}
				}
			}
			return nil
		})
		return errors.Join(append(found, err, context.Cause(ctx))...)
	})
}

type fileCheck struct {
	filter *record.Filter
	path   string
	bytes  int64
	run    func(context.Context) error
}

func (s *Store) checksOf(r *record.Filter) (checks []fileCheck) {
	for _, l := range r.Layers {
		for _, described := range l.Segments {
			if segment := newSegment(s.folder, r.ID, described); segment.File != 0 {
				checks = append(checks, fileCheck{r, segment.path, int64(segment.pageBytes()), func(ctx context.Context) error {
					return s.budget.Building(ctx, segment.pageBytes(), func(pages []byte) error { return segment.read(0, pages) })
				}})
			}
		}
	}
	for _, j := range r.Journals {
		path := s.folder.JournalPath(r.ID, j.File)
		checks = append(checks, fileCheck{r, path, 8 * int64(j.Words), func(context.Context) error {
			file, err := s.folder.OpenJournal(r.ID, j.File, false)
			if err != nil {
				return err
			}
			defer file.Close()
			if err := file.Follow(func([]uint64) error { return nil }); err != nil {
				return err
			}
			return checkLength(file, j)
		}})
	}
	return checks
}

// stillHas tells a damaged file from one that the writer has replaced.
func (s *Store) stillHas(filter *record.Filter, path string) bool {
	r, err := s.findByID(head.Stamp{}, filter.Name, filter.ID)
	if err != nil {
		return !errors.Is(err, ErrNotFound)
	}
	return slices.Contains(s.folder.Paths(r), path)
}
