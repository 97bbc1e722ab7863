package columnar

import (
	"errors"
	"io"
	"runtime"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"
)

// A row group is in memory until it is whole. It ends with the call of Copy that reaches either limit.
const (
	groupBytes = 16 << 20
	groupRows  = 1 << 20
)

// A Writer writes a file of rows that it copies from others. Its calls must not run beside each other.
type Writer struct {
	writer *parquet.GenericWriter[any]
	schema *parquet.Schema // of the inputs
	added  int             // columns of text before theirs

	from    *File
	copiers []copier

	flushed int64 // the size of the row groups that are written
	rows    int   // in the present one
}

// NewWriter starts a file with the schema and the compression of like, after some added columns of text.
func NewWriter(to io.Writer, like *File, added []string) (w *Writer, err error) {
	defer guard(&err)
	schema := like.file.Schema()
	root := &group{Node: schema}
	for _, name := range added {
		for slices.ContainsFunc(schema.Fields(), func(f parquet.Field) bool { return f.Name() == name }) {
			name += "_"
		}
		root.fields = append(root.fields, parquet.Group{name: parquet.Encoded(parquet.String(), &parquet.RLEDictionary)}.Fields()...)
	}
	root.fields = append(root.fields, plainFields(schema)...)
	options := []parquet.WriterOption{
		parquet.NewSchema(schema.Name(), root), parquet.DataPageVersion(1), parquet.DictionaryMaxBytes(1 << 20),
	}
	if len(added) == 0 { // Arrow keeps time zones and the like here, in a form that describes the whole schema
		for _, pair := range like.file.Metadata().KeyValueMetadata {
			options = append(options, parquet.KeyValueMetadata(pair.Key, pair.Value))
		}
	}
	return &Writer{writer: parquet.NewGenericWriter[any](to, options...), schema: schema, added: len(added)}, nil
}

// A group keeps its fields in order, which parquet.Group does not.
type group struct {
	parquet.Node
	fields []parquet.Field
}

func (g *group) Fields() []parquet.Field { return g.fields }

// A plainField is written in one of the two encodings that every reader knows.
type plainField struct {
	parquet.Field
	fields []parquet.Field
}

func plainFields(parent parquet.Node) (fields []parquet.Field) {
	for _, field := range parent.Fields() {
		fields = append(fields, &plainField{field, plainFields(field)})
	}
	return fields
}

func (f *plainField) Fields() []parquet.Field { return f.fields }

// Type stores a column of nulls as integers. With the library's own type for those, the footer gets an invalid physical type.
func (f *plainField) Type() parquet.Type {
	t := f.Field.Type()
	if isNullType(logicalTypeOf(t)) {
		return annotatedType{parquet.Int32Type, t.LogicalType()}
	}
	return t
}

type annotatedType struct {
	parquet.Type
	logical *format.LogicalType
}

func (t annotatedType) LogicalType() *format.LogicalType { return t.logical }

func (f *plainField) Encoding() encoding.Encoding {
	if was := f.Field.Encoding(); was != nil && (was.Encoding() == format.RLEDictionary || was.Encoding() == parquet.PlainDictionary.Encoding()) {
		return &parquet.RLEDictionary
	}
	return &parquet.Plain
}

// Copy adds some rows of a file, by their indexes, which ascend from one call to the next.
// added has the text of the added columns, row after row.
func (w *Writer) Copy(from *File, rows []int64, added []string) error {
	if err := w.begin(from); err != nil || len(rows) == 0 {
		return err
	}
	var columns errgroup.Group
	columns.SetLimit(runtime.GOMAXPROCS(0))
	for i, to := range w.writer.ColumnWriters() {
		columns.Go(func() (err error) {
			defer guard(&err)
			if i >= w.added {
				return w.copiers[i-w.added].copy(to, rows)
			}
			values := make([]parquet.Value, len(rows))
			for row := range values {
				values[row] = parquet.ByteArrayValue([]byte(added[row*w.added+i]))
			}
			_, err = to.WriteRowValues(values)
			return err
		})
	}
	if err := columns.Wait(); err != nil {
		return err
	}
	w.rows += len(rows)
	if w.rows < groupRows && w.writer.Size()-w.flushed < groupBytes {
		return nil
	}
	err := w.writer.Flush()
	w.flushed, w.rows = w.writer.Size(), 0
	return err
}

func (w *Writer) begin(from *File) error {
	if from == w.from {
		return nil
	}
	if !parquet.EqualNodes(w.schema, from.file.Schema()) {
		return errors.New("its columns differ from those of the first Parquet file, so their rows cannot go into one; give the files one at a time")
	}
	w.from, w.copiers = from, w.copiers[:0]
	for column := range from.leaves {
		w.copiers = append(w.copiers, copier{cursor: from.newCursor(column)})
	}
	return nil
}

// Close completes the file.
func (w *Writer) Close() error { return w.writer.Close() }

// A copier copies the chosen rows of one column.
type copier struct {
	*cursor
	row  int64 // how many rows have begun before c.values
	kept []parquet.Value
}

func (c *copier) copy(to *parquet.ColumnWriter, rows []int64) error {
	if !c.flat {
		return c.copyLists(to, rows)
	}
	for len(rows) > 0 {
		if err := c.need(); err != nil {
			return err
		}
		c.kept = c.kept[:0]
		end := c.row + int64(len(c.values))
		for ; len(rows) > 0 && rows[0] < end; rows = rows[1:] {
			c.kept = append(c.kept, c.values[rows[0]-c.row])
		}
		if len(rows) > 0 { // otherwise the next call may want some of these values
			c.values, c.row = nil, end
		}
		if _, err := to.WriteRowValues(c.kept); err != nil {
			return err
		}
	}
	return nil
}

// copyLists copies a column in which a row has any number of values. A row may span pages, but must be written whole.
func (c *copier) copyLists(to *parquet.ColumnWriter, rows []int64) error {
	for _, row := range rows {
		c.kept = c.kept[:0]
		for {
			fill := c.need
			if len(c.kept) > 0 { // the column may end with this row
				fill = c.fill
			}
			err := fill()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				return err
			}
			if c.values[0].RepetitionLevel() == 0 {
				if c.row > row {
					break
				}
				c.row++
			}
			if c.row > row {
				c.kept = append(c.kept, c.values[0].Clone())
			}
			c.values = c.values[1:]
		}
		if _, err := to.WriteRowValues(c.kept); err != nil {
			return err
		}
	}
	return nil
}
