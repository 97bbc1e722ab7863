// Restart is a service with a filter for each tenant, which can be replaced by a
// new process without a gap in its lookups.
//
//	go run ./examples/restart -listen 127.0.0.1:8080 /tmp/tenants
//	curl -X PUT localhost:8080/acme/ada
//	go run ./examples/restart -listen 127.0.0.1:8081 /tmp/tenants   # in another terminal
//	curl localhost:8081/acme/ada          # answered at once
//	curl -X PUT localhost:8081/acme/bob   # waits until you stop the first process
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: restart [-listen ADDRESS] STORE")
	}
	if err := run(flag.Arg(0), *address); err != nil {
		log.Fatal(err)
	}
}

func run(dir, address string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	store, err := filterstore.Open(dir, &filterstore.Options{ReadOnly: true})
	if errors.Is(err, filterstore.ErrNotFound) {
		store, err = filterstore.Open(dir, nil) // the very first start creates the store
	}
	if err != nil {
		return err
	}
	// Closing the store is what lets the next process take over.
	defer func() { err = errors.Join(err, store.Close()) }()

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("serving on", listener.Addr())

	group, ctx := errgroup.WithContext(ctx)
	s := &service{store: store, promoted: make(chan struct{}), stopping: ctx.Done()}
	server := &http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		if err := store.Promote(ctx); err != nil {
			return err
		}
		close(s.promoted)
		fmt.Println("taking adds")
		return nil
	})
	<-ctx.Done()

	// Requests that are running get a moment to finish. It is short, because the next process cannot add meanwhile.
	grace, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(grace) // a request that takes longer gets an error from the closed store
	err = group.Wait()
	if errors.Is(err, http.ErrServerClosed) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

type service struct {
	store    *filterstore.Store
	promoted chan struct{} // closed once this process is the store's writer
	stopping <-chan struct{}
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{tenant}/{key}", s.lookUp)
	mux.HandleFunc("PUT /{tenant}/{key}", s.add)
	return mux
}

// lookUp answers "true" or "false". It works the same before and after the promotion.
func (s *service) lookUp(w http.ResponseWriter, r *http.Request) {
	var found bool
	filter, err := s.store.Filter(r.PathValue("tenant"))
	if err == nil {
		found, err = filter.HasString(r.PathValue("key"))
	}
	switch {
	case errors.Is(err, filterstore.ErrNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		fmt.Fprintln(w, found)
	}
}

// add waits until this process is the writer, and answers once the key would survive a kill.
func (s *service) add(w http.ResponseWriter, r *http.Request) {
	select {
	case <-s.promoted:
	case <-s.stopping:
		http.Error(w, "the service is stopping", http.StatusServiceUnavailable)
		return
	case <-r.Context().Done():
		return
	}
	filter, err := s.store.CreateFilterIfNotExists(r.PathValue("tenant"), filterstore.Config{})
	if err == nil {
		err = filter.AddString(r.PathValue("key"))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprintln(w, "added")
}
