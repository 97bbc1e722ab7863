//go:build !race

package filterstore

const raceEnabled = false
