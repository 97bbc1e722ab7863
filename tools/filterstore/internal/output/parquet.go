package output

import (
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore/tools/filterstore/internal/columnar"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// A parquetWriter copies the rows of one selection in the background, while its caller makes the next.
type parquetWriter struct {
	w       io.Writer
	columns []string
	writer  *columnar.Writer

	copying errgroup.Group // uses the writer and these:
	rows    []int64
	added   []string
}

func (p *parquetWriter) write(b *input.Batch, s *Selection) (err error) {
	source := b.Source
	if p.writer == nil {
		if p.writer, err = columnar.NewWriter(p.w, source.Parquet, p.columns); err != nil {
			return fmt.Errorf("%s: %w", source.Name, err)
		}
	}
	if err := p.copying.Wait(); err != nil {
		return err
	}
	p.rows, p.added = p.rows[:0], append(p.added[:0], s.added...)
	for _, record := range s.records {
		p.rows = append(p.rows, record.Line-1)
	}
	p.copying.Go(func() error {
		if err := p.writer.Copy(source.Parquet, p.rows, p.added); err != nil {
			return fmt.Errorf("%s: %w", source.Name, err)
		}
		return nil
	})
	if b.Last {
		return p.copying.Wait()
	}
	return nil
}

func (p *parquetWriter) close() error { return p.writer.Close() }
