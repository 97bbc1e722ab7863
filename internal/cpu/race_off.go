//go:build !race

package cpu

// Race reports whether the race detector is built in.
const Race = false
