// Package spool keeps batches of changes in a temporary file, and gives them back last first.
package spool

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"os"
)

// A Stack holds batches of keys, each key with a mark that says whether it is to be removed.
// Its calls must not run beside each other.
type Stack struct {
	file   *os.File
	starts []int64 // of each batch in the file
	end    int64
}

type batch struct {
	Keys    [][]byte
	Removes []bool
}

// New returns an empty Stack in the system's temporary directory.
func New() (*Stack, error) {
	file, err := os.CreateTemp("", "filterstore-")
	return &Stack{file: file}, err
}

// Len returns the number of batches.
func (s *Stack) Len() int { return len(s.starts) }

// Push copies a batch to the top of the stack.
func (s *Stack) Push(keys [][]byte, removes []bool) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(batch{keys, removes}); err != nil {
		return err
	}
	if _, err := s.file.WriteAt(encoded.Bytes(), s.end); err != nil {
		return err
	}
	s.starts, s.end = append(s.starts, s.end), s.end+int64(encoded.Len())
	return nil
}

// Pop takes the top batch off a stack that is not empty.
func (s *Stack) Pop() (keys [][]byte, removes []bool, err error) {
	start := s.starts[len(s.starts)-1]
	var top batch
	err = gob.NewDecoder(io.NewSectionReader(s.file, start, s.end-start)).Decode(&top)
	s.starts, s.end = s.starts[:len(s.starts)-1], start
	return top.Keys, top.Removes, err
}

// Close removes the file.
func (s *Stack) Close() error { return errors.Join(s.file.Close(), os.Remove(s.file.Name())) }
