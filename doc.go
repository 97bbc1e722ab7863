// Package filterstore keeps membership filters for billions of keys on disk,
// outside the heap, and answers whether keys are in them.
//
// A [Store] is a directory of named filters. A [Filter] is of one [Kind]: a
// Bloom filter, a Counting filter that can also remove, an Exact set of numbers,
// or a Static filter, which is the smallest. None ever reports an added key as absent.
//
// # Durability
//
// A change is visible to every goroutine and process, and survives the death of
// the process, once its call has returned nil. It survives power loss once
// [Store.Sync] or [Filter.Sync] has returned; the store syncs by itself every
// second. Calls that change a filter wholesale, such as [Loader.Commit], are
// atomic and durable on return.
//
// # Concurrency
//
// Every method may run beside every other. One process opens a store for
// writing, and any number open it with [Options.ReadOnly] at the same time.
// No call keeps or changes the keys that it is given.
package filterstore
