package columnar

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

func write[T any](t testing.TB, rows []T, options ...parquet.WriterOption) []byte {
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, options...); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// readColumn gives "!" for a value that is inexact.
func readColumn(content []byte, index int) (texts []string, err error) {
	f, err := Open(bytes.NewReader(content), int64(len(content)))
	if err != nil || index >= len(f.Names()) {
		return nil, err
	}
	c, err := f.Column(index)
	for row := int64(0); err == nil && row < min(f.Rows(), 1000); row++ {
		var text []byte
		mark := ""
		text, _, err = c.Append(nil, nil, 1, func(int) { mark = "!" })
		texts = append(texts, string(text)+mark)
	}
	return texts, err
}

func TestSpelling(t *testing.T) {
	type row struct {
		Signed   int32
		Unsigned uint64
		Null     *string
		Whole    float64
		NaN      float64
		Rounded  float64
		Narrow   float32
		Date     int32    `parquet:",date"`
		Price    int64    `parquet:",decimal(2:10)"`
		Wide     [9]byte  `parquet:",decimal(0:20)"`
		ID       [16]byte `parquet:",uuid"`
		List     []int32
	}
	minusTwo := [9]byte{255, 255, 255, 255, 255, 255, 255, 255, 254}
	content := write(t, []row{{-7, math.MaxUint64, nil, 447911123456, math.NaN(), 1e18, 2025550143, 19844, 150, minusTwo, [16]byte{15: 1}, nil}})
	wanted := []string{"-7", "18446744073709551615", "", "447911123456", "", "!", "!", "2024-05-01", "1.50", "-2", "00000000-0000-0000-0000-000000000001"}
	for i, want := range wanted {
		if got, err := readColumn(content, i); err != nil || got[0] != want {
			t.Errorf("column %d: got %q, %v; want %q", i, got, err, want)
		}
	}
	if _, err := readColumn(content, len(wanted)); err == nil {
		t.Error("a column of lists was taken for keys")
	}
}

type document struct {
	Number int64
	Text   *string  `parquet:",dict"`
	Tags   []string `parquet:",list"`
}

func documents(n int) (all []document) {
	for i := range n {
		d := document{Number: int64(i), Tags: slices.Repeat([]string{fmt.Sprint(i)}, i%4)}
		if i%3 > 0 {
			d.Text = new(fmt.Sprint("text ", i%50))
		}
		all = append(all, d)
	}
	return all
}

func TestCopyAcrossPagesAndRowGroups(t *testing.T) {
	all := documents(5000)
	content := write(t, all, parquet.PageBufferSize(512), parquet.MaxRowsPerRowGroup(1300), parquet.Compression(&parquet.Zstd))
	f, err := Open(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	var copied bytes.Buffer
	w, err := NewWriter(&copied, f, nil)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	var want []document
	var rows []int64
	for i, d := range all {
		last := i == len(all)-1
		if random.IntN(3) == 0 && (i < 1000 || i > 3000) || last {
			want, rows = append(want, d), append(rows, int64(i))
		}
		if random.IntN(100) == 0 || last {
			if err := w.Copy(f, rows, nil); err != nil {
				t.Fatal(err)
			}
			rows = nil
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	got, err := parquet.Read[document](bytes.NewReader(copied.Bytes()), int64(copied.Len()))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %d rows, %v; want %d, and the same ones", len(got), err, len(want))
	}
}

func TestAColumnOfNullsIsCopiedWithAValidType(t *testing.T) {
	nulls := annotatedType{parquet.Int32Type, &format.LogicalType{Value: &format.NullType{}}}
	schema := parquet.NewSchema("table", parquet.Group{"Value": parquet.Optional(parquet.Leaf(nulls))})
	content := write(t, []struct{ Value *int32 }{{}, {}}, schema)
	if got, err := readColumn(content, 0); err != nil || !slices.Equal(got, []string{"", ""}) {
		t.Fatal(got, err)
	}
	f, _ := Open(bytes.NewReader(content), int64(len(content)))
	var copied bytes.Buffer
	w, err := NewWriter(&copied, f, nil)
	if err := errors.Join(err, w.Copy(f, []int64{1}, nil), w.Close()); err != nil {
		t.Fatal(err)
	}
	f, err = Open(bytes.NewReader(copied.Bytes()), int64(copied.Len()))
	if err != nil {
		t.Fatal(err)
	}
	if got := f.file.Metadata().RowGroups[0].Columns[0].MetaData.Type; got != format.Int32 {
		t.Fatalf("the column's physical type is %d", got)
	}
}

func TestACutFileIsAnError(t *testing.T) {
	content := write(t, documents(20))
	for n := range len(content) {
		if _, err := readColumn(content[:n], 0); err == nil {
			t.Fatalf("the first %d bytes were read as a file", n)
		}
	}
}

// FuzzColumn looks for panics and for reads that never end.
func FuzzColumn(f *testing.F) {
	f.Add(write(f, documents(5)))
	f.Fuzz(func(_ *testing.T, content []byte) {
		for index := range 2 {
			_, _ = readColumn(content, index)
		}
	})
}
