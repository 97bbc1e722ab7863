// Package prefetch overlaps the cache misses of a batch.
package prefetch
