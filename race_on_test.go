//go:build race

package filterstore

const raceEnabled = true
