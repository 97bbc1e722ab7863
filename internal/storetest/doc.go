// Package storetest holds tests of whole stores that use only the public API.
package storetest
