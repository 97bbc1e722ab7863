//go:build !amd64 || purego

package keys

func lower(dst, key []byte) (ascii bool) { return lowerWords(dst, key) }

func lowerHex(dst, key []byte) (hex bool) { return lowerHexWords(dst, key) }
