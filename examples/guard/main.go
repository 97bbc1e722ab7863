// Guard serves user profiles from SQLite, with a filter that keeps requests for
// unknown users away from the database.
//
//	cd examples/guard && go run . /tmp/users
//	curl -X PUT -d 'likes tea' localhost:8080/users/ada
//	curl localhost:8080/users/ada
//	curl localhost:8080/users/nobody
//	curl -X DELETE localhost:8080/users/ada
//	curl -X POST localhost:8080/rebuild
//	curl localhost:8080/stats
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"time"
)

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: guard [-listen ADDRESS] DIR")
	}
	if err := run(flag.Arg(0), *addr); err != nil {
		log.Fatal(err)
	}
}

func run(dir, addr string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	users, err := openUsers(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, users.close()) }()

	// Serving need not wait: until the filter is loaded, requests pass through.
	if !users.guard.Stats().Loaded {
		go func() {
			if err := users.rebuild(ctx); err != nil {
				log.Print("loading the filter: ", err)
			}
		}()
	}
	server := &http.Server{Addr: addr, Handler: routes(users), ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}
