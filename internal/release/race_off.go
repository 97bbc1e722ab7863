//go:build !race

package release

// Race reports whether the race detector is built in.
const Race = false
