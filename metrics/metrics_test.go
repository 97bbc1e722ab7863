package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openWith opens a store, and makes filters of one key each in it.
func openWith(t *testing.T, dir string, names ...string) *filterstore.Store {
	t.Helper()
	store, err := filterstore.Open(dir, nil)
	ok(t, err)
	t.Cleanup(func() { store.Close() })
	for _, name := range names {
		f, err := store.CreateFilter(name, filterstore.Config{Capacity: 1000})
		ok(t, err)
		ok(t, f.AddString("key"))
		ok(t, f.Merge(t.Context()))
	}
	return store
}

// stopped gives a collector a clock that stands still, so that a busy machine changes nothing.
func stopped(c *Collector) *Collector {
	c.now = func() time.Time { return time.Unix(1, 0) }
	return c
}

func get(handler http.Handler) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	return reply
}

// expect scrapes c, and looks for some lines.
func expect(t *testing.T, c *Collector, lines ...string) (text string) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	ok(t, registry.Register(c))
	text = get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{})).Body.String()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s in\n%s", line, text)
		}
	}
	return text
}

func TestSeries(t *testing.T) {
	store := openWith(t, t.TempDir(), `a "b" \é`, "c", "d")
	expect(t, stopped(NewCollector(store, nil)),
		"filterstore_up 1", "filterstore_filters 3", "filterstore_filters_omitted 0",
		`filterstore_filter_keys{filter="a \"b\" \\é"} 1`, `filterstore_filter_capacity{filter="c"} 1000`,
		`filterstore_filter_false_positive_rate_limit{filter="c"} 0.01`, `filterstore_filter_up{filter="d"} 1`)

	few := &Options{MaxFilters: 1, Include: func(name string) bool { return len(name) == 1 }}
	text := expect(t, stopped(NewCollector(store, few)), "filterstore_filters 3", "filterstore_filters_omitted 2")
	if strings.Count(text, "{filter=") != strings.Count(text, `{filter="c"}`) {
		t.Errorf("other filters than c have series:\n%s", text)
	}
	expect(t, NewCollector(store, &Options{MaxFilters: -1}), "filterstore_filters_omitted 3")
}

func TestSlowSurveyIsCutShortAndReused(t *testing.T) {
	store := openWith(t, t.TempDir(), "a", "b", "c")
	c := NewCollector(store, nil)
	now := time.Unix(1, 0)
	c.now = func() time.Time {
		now = now.Add(surveyLimit / 2)
		return now
	}
	expect(t, c, "filterstore_filters 3", "filterstore_filters_omitted 1")
	ok(t, store.DeleteFilter("a"))
	expect(t, c, "filterstore_filters 3")
	now = now.Add(time.Hour)
	expect(t, c, "filterstore_filters 2")
}

func TestDamagedFilter(t *testing.T) {
	dir := t.TempDir()
	store := openWith(t, dir, "a")
	f, err := store.Filter("a")
	ok(t, err)
	ok(t, f.AddString("pending"))
	ok(t, store.Close())
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*.*"))
	for _, file := range files {
		ok(t, os.Remove(file))
	}
	expect(t, stopped(NewCollector(openWith(t, dir, "b"), nil)),
		"filterstore_up 1", `filterstore_filter_up{filter="a"} 0`, `filterstore_filter_up{filter="b"} 1`)
}

func TestHealth(t *testing.T) {
	for name, spoil := range map[string]func(*filterstore.Store, string) error{
		"closed":  func(store *filterstore.Store, _ string) error { return store.Close() },
		"removed": func(_ *filterstore.Store, dir string) error { return os.RemoveAll(dir) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			store := openWith(t, dir, "a")
			c := NewCollector(store, nil)
			if reply := get(c.HealthHandler()); reply.Code != http.StatusOK {
				t.Fatalf("a sound store gave %d: %s", reply.Code, reply.Body)
			}
			if err := spoil(store, dir); err != nil {
				t.Skipf("open files cannot be removed here: %v", err)
			}
			redistest.Await(t, "the check to fail", func() bool { return get(c.HealthHandler()).Code == http.StatusServiceUnavailable })
			expect(t, c, "filterstore_up 0")
		})
	}
}
