package pending

import (
	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/format"
)

// This file does ahead of time what would hold up all changes when a long journal
// fills: syncing it, and the first touches of the next table's memory. That takes
// the slowest reply of a busy server from about 100 ms to about 35 (Zen 3).

// leastPrepared is the shortest journal for which that is worth it.
const leastPrepared = 1 << 20

// A preparation is due once the active part is so full.
var preparations = []struct {
	fullness float64
	job      func(*Log) error
}{{0.8, (*Log).makeSpare}, {0.96, (*Log).Sync}}

// DuePreparation returns, once, each job that is now worth running in the background and without the lock, or nil.
func (l *Log) DuePreparation() func() error {
	p := l.active
	if p.most < leastPrepared || p.prepared == len(preparations) || l.Fullness(0) < preparations[p.prepared].fullness {
		return nil
	}
	job := preparations[p.prepared].job
	p.prepared++
	return func() error { return job(l) }
}

// makeSpare sets memory aside for the table of the next part, if the active one has the largest table and another fits the budget.
func (l *Log) makeSpare() error {
	_, _, memory := l.owner.Files()
	l.Lock()
	p, bytes := l.active, l.largestTable()
	wanted := p != nil && p.TableBytes() == bytes && bytes <= memory.Free()
	l.Unlock()
	if !wanted {
		return nil
	}
	block, err := memory.AllocTable(bytes)
	if err != nil {
		return nil // Reserve tries again, and reports it
	}
	for i := 0; i < len(block.Data); i += format.PageSize {
		block.Data[i] = 0
	}
	l.Lock()
	defer l.Unlock()
	if l.active == p {
		l.spare, block = block, l.spare
	}
	block.Release()
	return nil
}

// takeSpare returns the spare memory, if there is any.
func (l *Log) takeSpare() (block *budget.Block) {
	block, l.spare = l.spare, nil
	return block
}
