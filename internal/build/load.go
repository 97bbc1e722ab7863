package build

import (
	"context"

	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
)

// Load collects any number of changes in bounded memory. While they are few
// enough they can become a run; past that, they can only be applied to the
// layers. Its calls are made one at a time.
type Load struct {
	space  Space
	target Target

	runLimit uint64
	forRun   *sortedChanges // holds the changes until there are more than runLimit
	changes  changes        // holds them after that
}

// Target describes the filter that a load is for, as it is at the time of the
// call. room is how many more keys its first layer takes.
type Target func() (settings format.Settings, layers []format.Layer, room uint64)

// NewLoad starts a load, which becomes a run if it gets at most runLimit changes.
func (s Space) NewLoad(target Target, runLimit uint64) *Load {
	return &Load{space: s, target: target, runLimit: runLimit, forRun: s.newSortedChanges(int(min(runLimit, 1<<30)))}
}

// Collect copies changes into the load.
func (l *Load) Collect(ctx context.Context, values []uint64, by int32) error {
	if l.FitsRun() && l.forRun.len()+uint64(len(values)) <= l.runLimit {
		return l.forRun.collect(ctx, values, by)
	}
	if err := l.outgrowRun(ctx); err != nil {
		return err
	}
	return l.changes.collect(ctx, values, by)
}

// FitsRun reports whether the load is still small enough for Run.
func (l *Load) FitsRun() bool { return l.changes == nil }

// outgrowRun hands the changes so far to the filter's kind, unless that was done.
func (l *Load) outgrowRun(ctx context.Context) error {
	if !l.FitsRun() {
		return nil
	}
	settings, layers, _ := l.target()
	c, err := l.space.Kind.collect(l.space, settings, layers, unknownCount)
	if err != nil {
		return err
	}
	l.changes = c
	if c, ok := c.(*bloomChanges); ok {
		c.startStage(settings, layers, l.target)
	}
	defer l.forRun.close()
	for by, held := range map[int32]*sorter{format.Add: l.forRun.adds, format.Remove: l.forRun.removes} {
		err := Drain(held.source(), func(batch sorted.Run) error {
			return eachCopy(batch, func(values []uint64) error { return c.collect(ctx, values, by) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Apply returns the layers with the load's changes made. Its adds belong to the epoch.
func (l *Load) Apply(j *Job, layers []format.Layer, epoch int64) ([]format.Layer, error) {
	if err := l.outgrowRun(j.Ctx); err != nil {
		return nil, err
	}
	return j.pruned(l.changes.apply(j, layers, epoch))
}

// Run is [Job.NewRun] for a load that FitsRun. With exactly, even a kind that can only add looks every value up.
func (l *Load) Run(j *Job, epoch int64, held Counter, exactly bool) (format.Run, error) {
	return j.runOf(l.forRun, epoch, held, exactly)
}

// Close frees the load's memory and scratch files.
func (l *Load) Close() {
	l.forRun.close()
	if l.changes != nil {
		l.changes.close()
	}
}
