package metrics

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/filterstore/filterstore"
)

// healthTimeout is how long the store has to answer a health check.
const healthTimeout = 5 * time.Second

// HealthHandler answers 200 while the store can answer. It answers 503, with the reason, if
// the store is closed, has failed, or takes five seconds to look a name up. One damaged
// filter does not fail it, since the others are still served; filterstore_filter_up shows that.
func (c *Collector) HealthHandler() http.Handler {
	check := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if _, err := c.healthyStore(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return http.TimeoutHandler(check, healthTimeout, "the store does not answer\n")
}

func (c *Collector) healthyStore() (*filterstore.Store, error) {
	store, err := c.current()
	if err != nil {
		return nil, err
	}
	if err := store.Err(); err != nil {
		return nil, err
	}
	// To find that a name is missing, a store must be open and able to read its catalog.
	_, err = store.Filter("filterstore health check")
	if errors.Is(err, filterstore.ErrNotFound) {
		err = nil
	}
	return store, err
}
