//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Each kernel walks the values with two cursors: one prefetches, and the other
// works on the lines that were asked for AHEAD lines earlier.
#define AHEAD 32

// USHL shifts right for a negative count.
DATA fields<>+0(SB)/8, $-10
DATA fields<>+8(SB)/8, $-16
DATA fields<>+16(SB)/8, $-22
DATA fields<>+24(SB)/8, $-28
DATA fields<>+32(SB)/8, $-34
DATA fields<>+40(SB)/8, $-40
DATA fields<>+48(SB)/8, $-46
DATA fields<>+56(SB)/8, $-52
GLOBL fields<>(SB), RODATA|NOPTR, $64

// USHL Vd.2D, Vn.2D, Vm.2D, which the assembler lacks.
#define USHL(m, n, d) WORD $(0x6EE04400 | (m)<<16 | (n)<<5 | (d))

// Registers, in both kernels:
//	R0  values         R1   their number    R2   the working cursor, from -lead
//	R3  segments       R4   spans or span   R5   58 + log2(lines)
//	R6  bytes a group  R7   lead            R8   the next factor
//	R9  a value        R10  a group of its page   R19, R20  the factors' bounds
//	V0-V3 fields       V4   ones            V5   63s
//	V16-V19 the bits of a line              V20-V23 the line

// SETUP expects the number of lines in R11.
#define SETUP \
	MOVD $·factors(SB), R19;   \
	ADD  R11<<3, R19, R20;     \
	RBIT R11, R11;             \
	CLZ  R11, R11;             \
	ADD  $58, R11, R5;         \
	MOVD $const_PageSize, R6;  \
	LSR  R11, R6;              \
	MOVD $AHEAD, R7;           \
	LSR  R11, R7;              \
	CMP  R1, R7;               \
	CSEL GT, R1, R7, R7;       \
	NEG  R7, R2;               \
	MOVD $fields<>(SB), R11;   \
	VLD1 (R11), [V0.D2, V1.D2, V2.D2, V3.D2]; \
	MOVD $1, R11;              \
	VDUP R11, V4.D2;           \
	MOVD $63, R11;             \
	VDUP R11, V5.D2

// Both leave the page number in R10 and the span in R11.
#define FIND_SPAN \
	UMULH R3, R9, R11;      \
	MOVD  (R4)(R11<<3), R11; \
	PAGE

#define OWN_SPAN \
	MOVD R4, R11; \
	PAGE

#define PAGE \
	MUL   R3, R9, R12;          \
	MOVD  Span_Pages(R11), R13; \
	UMULH R13, R12, R10

#define FIRST_GROUP \
	MOVD Span_Base(R11), R12; \
	ADD  R10<<12, R12, R10;   \
	MOVD R19, R8

// LINE leaves the pattern in R12 and the line's address in R13.
#define LINE \
	MOVD.P 8(R8), R12;      \
	MUL    R9, R12;         \
	LSR    R5, R12, R13;    \
	ADD    R13<<6, R10, R13

#define NEXT_GROUP \
	ADD R6, R10; \
	CMP R20, R8

#define PREFETCH(span) \
	ADD  R7, R2, R11;      \
	CMP  R1, R11;          \
	BGE  work;             \
	MOVD (R0)(R11<<3), R9; \
	span;                  \
	FIRST_GROUP;           \
fetch:                     \
	LINE;                  \
	PRFM (R13), PLDL1KEEP; \
	NEXT_GROUP;            \
	BNE  fetch;            \
	TBNZ $63, R2, step

#define BITS \
	VDUP R12, V6.D2;               \
	USHL(0, 6, 16);                \
	USHL(1, 6, 17);                \
	USHL(2, 6, 18);                \
	USHL(3, 6, 19);                \
	VAND V5.B16, V16.B16, V16.B16; \
	VAND V5.B16, V17.B16, V17.B16; \
	VAND V5.B16, V18.B16, V18.B16; \
	VAND V5.B16, V19.B16, V19.B16; \
	USHL(16, 4, 16);               \
	USHL(17, 4, 17);               \
	USHL(18, 4, 18);               \
	USHL(19, 4, 19);               \
	VLD1 (R13), [V20.D2, V21.D2, V22.D2, V23.D2]

// func hasBatchNEON(p *Probe, values []uint64, answers []uint32) uint32
TEXT ·hasBatchNEON(SB), NOSPLIT, $0-60
	MOVD p+0(FP), R11
	MOVD values_base+8(FP), R0
	MOVD values_len+16(FP), R1
	MOVD answers_base+32(FP), R14
	MOVD Probe_Spans(R11), R4
	MOVD (Probe_Spans+8)(R11), R3
	MOVD (Probe_Shape+Shape_Lines)(R11), R11
	SETUP
	MOVD ZR, R15
	B    more

next:
	PREFETCH(FIND_SPAN)

work:
	MOVD  (R0)(R2<<3), R9
	FIND_SPAN
	MOVD  Span_Ready(R11), R12
	LSR   $5, R10, R13
	ADD   R13<<2, R12
	LDARW (R12), R12
	LSRW  R10, R12
	TBZ   $0, R12, unready
	FIRST_GROUP
	VCMEQ V7.D2, V7.D2, V7.D2

probe:
	LINE
	BITS
	VCMTST V16.D2, V20.D2, V16.D2
	VCMTST V17.D2, V21.D2, V17.D2
	VCMTST V18.D2, V22.D2, V18.D2
	VCMTST V19.D2, V23.D2, V19.D2
	VAND   V16.B16, V17.B16, V16.B16
	VAND   V18.B16, V19.B16, V18.B16
	VAND   V16.B16, V18.B16, V16.B16
	VAND   V16.B16, V7.B16, V7.B16
	NEXT_GROUP
	BNE    probe
	VMOV   V7.D[0], R12
	VMOV   V7.D[1], R13
	AND    R13, R12
	AND    $1, R12
	MOVW   R12, (R14)(R2<<2)

step:
	ADD $1, R2

more:
	CMP  R1, R2
	BLT  next
	MOVW R15, ret+56(FP)
	RET

unready:
	MOVD $const_Unready, R15
	MOVW R15, (R14)(R2<<2)
	B    step

// func addNEON(shape *Shape, span *Span, values []uint64)
TEXT ·addNEON(SB), NOSPLIT, $0-40
	MOVD shape+0(FP), R11
	MOVD span+8(FP), R4
	MOVD values_base+16(FP), R0
	MOVD values_len+24(FP), R1
	MOVD Shape_Segments(R11), R3
	MOVD Shape_Lines(R11), R11
	SETUP
	B    more

next:
	PREFETCH(OWN_SPAN)

work:
	MOVD (R0)(R2<<3), R9
	OWN_SPAN
	FIRST_GROUP

line:
	LINE
	BITS
	VORR V16.B16, V20.B16, V20.B16
	VORR V17.B16, V21.B16, V21.B16
	VORR V18.B16, V22.B16, V22.B16
	VORR V19.B16, V23.B16, V23.B16
	VST1 [V20.D2, V21.D2, V22.D2, V23.D2], (R13)
	NEXT_GROUP
	BNE  line

step:
	ADD $1, R2

more:
	CMP R1, R2
	BLT next
	RET
