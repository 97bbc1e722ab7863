package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
	"github.com/filterstore/filterstore/tools/filterstore/internal/output"
)

// A scrubCheck is one column against one filter.
type scrubCheck struct {
	column, list string
	position     int // of the column in the reader's options

	filter *filterstore.Filter
	in     *keyInput // knows the filter's key type, and has no reader of its own
}

// A scrubRun is one pass of scrub over its input.
type scrubRun struct {
	in     *keyInput
	checks []scrubCheck
	lists  map[string]*filterstore.Snapshot
	report *scrubReport

	clean, removed *output.Output // removed is nil without --removed
	bad            allBad
}

// A scrubJob is what scrub adds to a job.
type scrubJob struct {
	lookups []lookup // for each check
	removed output.Selection
	counts  scrubCounts
}

// A lookup is the keys of one check in one batch.
type lookup struct {
	input.Batch
	answers  []bool
	key, bad int // the first of Keys and of Bad whose row has not been judged
}

func (r *scrubRun) close() {
	for _, snapshot := range r.lists {
		snapshot.Close()
	}
}

func (r *scrubRun) pass() error {
	reader := r.in.readers[0]
	if err := r.in.each(reader, "scrubbing", r.work, r.finish); err != nil {
		return err
	}
	if err := r.bad.verdict(r.in); err != nil {
		return err
	}
	r.report.complete(reader.Digests(), r.in)
	switch {
	case r.in.anyKey:
	case r.report.RowsClean > 0:
		return errors.New("the columns of --check are empty in every row, so no row was checked; see that they are the right ones")
	case r.report.RowsLeftOut > 0:
		return r.in.errNoneSelected()
	}
	if r.removed != nil {
		return errors.Join(r.clean.Close(), r.removed.Close())
	}
	return r.clean.Close()
}

// work looks up a job's keys and parts its rows.
func (r *scrubRun) work(j *job) (err error) {
	s := &j.scrub
	if s.lookups == nil {
		s.lookups = make([]lookup, len(r.checks))
	}
	for i, c := range r.checks {
		l := &s.lookups[i]
		j.CopyColumn(&l.Batch, c.position)
		l.key, l.bad = 0, 0
		if l.answers, err = gather(c.in, &l.Batch, l.answers, c.filter.HasBatch); err != nil {
			return err
		}
	}
	j.chosen.Reset()
	s.removed.Reset()
	s.counts = newScrubCounts(len(r.checks))
	for i := range s.lookups {
		s.counts.cells[i].Checked, s.counts.cells[i].Unreadable = uint64(len(s.lookups[i].Keys)), uint64(len(s.lookups[i].Bad))
	}
	badRows := j.Bad
	for record := range j.Records() {
		listed, unreadable, reason := s.judge(record)
		for ; len(badRows) > 0 && badRows[0].Line == record.Line; badRows = badRows[1:] {
			reason = cmp.Or(reason, badRows[0].Reason)
		}
		var by scrubCheck
		switch {
		case listed >= 0:
			by, reason = r.checks[listed], reasonListed
			s.counts.listed[listed]++
		case unreadable >= 0:
			by, reason = r.checks[unreadable], reasonBadKey+": "+reason
			s.counts.badKeys[unreadable]++
		case record.Bad:
			reason = reasonBadRow + ": " + reason
			s.counts.badRows++
		default:
			s.counts.clean++
			r.clean.Add(&j.chosen, &j.Batch, record)
			continue
		}
		if r.removed != nil {
			r.removed.Add(&s.removed, &j.Batch, record, by.list, by.column, reason)
		}
	}
	return nil
}

// judge takes the next row. It returns the first check that found its key, and the first that could not read it, with why. -1 is none.
func (s *scrubJob) judge(record input.Record) (listed, unreadable int, reason string) {
	line := record.Line
	listed, unreadable = -1, -1
	for i := range s.lookups {
		l := &s.lookups[i]
		switch {
		case l.key < len(l.Keys) && l.Line(l.key) == line:
			if l.answers[l.key] && listed < 0 {
				listed = i
			}
			l.key++
		case l.bad < len(l.Bad) && l.Bad[l.bad].Line == line:
			if unreadable < 0 {
				unreadable, reason = i, l.Bad[l.bad].Reason
			}
			l.bad++
		case !record.Bad:
			s.counts.cells[i].Empty++
		}
	}
	return listed, unreadable, reason
}

func (r *scrubRun) finish(j *job) error {
	for i, c := range r.checks {
		keys := &j.scrub.lookups[i].Batch
		r.bad.note(c.in, keys)
		if err := c.in.compareWithKeyType(keys); err != nil {
			return fmt.Errorf("%s on %q: %w", c.column, c.list, err)
		}
	}
	r.report.counts.add(j.scrub.counts)
	if err := r.in.write(r.clean, j); err != nil || r.removed == nil {
		return err
	}
	return r.removed.Write(&j.Batch, &j.scrub.removed)
}
