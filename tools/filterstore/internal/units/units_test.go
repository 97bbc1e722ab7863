package units

import (
	"flag"
	"testing"
	"time"
)

type value interface {
	Count | Bytes | Rate | Duration
}

func check[T value, P interface {
	*T
	flag.Value
}](t *testing.T, good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		var got T
		if err := P(&got).Set(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		var got T
		if err := P(&got).Set(text); err == nil {
			t.Errorf("%q: got %v; want an error", text, got)
		}
	}
}

func TestCount(t *testing.T) {
	check(t, map[string]Count{
		"0": 0, "010": 10, "5G": 5e9, "5e9": 5e9, "5E+09": 5e9, "5b": 5e9, "1.1M": 1.1e6, "10 k": 1e4,
		"5,000,000": 5e6, "5_000": 5e3, "18446744073709551615": 1<<64 - 1,
	}, "", "-1", "1.5", "1,5G", "0,500", "1.000.000", "5GiB", "1e30", "18446744073709551616", "NaN")
}

func TestBytes(t *testing.T) {
	check(t, map[string]Bytes{"512MiB": 512 << 20, "1.5 gib": 3 << 29, "2G": 2e9, "2GB": 2e9, "5e9": 5e9},
		"", "512", "-1G", "1,5G", "1XB", "1e30")
}

func TestRate(t *testing.T) {
	check(t, map[string]Rate{"0.01": 0.01, "1e-9": 1e-9, "1%": 0.01, "0.7 %": 0.007}, "", "0", "0%", "1e-400", "%", "1", "-1", "NaN", "0,01", "100%")
	for rate, want := range map[Rate]string{0: "0", 0.01: "1%", 0.00123: "0.123%", 1e-9: "1e-9", 2.46e-12: "2.5e-12"} {
		if rate.String() != want {
			t.Errorf("got %s; want %s", rate, want)
		}
	}
}

func TestDuration(t *testing.T) {
	const hour = Duration(time.Hour)
	check(t, map[string]Duration{"0": 0, "90m": hour * 3 / 2, "7d": 168 * hour, "1d12h": 36 * hour, "1.5D": 36 * hour, "2w": 336 * hour},
		"", "7", "-1d", "1y", "1..d", "999999999d")
}

// FuzzSet checks that a value which is accepted is read back from its own text.
func FuzzSet(f *testing.F) {
	for _, seed := range []string{"5G", "1,000", "1d12h", "0.1%", "512MiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, v := range []flag.Value{new(Count), new(Duration)} {
			if v.Set(text) == nil {
				if printed := v.String(); v.Set(printed) != nil || v.String() != printed {
					t.Errorf("%q is printed as %q, which is read as %q", text, printed, v)
				}
			}
		}
		var rate Rate
		var size Bytes
		if rate.Set(text) == nil && !(rate >= 0 && rate < 1) || size.Set(text) == nil && size < 1e6 {
			t.Errorf("%q gives %v and %v", text, rate, size)
		}
	})
}
