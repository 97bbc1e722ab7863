// Package release publishes a word to readers that take no lock.
package release
