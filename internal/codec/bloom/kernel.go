package bloom

// kernel names an implementation of the probes. All give the same bytes and answers.
type kernel uint8

const (
	plain kernel = iota
	avx2
	avx512
	neon
)

// active is the last of the kernels that this processor runs.
var active = kernels[len(kernels)-1]

// Kernel names the implementation in use.
func Kernel() string { return [...]string{"plain Go", "AVX2", "AVX-512", "NEON"}[active] }
