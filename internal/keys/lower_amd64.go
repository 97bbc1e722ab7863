//go:build !purego

package keys

// These do the work of lowerWords and lowerHexWords with SSE2, which every
// amd64 processor has. They leave very short keys to those, and do not check
// the length of dst.

//go:noescape
func lower(dst, key []byte) (ascii bool)

//go:noescape
func lowerHex(dst, key []byte) (hex bool)
