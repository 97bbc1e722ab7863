package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"

	"github.com/filterstore/filterstore/guard"
)

const maxProfileSize = 1 << 20

func routes(u *users) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, handler func(*http.Request) ([]byte, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, err := handler(r)
			reply(w, body, err)
		})
	}
	handle("GET /users/{name}", func(r *http.Request) ([]byte, error) {
		return u.guard.Get(r.Context(), r.PathValue("name"))
	})
	handle("PUT /users/{name}", func(r *http.Request) ([]byte, error) {
		profile, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		return nil, u.put(r.Context(), r.PathValue("name"), profile)
	})
	handle("DELETE /users/{name}", func(r *http.Request) ([]byte, error) {
		return nil, u.delete(r.Context(), r.PathValue("name"))
	})
	handle("POST /rebuild", func(r *http.Request) ([]byte, error) {
		return nil, u.rebuild(r.Context())
	})
	handle("GET /stats", func(*http.Request) ([]byte, error) {
		return json.Marshal(u.guard.Stats())
	})
	return http.MaxBytesHandler(mux, maxProfileSize)
}

func reply(w http.ResponseWriter, body []byte, err error) {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, guard.ErrNotFound):
		http.Error(w, "no such user", http.StatusNotFound)
	case tooLarge:
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	case err != nil:
		log.Print(err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(body) // fails only if the client has gone
	}
}
