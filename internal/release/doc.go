// Package release hands data to other goroutines with a release store, which
// on amd64 is far cheaper than the fully ordered stores of sync/atomic.
package release
