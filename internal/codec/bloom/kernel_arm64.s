//go:build !purego

#include "go_asm.h"
#include "textflag.h"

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

// The kernels find and prefetch the line of each value AHEAD steps before they
// work on it. A ring on the stack keeps the line and the pattern meanwhile.
//
//	R0  values    R1  their number   R2  the step    R3  the ring   R4  the step's place in it
//	R5  factor    R6  shift          R7  offset      R9  a value, then its pattern
//	R10 a page, then a line          V0-V3 fields    V4  ones       V5  63s
//	V16-V19 the bits of a line       V20-V23 the line
#define AHEAD 64

// SETUP expects the group in R11.
#define SETUP \
	MOVD group_factor(R11), R5; \
	MOVD group_shift(R11), R6;  \
	MOVD group_offset(R11), R7; \
	MOVD $ring-1024(SP), R3;    \
	MOVD $fields<>(SB), R11;    \
	VLD1 (R11), [V0.D2, V1.D2, V2.D2, V3.D2]; \
	MOVD $1, R11;               \
	VDUP R11, V4.D2;            \
	MOVD $63, R11;              \
	VDUP R11, V5.D2

#define LINE \
	MUL R5, R9;     \
	LSR R6, R9, R11; \
	ADD R7, R10;    \
	ADD R11<<6, R10

#define BITS \
	LDP  (R4), (R10, R9);          \
	VDUP R9, V6.D2;                \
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
	VLD1 (R10), [V20.D2, V21.D2, V22.D2, V23.D2]

#define PIPELINE(work, locate) \
	MOVD ZR, R2;              \
step:                         \
	AND  $(AHEAD-1), R2, R4;  \
	ADD  R4<<4, R3, R4;       \
	SUBS $AHEAD, R2, R13;     \
	BLT  ahead;               \
	CMP  R1, R13;             \
	BGE  done;                \
	BITS;                     \
	work;                     \
ahead:                        \
	CMP  R1, R2;              \
	BGE  next;                \
	MOVD (R0)(R2<<3), R9;     \
	locate;                   \
queue:                        \
	STP  (R10, R9), (R4);     \
	PRFM (R10), PLDL1KEEP;    \
next:                         \
	ADD  $1, R2;              \
	B    step

// R14 has the answers, R13 the index of the one to set.
#define WORK_TEST \
	VCMTST V16.D2, V20.D2, V16.D2;    \
	VCMTST V17.D2, V21.D2, V17.D2;    \
	VCMTST V18.D2, V22.D2, V18.D2;    \
	VCMTST V19.D2, V23.D2, V19.D2;    \
	VAND   V16.B16, V17.B16, V16.B16; \
	VAND   V18.B16, V19.B16, V18.B16; \
	VAND   V16.B16, V18.B16, V16.B16; \
	VMOV   V16.D[0], R11;             \
	VMOV   V16.D[1], R12;             \
	AND    R12, R11;                  \
	ORR    $const_unready, R11;       \
	MOVWU  (R14)(R13<<2), R12;        \
	AND    R12, R11;                  \
	MOVW   R11, (R14)(R13<<2)

// R19 has the spans, R20 their number, and R22 a line of zeros for a value that
// is already decided. R21 is Present in the first pass, and else 0.
#define LOCATE_TEST \
	UMULH R20, R9, R11;          \
	MOVD  (R19)(R11<<3), R11;    \
	MUL   R20, R9, R12;          \
	MOVD  spanFields_Pages(R11), R10;  \
	UMULH R12, R10, R10;         \
	MOVD  spanFields_ready(R11), R12;  \
	LSR   $5, R10, R13;          \
	ADD   R13<<2, R12;           \
	LDARW (R12), R12;            \
	LSRW  R10, R12;              \
	TBZ   $0, R12, unready;      \
	MOVD  spanFields_Base(R11), R12;   \
	ADD   R10<<12, R12, R10;     \
	LINE;                        \
	MOVWU (R14)(R2<<2), R12;     \
	CMP   $0, R21;               \
	CSEL  NE, R21, R12, R12;     \
	MOVW  R12, (R14)(R2<<2);     \
	CMP   $const_present, R12;   \
	CSEL  NE, R22, R10, R10

// func testLinesNEON(spans []*span.Span, in *group, values []uint64, answers []uint32, first bool) uint32
TEXT ·testLinesNEON(SB), 0, $1024-92
	MOVD  spans_base+0(FP), R19
	MOVD  spans_len+8(FP), R20
	MOVD  in+24(FP), R11
	MOVD  values_base+32(FP), R0
	MOVD  values_len+40(FP), R1
	MOVD  answers_base+56(FP), R14
	MOVBU first+80(FP), R21
	MOVD  ·noLine(SB), R22
	MOVD  ZR, R15
	SETUP
	PIPELINE(WORK_TEST, LOCATE_TEST)

unready:
	MOVD $const_unready, R15
	MOVW R15, (R14)(R2<<2)
	MOVD R22, R10
	B    queue

done:
	MOVW R15, ret+88(FP)
	RET

#define WORK_SET \
	VORR V16.B16, V20.B16, V20.B16; \
	VORR V17.B16, V21.B16, V21.B16; \
	VORR V18.B16, V22.B16, V22.B16; \
	VORR V19.B16, V23.B16, V23.B16; \
	VST1 [V20.D2, V21.D2, V22.D2, V23.D2], (R10)

// R19 has the segment's address, R20 the number of segments and R21 of pages.
#define LOCATE_SET \
	MUL   R20, R9, R10;      \
	UMULH R21, R10, R10;     \
	ADD   R10<<12, R19, R10; \
	LINE

// func setLinesNEON(base unsafe.Pointer, shape *Shape, in *group, values []uint64)
TEXT ·setLinesNEON(SB), 0, $1024-48
	MOVD base+0(FP), R19
	MOVD shape+8(FP), R11
	MOVD Shape_Segments(R11), R20
	MOVD Shape_Pages(R11), R21
	MOVD in+16(FP), R11
	MOVD values_base+24(FP), R0
	MOVD values_len+32(FP), R1
	SETUP
	PIPELINE(WORK_SET, LOCATE_SET)

done:
	RET
