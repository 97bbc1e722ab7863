package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"net/url"
	"path/filepath"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/guard"
	_ "modernc.org/sqlite"
)

const filterName = "users"

// The rate is the share of unknown names that still reach the database.
var filterConfig = filterstore.Config{Capacity: 100_000, FPRate: 0.001}

// users is a table of profiles and the filter of its names.
type users struct {
	db    *sql.DB
	store *filterstore.Store
	guard *guard.Guard[[]byte]
}

func openUsers(dir string) (*users, error) {
	store, err := filterstore.Open(filepath.Join(dir, "filters"), nil)
	if err != nil {
		return nil, err
	}
	path := url.PathEscape(filepath.Join(dir, "users.db"))
	db, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	u := &users{db: db, store: store}
	if err := u.prepare(); err != nil {
		return nil, errors.Join(err, u.close())
	}
	return u, nil
}

func (u *users) prepare() error {
	if _, err := u.db.Exec(`CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, profile BLOB)`); err != nil {
		return err
	}
	names, err := u.store.CreateFilterIfNotExists(filterName, filterConfig)
	if err != nil {
		return err
	}
	filter, err := guard.Local(names)
	if err != nil {
		return err
	}
	u.guard = guard.New(filter, u.query, &guard.Options{
		OnFilterError: func(err error) { log.Print("filter bypassed: ", err) },
	})
	return nil
}

func (u *users) close() error { return errors.Join(u.db.Close(), u.store.Close()) }

// query is the lookup that the guard protects.
func (u *users) query(ctx context.Context, name string) (profile []byte, err error) {
	err = u.db.QueryRowContext(ctx, `SELECT profile FROM users WHERE name = ?`, name).Scan(&profile)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, guard.ErrNotFound
	}
	return profile, err
}

func (u *users) put(ctx context.Context, name string, profile []byte) error {
	return u.guard.Insert(ctx, func() error {
		_, err := u.db.ExecContext(ctx, `INSERT OR REPLACE INTO users VALUES (?, ?)`, name, profile)
		return err
	}, name)
}

// delete leaves name in the filter, as a false positive, until the next rebuild.
func (u *users) delete(ctx context.Context, name string) error {
	_, err := u.db.ExecContext(ctx, `DELETE FROM users WHERE name = ?`, name)
	return err
}

func (u *users) rebuild(ctx context.Context) error {
	loader, err := u.store.Rebuild(filterName, filterConfig)
	if err != nil {
		return err
	}
	defer loader.Close()
	return u.guard.Rebuild(ctx, loader, u.scanNames)
}

func (u *users) scanNames(ctx context.Context, add func(string) error) error {
	rows, err := u.db.QueryContext(ctx, `SELECT name FROM users`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return err
		}
		if err := add(name); err != nil {
			return err
		}
	}
	return rows.Err()
}
