package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

type service struct {
	*users
	t      *testing.T
	server *httptest.Server
}

func start(t *testing.T, dir string) *service {
	t.Helper()
	u, err := openUsers(dir)
	if err != nil {
		t.Fatal(err)
	}
	s := &service{u, t, httptest.NewServer(routes(u))}
	s.server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 16
	return s
}

func (s *service) stop() {
	s.server.Close()
	if err := s.close(); err != nil {
		s.t.Error(err)
	}
}

// seed writes rows user-1 to user-n, as if from before there was a filter.
func (s *service) seed(n int) {
	_, err := s.db.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < ?)
		INSERT INTO users SELECT 'user-' || i, 'seeded' FROM n`, n)
	if err != nil {
		s.t.Fatal(err)
	}
}

// call makes a request, checks its status and returns its body.
func (s *service) call(method, path, body string, want int) string {
	req, err := http.NewRequest(method, s.server.URL+path, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	resp, err := s.server.Client().Do(req)
	if err != nil {
		s.t.Error(err)
		return ""
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != want {
		s.t.Errorf("%s %s: %s, %v; want status %d", method, path, resp.Status, err, want)
	}
	return string(got)
}

func TestFloodOfAbsentKeysStaysOffTheDatabase(t *testing.T) {
	const requests, clients = 10_000, 4
	s := start(t, t.TempDir())
	defer s.stop()
	s.seed(int(filterConfig.Capacity)) // a full filter is at its worst rate
	s.call("POST", "/rebuild", "", http.StatusOK)

	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			for i := range requests / clients {
				s.call("GET", fmt.Sprintf("/users/nobody-%d-%d", client, i), "", http.StatusNotFound)
			}
		})
	}
	wg.Wait()
	stats := s.guard.Stats()
	t.Logf("%d of %d requests reached the database", stats.Lookups, requests)
	if stats.Lookups > requests/100 || stats.Lookups+stats.Rejected != requests {
		t.Errorf("stats after %d requests: %+v", requests, stats)
	}
	s.call("GET", "/users/user-1", "", http.StatusOK)
}

func TestNoRowIsDeniedWhileInsertingAndRebuilding(t *testing.T) {
	const writers, rowsEach = 4, 100
	dir := filepath.Join(t.TempDir(), "odd #1 100%")
	s := start(t, dir)
	s.seed(2000)
	s.call("GET", "/users/user-1", "", http.StatusOK) // not loaded yet

	path := func(writer, i int) string { return fmt.Sprintf("/users/new-%d-%d", writer, i) }
	var wg sync.WaitGroup
	var finished, rebuilds atomic.Int32
	var written [writers]int
	for w := range writers {
		wg.Go(func() {
			defer finished.Add(1)
			for i := 0; (i < rowsEach || rebuilds.Load() < 5) && !t.Failed(); i++ {
				s.call("PUT", path(w, i), path(w, i), http.StatusOK)
				written[w]++
				for _, p := range []string{path(w, i), path(w, max(0, i-1)), path(w, i/2)} {
					if got := s.call("GET", p, "", http.StatusOK); got != p {
						t.Errorf("GET %s = %q", p, got)
					}
				}
			}
		})
	}
	for finished.Load() < writers {
		s.call("POST", "/rebuild", "", http.StatusOK)
		rebuilds.Add(1)
	}
	wg.Wait()
	s.stop()

	s = start(t, dir)
	defer s.stop()
	if !s.guard.Stats().Loaded {
		t.Error("the filter is not believed after a restart")
	}
	for w, n := range written {
		for i := range n {
			s.call("GET", path(w, i), "", http.StatusOK)
		}
	}
}

func TestRebuildShedsDeletedUsers(t *testing.T) {
	s := start(t, t.TempDir())
	defer s.stop()
	s.call("PUT", "/users/ada", "likes tea", http.StatusOK)
	s.call("DELETE", "/users/ada", "", http.StatusOK)
	s.call("POST", "/rebuild", "", http.StatusOK)
	s.call("GET", "/users/ada", "", http.StatusNotFound)
	if got := s.call("GET", "/stats", "", http.StatusOK); !strings.Contains(got, `"Rejected":1,"Lookups":0`) {
		t.Errorf("stats = %s", got)
	}
}
