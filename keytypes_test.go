package filterstore_test

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
	"github.com/filterstore/filterstore/redisfilter"
	"github.com/filterstore/filterstore/resp"
)

// keyTypeCases has, for each type, two spellings of one key, and another key.
var keyTypeCases = []struct {
	keys                    filterstore.KeyType
	kind                    filterstore.Kind
	added, respelled, other string
}{
	{"uuid", filterstore.Bloom, "0a1b2c3d-0000-4000-8000-00000000abcd", "{0A1B2C3D00004000800000000000ABCD}", "0a1b2c3d-0000-4000-8000-00000000abce"},
	{"domain", filterstore.Bloom, "Bücher.example.", "xn--bcher-kva.example", "bucher.example"},
	{"ip", filterstore.Bloom, "2001:db8::1", "[2001:0DB8:0:0:0:0:0:1]", "2001:db8::2"},
	{"ipv4", filterstore.Exact, "192.0.2.7", "::ffff:192.0.2.7", "192.0.2.8"},
	{"email:md5", filterstore.Bloom, "257C57037D384AE37EA27A07E8A01665", " Ann@Example.com", "bo@example.com"},
	{"email:sha1", filterstore.Bloom, "ann@example.com", "Ann@Example.com", "bo@example.com"},
	{"email:sha256", filterstore.Bloom, "ann@example.com", "Ann@Example.com", "bo@example.com"},
}

// checkKeyTypeAnswers looks up a key that was added, one that was not, and a bad one.
func checkKeyTypeAnswers(t *testing.T, present, absent string, has func(key string) (bool, error)) (refusal error) {
	t.Helper()
	for key, want := range map[string]bool{present: true, absent: false} {
		if got, err := has(key); got != want || err != nil {
			t.Errorf("%q: got %v, %v", key, got, err)
		}
	}
	_, refusal = has("not a key")
	return refusal
}

func TestKeyTypesAreStoredAndServed(t *testing.T) {
	dir := t.TempDir()
	store, err := filterstore.Open(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range keyTypeCases {
		f, err := store.CreateFilter(string(c.keys), filterstore.Config{Keys: c.keys})
		if err != nil {
			t.Fatal(err)
		}
		if err := f.Add([]byte(c.added)); err != nil || f.Config().Kind != c.kind {
			t.Fatalf("%s: kind %s, %v", c.keys, f.Config().Kind, err)
		}
	}
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}

	store, err = filterstore.Open(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	server, err := resp.Listen("127.0.0.1:0", nil)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- server.Serve(t.Context(), store) }()
	client := redis.NewClient(&redis.Options{Addr: server.Addr().String()})
	defer func() {
		if err := errors.Join(client.Close(), server.Close(), <-served); err != nil {
			t.Error(err)
		}
	}()

	for _, c := range keyTypeCases {
		f, err := store.Filter(string(c.keys))
		if err != nil {
			t.Fatal(err)
		}
		local := checkKeyTypeAnswers(t, c.respelled, c.other, func(key string) (bool, error) { return f.Has([]byte(key)) })
		remote := checkKeyTypeAnswers(t, c.respelled, c.other, func(key string) (bool, error) {
			return client.BFExists(t.Context(), string(c.keys), key).Result()
		})
		if !errors.Is(local, filterstore.ErrBadKey) || remote == nil {
			t.Errorf("%s: a bad key gave %v, and from the server %v", c.keys, local, remote)
		}
	}
}

func TestKeyTypesInRedis(t *testing.T) {
	store, err := redisfilter.New(redistest.Start(t).Admin, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range keyTypeCases {
		f, err := store.CreateFilter(t.Context(), string(c.keys), filterstore.Config{Keys: c.keys, Capacity: 100})
		if err != nil {
			t.Fatal(err)
		}
		if err := f.Add(t.Context(), []byte(c.added)); err != nil {
			t.Fatal(err)
		}
		refusal := checkKeyTypeAnswers(t, c.respelled, c.other, func(key string) (bool, error) { return f.Has(t.Context(), []byte(key)) })
		if !errors.Is(refusal, filterstore.ErrBadKey) {
			t.Errorf("%s: a bad key gave %v", c.keys, refusal)
		}
	}
}
