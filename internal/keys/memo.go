package keys

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// written is the digits of a phone number as it was written, packed for a memo.
type written struct {
	digits uint64
	count  int // with any leading zeros; at most maxDialledDigits
	plus   int // 1 after a plus sign, else 0
}

// A memo remembers how a plan judged numbers, so it holds no rules of its own.
// A verdict depends on the plus, the count of digits and the first few of them.
// It trades those for others, which is to add an offset. So there is a tree for
// each count, which forks on two digits at a time and has offsets for leaves.
type memo struct {
	roots [2][maxDialledDigits + 1]atomic.Pointer[node] // by the plus, and the count

	mu     sync.Mutex       // held to add to the trees; readers take no lock
	leaves map[uint64]*node // by offset; shared, to stay in the cache
	nodes  int
}

type node struct {
	leaf   bool
	offset uint64 // modulo 2^64
	next   [100]atomic.Pointer[node]
}

const (
	// maxMemoDigits is as many as a fraction holds exactly.
	maxMemoDigits = 18
	// maxNodes bounds a memo at under 4 MB, which holds a list from every country.
	maxNodes = 4096
)

// reciprocals has 2^128 / 10^count, rounded down.
var reciprocals = func() (r [maxDialledDigits + 1][2]uint64) {
	for count := 1; count <= maxMemoDigits; count++ {
		high, rest := bits.Div64(1, 0, powersOf10[count])
		low, _ := bits.Div64(rest, 0, powersOf10[count])
		r[count] = [2]uint64{high, low}
	}
	return r
}()

// A path is a number's way through a memo.
type path struct {
	root   *atomic.Pointer[node]
	digits uint64
	// fraction is 0.DIGITS times 2^64, a little high. Multiplying it by 100
	// carries out the next two digits, much sooner than a division would find them.
	fraction uint64
}

func (m *memo) path(w written) path {
	r := &reciprocals[w.count]
	carry, _ := bits.Mul64(w.digits, r[1])
	return path{&m.roots[w.plus][w.count], w.digits, w.digits*r[0] + carry + 2}
}

// recall returns the E.164 digits, if a number like this one has been judged.
func (p path) recall() (number uint64, ok bool) {
	var pair uint64
	rest := p.fraction
	for n := p.root.Load(); n != nil; n = n.next[pair].Load() {
		if n.leaf {
			return p.digits + n.offset, true
		}
		pair, rest = bits.Mul64(rest, 100)
	}
	return 0, false
}

// learn notes that w was judged to be number on its first seen digits. It
// never waits: what it skips is judged again.
func (m *memo) learn(w written, seen int, number uint64) {
	if w.count > maxMemoDigits || !m.mu.TryLock() {
		return
	}
	defer m.mu.Unlock()
	if m.nodes >= maxNodes {
		return
	}
	var pair uint64
	p := m.path(w)
	slot := p.root
	for ; seen > 0; seen -= 2 {
		if slot.Load() == nil {
			slot.Store(new(node))
			m.nodes++
		}
		pair, p.fraction = bits.Mul64(p.fraction, 100)
		slot = &slot.Load().next[pair]
	}
	slot.Store(m.leaf(number - w.digits))
}

func (m *memo) leaf(offset uint64) *node {
	if m.leaves == nil {
		m.leaves = map[uint64]*node{}
	}
	if m.leaves[offset] == nil {
		m.leaves[offset] = &node{leaf: true, offset: offset}
		m.nodes++
	}
	return m.leaves[offset]
}
