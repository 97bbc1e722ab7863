package columnar

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// ErrInexact says that a value cannot be a key. The column can be read on.
var ErrInexact = errors.New("the cell holds a floating-point number that may have lost digits; store the column as integers or text")

// A Column gives the values of one column as text, from the first row on.
type Column struct {
	*cursor
	spell speller
}

// A speller appends a value that is not null. It reports false for ErrInexact.
type speller func(dst []byte, value parquet.Value) ([]byte, bool)

// Column opens the column at an index of Names. It refuses one whose values cannot be keys.
func (f *File) Column(index int) (*Column, error) {
	leaf := f.leaves[index]
	spell := spellerOf(leaf.Node.Type())
	switch {
	case leaf.MaxRepetitionLevel > 0:
		return nil, fmt.Errorf("the column %q holds lists, and not one key a row; unnest it first", f.Names()[index])
	case spell == nil:
		return nil, fmt.Errorf("the column %q has the type %v, which cannot be a key; cast it to text first", f.Names()[index], leaf.Node.Type())
	}
	return &Column{f.newCursor(index), spell}, nil
}

// Append appends the values of the next n rows to text, and where each ends to ends. A null is empty, and so is
// a value that is inexact; inexact gets its index in ends.
func (c *Column) Append(text []byte, ends []int, n int, inexact func(int)) (_ []byte, _ []int, err error) {
	defer guard(&err)
	for n > 0 {
		if err := c.need(); err != nil {
			return nil, nil, err
		}
		values := c.values[:min(n, len(c.values))]
		for _, value := range values {
			exact := true
			if !value.IsNull() {
				text, exact = c.spell(text, value)
			}
			if !exact {
				inexact(len(ends))
			}
			ends = append(ends, len(text))
		}
		c.values, n = c.values[len(values):], n-len(values)
	}
	return text, ends, nil
}

// spellerOf returns nil for a type that has no usual spelling.
func spellerOf(t parquet.Type) speller {
	switch logical := logicalTypeOf(t).(type) {
	case *format.NullType: // a data frame's column in which every value is missing
		return func(dst []byte, _ parquet.Value) ([]byte, bool) { return dst, true }
	case *format.DecimalType:
		return decimalSpeller(int(logical.Scale))
	case *format.DateType:
		return spellDate
	case *format.UUIDType:
		return spellUUID
	case *format.TimeType, *format.TimestampType, *format.Float16Type:
		return nil
	case *format.IntType:
		if !logical.IsSigned {
			return spellUnsigned
		}
	}
	switch t.Kind() {
	case parquet.ByteArray, parquet.FixedLenByteArray:
		return func(dst []byte, v parquet.Value) ([]byte, bool) { return append(dst, v.ByteArray()...), true }
	case parquet.Int32, parquet.Int64:
		return func(dst []byte, v parquet.Value) ([]byte, bool) { return strconv.AppendInt(dst, signed(v), 10), true }
	case parquet.Boolean:
		return func(dst []byte, v parquet.Value) ([]byte, bool) { return strconv.AppendBool(dst, v.Boolean()), true }
	case parquet.Float, parquet.Double:
		return spellFloat
	}
	return nil
}

// logicalTypeOf returns nil for a type that has none.
func logicalTypeOf(t parquet.Type) format.LogicalTypeValue {
	if annotation := t.LogicalType(); annotation != nil {
		return annotation.Value
	}
	return nil
}

func isNullType(logical format.LogicalTypeValue) bool {
	_, isNull := logical.(*format.NullType)
	return isNull
}

func signed(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func spellUnsigned(dst []byte, v parquet.Value) ([]byte, bool) {
	if v.Kind() == parquet.Int32 {
		return strconv.AppendUint(dst, uint64(v.Uint32()), 10), true
	}
	return strconv.AppendUint(dst, v.Uint64(), 10), true
}

// spellFloat gives a whole number as digits alone, since data frames store integers with gaps as floats, and the gaps as NaN.
func spellFloat(dst []byte, v parquet.Value) ([]byte, bool) {
	value, bits, exactBelow := v.Double(), 64, float64(1<<53)
	if v.Kind() == parquet.Float {
		value, bits, exactBelow = float64(v.Float()), 32, 1<<24
	}
	switch {
	case math.IsNaN(value):
		return dst, true
	case math.Abs(value) >= exactBelow:
		return dst, false
	}
	return strconv.AppendFloat(dst, value, 'f', -1, bits), true
}

func spellDate(dst []byte, v parquet.Value) ([]byte, bool) {
	return time.Unix(signed(v)*24*60*60, 0).UTC().AppendFormat(dst, time.DateOnly), true
}

func spellUUID(dst []byte, v parquet.Value) ([]byte, bool) {
	id := v.ByteArray()
	return fmt.Appendf(dst, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), true
}

// decimalSpeller spells numbers with so many places, and whole ones with none.
func decimalSpeller(places int) speller {
	const mostPlaces = 76 // as in Arrow's widest decimal
	if places < 0 || places > mostPlaces {
		return nil
	}
	scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places)), nil)
	return func(dst []byte, v parquet.Value) ([]byte, bool) {
		var unscaled big.Int
		if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
			unscaled.SetInt64(signed(v))
		} else {
			stored := v.ByteArray() // big-endian, in two's complement
			unscaled.SetBytes(stored)
			if len(stored) > 0 && stored[0] >= 0x80 {
				unscaled.Sub(&unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
			}
		}
		number := new(big.Rat).SetFrac(&unscaled, scale)
		if number.IsInt() {
			return number.Num().Append(dst, 10), true
		}
		return append(dst, number.FloatString(places)...), true
	}
}
