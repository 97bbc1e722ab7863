// Package units reads counts, sizes, rates and durations as people type them.
// Its types are flag values.
package units

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A comma counts only between groups of three digits: "1,5G" is refused, not read as 15G.
var quantity = regexp.MustCompile(`^((?:[1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d+)?(?:e\+?\d{1,2})?) ?([a-z]*)$`)

// parse reads a number and a suffix, which scale turns into a factor or 0.
func parse(text string, scale func(suffix string) uint64) (*big.Rat, bool) {
	match := quantity.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return nil, false
	}
	factor := scale(match[2])
	value, ok := new(big.Rat).SetString(strings.NewReplacer(",", "", "_", "").Replace(match[1]))
	if !ok || factor == 0 {
		return nil, false
	}
	return value.Mul(value, new(big.Rat).SetUint64(factor)), true
}

// A Count is a number of keys: 5000000, 5,000,000, 5M or 5e6.
type Count uint64

// Set reads text.
func (c *Count) Set(text string) error {
	value, ok := parse(text, func(suffix string) uint64 {
		return map[string]uint64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9, "t": 1e12}[suffix]
	})
	if !ok || !value.IsInt() || !value.Num().IsUint64() {
		return errors.New("write a whole number of keys, such as 250000, 1.5M, 5G or 5e9")
	}
	*c = Count(value.Num().Uint64())
	return nil
}

func (c Count) String() string { return strconv.FormatUint(uint64(c), 10) }

// Type names the value in help.
func (Count) Type() string { return "count" }

// Bytes is an amount of memory, of at least a megabyte: 512MiB, 2GB, 2G or 2e9.
type Bytes int64

// Set reads text.
func (b *Bytes) Set(text string) error {
	value, ok := parse(text, func(suffix string) uint64 {
		factor, _ := humanize.ParseBytes("1" + suffix) // 0 if unknown
		return factor
	})
	if ok {
		if size, _ := value.Float64(); size >= 1e6 && size < math.MaxInt64 {
			*b = Bytes(size)
			return nil
		}
	}
	return errors.New("write a size of at least 1MB, such as 512MiB or 2GB")
}

func (b Bytes) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(b)), " ", "") }

// Type names the value in help.
func (Bytes) Type() string { return "size" }

// A Rate is a probability above 0 and below 1: 0.001, 1e-3 or 0.1%.
type Rate float64

// Set reads text.
func (r *Rate) Set(text string) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		// Dividing 0.7 by 100 would not give the same number as 0.007.
		value, _ = strconv.ParseFloat(strconv.FormatFloat(value/100, 'g', 12, 64), 64)
	}
	if err == nil && value == 0 {
		return errors.New("only an exact filter has no false positives; give --kind exact for numbers, or a rate such as 1e-12")
	}
	if err != nil || !(value > 0 && value < 1) {
		return errors.New("write a rate between 0 and 1, such as 0.001, 1e-3 or 0.1%")
	}
	*r = Rate(value)
	return nil
}

// String gives a percentage down to 0.01%, and a power of ten below that.
func (r Rate) String() string {
	switch {
	case r == 0:
		return "0"
	case r >= 1e-4:
		return strconv.FormatFloat(float64(r)*100, 'g', 3, 64) + "%"
	}
	return strings.Replace(strconv.FormatFloat(float64(r), 'g', 2, 64), "e-0", "e-", 1)
}

// Type names the value in help.
func (Rate) Type() string { return "rate" }

// A Duration is a time.Duration that may begin with days or weeks: 90s, 7d, 1d12h or 2w.
type Duration time.Duration

var longDuration = regexp.MustCompile(`^([\d.]+)([dw])(.*)$`)

// Set reads text.
func (d *Duration) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	if match := longDuration.FindStringSubmatch(text); match != nil {
		if n, err := strconv.ParseFloat(match[1], 64); err == nil {
			hours := n * map[string]float64{"d": 24, "w": 7 * 24}[match[2]]
			text = strconv.FormatFloat(hours, 'f', -1, 64) + "h" + match[3]
		}
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		return errors.New("write a time with its unit, such as 30s, 15m, 12h or 7d")
	}
	*d = Duration(value)
	return nil
}

func (d Duration) String() string {
	const day = Duration(24 * time.Hour)
	switch {
	case d == 0:
		return "0"
	case d%day == 0:
		return strconv.FormatInt(int64(d/day), 10) + "d"
	}
	return time.Duration(d).String()
}

// Type names the value in help.
func (Duration) Type() string { return "duration" }
