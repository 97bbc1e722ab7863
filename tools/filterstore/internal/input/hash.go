package input

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/crypto/md4" //nolint:staticcheck // NTLM is defined by it
)

// A Hash is a function by which lists of passwords are published.
type Hash struct {
	Name string
	new  func() hash.Hash
	wide bool // it hashes UTF-16
}

var hashes = map[string]*Hash{
	"md5": {"md5", md5.New, false}, "sha1": {"sha1", sha1.New, false}, "sha256": {"sha256", sha256.New, false}, "ntlm": {"ntlm", md4.New, true},
}

// LookUpHash returns the hash of a name, in any letter case and with or without a hyphen.
func LookUpHash(name string) (*Hash, error) {
	if h := hashes[strings.ReplaceAll(strings.ToLower(name), "-", "")]; h != nil {
		return h, nil
	}
	return nil, fmt.Errorf("unknown hash %q; choose md5, sha1, sha256 or ntlm", name)
}

// KeyType returns the key type of the hash's digests.
func (h *Hash) KeyType() string { return fmt.Sprint("hex:", 2*h.new().Size()) }

// Apply replaces each key of b with its digest in hex. It may run beside itself on other batches.
// With onlyUTF8 it refuses a key in any other encoding, whose digest a list is unlikely to hold.
func (h *Hash) Apply(b *Batch, onlyUTF8 bool) {
	b.fillRows()
	b.Unhashed = append(b.Unhashed, b.Keys...)
	if onlyUTF8 || h.wide {
		b.Tally.NotUTF8 = 0
	}
	state := h.new()
	var wide, sum []byte
	var refusals []Refusal
	for i, key := range b.Keys {
		if (onlyUTF8 || h.wide) && !utf8.Valid(key) {
			refusals = append(refusals, Refusal{i, "it is not UTF-8; name the file's encoding with --encoding"})
			continue
		}
		if h.wide {
			wide = appendUTF16(wide[:0], key)
			key = wide
		}
		state.Reset()
		state.Write(key)
		sum = state.Sum(sum[:0])
		start := len(b.made)
		b.made = hex.AppendEncode(b.made, sum)
		b.Keys[i] = b.made[start:]
	}
	b.Refuse(refusals)
}

func appendUTF16(dst, text []byte) []byte {
	var units [2]uint16
	for _, r := range string(text) {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			dst = binary.LittleEndian.AppendUint16(dst, unit)
		}
	}
	return dst
}
