package redisfilter

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/filterstore/filterstore"
)

func TestAddsTakeRanges(t *testing.T) {
	s := alone(t)
	list := func(text string) [][]byte { return bytes.Fields([]byte(text)) }
	inside := list("0.0.0.1 192.0.2.7 198.51.100.254 198.51.101.1")
	for n := range 1 << 15 {
		inside = append(inside, fmt.Appendf(nil, "10.0.%d.%d", n>>8, n&255))
	}
	for name, add := range map[string]func(*Filter, [][]byte) error{
		"AddBatch": func(f *Filter, keys [][]byte) error { return f.AddBatch(ctx, keys) },
		"Loader":   load,
	} {
		f := s.create(name, filterstore.Config{Keys: "ipv4", FPRate: 1e-6})
		bad, _ := errors.AsType[*filterstore.KeyError](add(f, list("10.0.0.0/16 10.0.0.0/33")))
		if bad == nil || bad.Index != 1 || hits(t, f, list("10.0.0.0")) > 0 {
			t.Fatalf("%s: a bad range gave %v", name, bad)
		}
		ok(t, add(f, list("192.0.2.7 10.0.0.0/17 0.0.0.0/30 198.51.100.254-198.51.101.1")))
		wantAll(t, f, inside)
		if n := hits(t, f, list("9.255.255.255 10.0.128.0 192.0.2.8 198.51.101.2")); n > 0 {
			t.Errorf("%s: %d addresses beside the ranges were found", name, n)
		}
		wantError(t, errOf(f.Has(ctx, []byte("10.0.0.0/17"))), filterstore.ErrBadKey)
	}
}
