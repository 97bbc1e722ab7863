package cli

import (
	"errors"
	"strings"
	"testing"
)

// FuzzRedisURL only parses. Whatever the password, it must not become part of the address or of an error.
func FuzzRedisURL(f *testing.F) {
	for _, password := range []string{"", "plain", "a@b", "12/x", "12#x", "12?x", "a b", "%zz", "%40", "x@y/", "[::1]/"} {
		f.Add(password)
	}
	f.Fuzz(func(t *testing.T, password string) {
		opts, err := parseRedisURL("redis://user:" + password + "@cache.invalid:7000/1")
		if err != nil && !errors.Is(err, errRedisURL) || err == nil && (opts.Addr != "cache.invalid:7000" || opts.DB != 1) {
			t.Fatalf("got %+v, %v", opts, err)
		}
		if err == nil && password != "" && !strings.Contains(password, "%") && opts.Password != password {
			t.Fatalf("the password became %q", opts.Password)
		}
	})
}

func TestRedisURLNeedsAHost(t *testing.T) {
	for _, location := range []string{"", "redis://", "redis://:7000", "redis:///1", "redis:/cache.invalid", "unix:///redis.sock", "./store"} {
		if _, err := parseRedisURL(location); err == nil {
			t.Errorf("accepted %q", location)
		}
	}
}
