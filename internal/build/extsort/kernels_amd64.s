//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define ARGUMENTS \
	MOVQ t+0(FP), R8            \
	MOVQ values_base+8(FP), SI  \
	MOVQ values_len+16(FP), CX  \
	MOVQ base+32(FP), R9        \
	MOVQ mask+40(FP), R10       \
	NEGQ R9                     \
	TZCNTQ R10, R11             \
	SHRXQ R11, R10, R10

// DIGIT loads a value into AX and its digit into BX.
#define DIGIT(at) \
	MOVQ  at(SI), AX     \
	LEAQ  (AX)(R9*1), BX \
	SHRXQ R11, BX, BX    \
	ANDL  R10, BX

#define COUNT(at) \
	DIGIT(at) \
	INCL (R8)(BX*4)

#define SCATTER(at) \
	DIGIT(at)           \
	MOVL (R8)(BX*4), DX \
	MOVQ AX, (DI)(DX*8) \
	INCL DX             \
	MOVL DX, (R8)(BX*4)

// func countBMI(t *tally, values []uint64, base, mask uint64)
TEXT ·countBMI(SB), NOSPLIT, $0-48
	ARGUMENTS

four:
	COUNT(0)
	COUNT(8)
	COUNT(16)
	COUNT(24)
	ADDQ $32, SI
	SUBQ $4, CX
	JNE  four
	RET

// func scatterBMI(t *tally, values []uint64, base, mask uint64, dst []uint64)
TEXT ·scatterBMI(SB), NOSPLIT, $0-72
	ARGUMENTS
	MOVQ dst_base+48(FP), DI
	CMPQ dst_len+56(FP), $(2*const_leafLen)
	JHI  far

four:
	SCATTER(0)
	SCATTER(8)
	SCATTER(16)
	SCATTER(24)
	ADDQ $32, SI
	SUBQ $4, CX
	JNE  four
	RET

// The processor cannot follow so many streams, so each fetches its own next line.
#define FAR(at) \
	SCATTER(at) \
	PREFETCHT0 64(DI)(DX*8)

far:
	FAR(0)
	FAR(8)
	FAR(16)
	FAR(24)
	ADDQ $32, SI
	SUBQ $4, CX
	JNE  far
	RET

// func extremesAVX512(values []uint64, lanes *[16]uint64)
TEXT ·extremesAVX512(SB), NOSPLIT, $0-32
	MOVQ      values_base+0(FP), SI
	MOVQ      values_len+8(FP), CX
	MOVQ      lanes+24(FP), DI
	VMOVDQU64 (SI), Z0
	VMOVDQA64 Z0, Z1

eight:
	VPMINUQ   (SI), Z0, Z0
	VPMAXUQ   (SI), Z1, Z1
	ADDQ      $64, SI
	SUBQ      $8, CX
	JNE       eight
	VMOVDQU64 Z0, (DI)
	VMOVDQU64 Z1, 64(DI)
	VZEROUPPER
	RET
