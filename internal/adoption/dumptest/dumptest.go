// Package dumptest gives tests the dumps of real RedisBloom filters, with RedisBloom's answers.
package dumptest

import (
	"bufio"
	"bytes"
	"embed"
	"fmt"
	"io"
	"strconv"
	"testing"
)

//go:embed testdata/*.resp testdata/*.tsv
var files embed.FS

// Names lists the samples.
var Names = []string{"fixed", "grown"}

// Chunk is one reply of BF.SCANDUMP.
type Chunk struct {
	Cursor int64
	Data   []byte
}

// Sample is one filter.
type Sample struct {
	Chunks  []Chunk // the header comes first
	Keys    [][]byte
	Answers []bool
}

// Read returns a sample that the caller may change.
func Read(tb testing.TB, name string) (s Sample) {
	tb.Helper()
	commands, err := files.ReadFile("testdata/" + name + ".resp")
	if err != nil {
		tb.Fatal(err)
	}
	for r := bufio.NewReader(bytes.NewReader(commands)); ; {
		words, err := ReadCommand(r)
		if err != nil {
			break
		}
		cursor, err := strconv.ParseInt(string(words[2]), 10, 64)
		if err != nil {
			tb.Fatal(err)
		}
		s.Chunks = append(s.Chunks, Chunk{cursor, words[3]})
	}
	answers, err := files.ReadFile("testdata/" + name + ".tsv")
	if err != nil {
		tb.Fatal(err)
	}
	for line := range bytes.Lines(answers) {
		s.Keys, s.Answers = append(s.Keys, line[2:len(line)-1]), append(s.Answers, line[0] == '1')
	}
	return s
}

// ScanDump answers as BF.SCANDUMP would.
func (s Sample) ScanDump(cursor int64) (next int64, chunk []byte, err error) {
	for _, c := range s.Chunks {
		if c.Cursor > cursor {
			return c.Cursor, c.Data, nil
		}
	}
	return 0, nil, nil
}

// ReadCommand reads the words of one command in Redis's protocol.
func ReadCommand(r *bufio.Reader) (words [][]byte, err error) {
	var count, size int
	if _, err := fmt.Fscanf(r, "*%d\n", &count); err != nil {
		return nil, err
	}
	for range count {
		if _, err := fmt.Fscanf(r, "$%d\n", &size); err != nil {
			return nil, err
		}
		word := make([]byte, size+2)
		if _, err := io.ReadFull(r, word); err != nil {
			return nil, err
		}
		words = append(words, word[:size])
	}
	return words, nil
}
