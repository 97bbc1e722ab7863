package spool

import (
	"fmt"
	"testing"
)

func TestBatchesComeBackLastFirst(t *testing.T) {
	stack, err := New()
	if err != nil {
		t.Fatal(err)
	}
	defer stack.Close()
	for _, b := range []batch{{[][]byte{[]byte("a"), []byte("b")}, []bool{true, false}}, {}, {[][]byte{[]byte("c")}, []bool{false}}} {
		if err := stack.Push(b.Keys, b.Removes); err != nil {
			t.Fatal(err)
		}
	}
	var got string
	for stack.Len() > 0 {
		keys, removes, err := stack.Pop()
		got += fmt.Sprintf("%s %v %v; ", keys, removes, err)
	}
	if want := "[c] [false] <nil>; [] [] <nil>; [a b] [true false] <nil>; "; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}
