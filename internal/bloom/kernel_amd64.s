//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Each kernel walks the values with two cursors: one prefetches, and the other
// works on the lines that were asked for AHEAD lines earlier.
#define AHEAD 48

DATA fields<>+0(SB)/8, $10
DATA fields<>+8(SB)/8, $16
DATA fields<>+16(SB)/8, $22
DATA fields<>+24(SB)/8, $28
DATA fields<>+32(SB)/8, $34
DATA fields<>+40(SB)/8, $40
DATA fields<>+48(SB)/8, $46
DATA fields<>+56(SB)/8, $52
GLOBL fields<>(SB), RODATA|NOPTR, $64

// Registers, in all kernels:
//	SI  values         R8   their number    R9   the working cursor, from -lead
//	R10 segments       R11  spans or span   R12  58 + log2(lines)
//	R13 bytes a group  R14  lead            R15  the next factor
//	CX  a value        BX   a group of its page

// SETUP expects the number of lines in AX.
#define SETUP \
	TZCNTQ AX, AX;           \
	LEAQ   58(AX), R12;      \
	MOVQ   $const_PageSize, R13; \
	SHRXQ  AX, R13, R13;     \
	MOVQ   $AHEAD, R14;      \
	SHRXQ  AX, R14, R14;     \
	CMPQ   R14, R8;          \
	CMOVQGT R8, R14;         \
	MOVQ   R14, R9;          \
	NEGQ   R9

// Both leave the page number in BX and the span in AX.
#define FIND_SPAN \
	MOVQ  CX, DX;            \
	MULXQ R10, DX, AX;       \
	MOVQ  (R11)(AX*8), AX;   \
	MULXQ Span_Pages(AX), DX, BX

#define OWN_SPAN \
	MOVQ  CX, DX;            \
	IMULQ R10, DX;           \
	MOVQ  R11, AX;           \
	MULXQ Span_Pages(AX), DX, BX

#define FIRST_GROUP \
	SHLQ $12, BX;            \
	ADDQ Span_Base(AX), BX;  \
	LEAQ ·factors(SB), R15

// LINE leaves the pattern in DX and the line at (BX)(AX*1).
#define LINE \
	MOVQ  (R15), DX;         \
	IMULQ CX, DX;            \
	SHRXQ R12, DX, AX;       \
	SHLQ  $6, AX

// NEXT_GROUP clears the zero flag until the page ends.
#define NEXT_GROUP \
	ADDQ  R13, BX;           \
	ADDQ  $8, R15;           \
	CMPQ  R15, end-8(SP)

#define PREFETCH(span) \
	LEAQ (R9)(R14*1), AX;    \
	CMPQ AX, R8;             \
	JGE  work;               \
	MOVQ (SI)(AX*8), CX;     \
	span;                    \
	FIRST_GROUP;             \
fetch:                       \
	LINE;                    \
	PREFETCHT0 (BX)(AX*1);   \
	NEXT_GROUP;              \
	JNE  fetch;              \
	TESTQ R9, R9;            \
	JS   step

// END_OF_FACTORS expects the number of lines in AX.
#define END_OF_FACTORS \
	LEAQ ·factors(SB), DX;   \
	LEAQ (DX)(AX*8), DX;     \
	MOVQ DX, end-8(SP)

#define HAS_BATCH(begin, test, verdict) \
	MOVQ  Probe_Spans(AX), R11;              \
	MOVQ  (Probe_Spans+8)(AX), R10;          \
	MOVQ  (Probe_Shape+Shape_Lines)(AX), AX; \
	END_OF_FACTORS;                          \
	SETUP;                                   \
	MOVL  $0, all-16(SP);                    \
	JMP   more;                              \
next:                                        \
	PREFETCH(FIND_SPAN);                     \
work:                                        \
	MOVQ  (SI)(R9*8), CX;                    \
	FIND_SPAN;                               \
	MOVQ  Span_Ready(AX), DX;                \
	MOVQ  BX, R15;                           \
	SHRQ  $5, R15;                           \
	MOVL  (DX)(R15*4), DX;                   \
	BTL   BX, DX;                            \
	JCC   unready;                           \
	FIRST_GROUP;                             \
	begin;                                   \
probe:                                       \
	LINE;                                    \
	test;                                    \
	NEXT_GROUP;                              \
	JNE   probe;                             \
	XORL  AX, AX;                            \
	verdict;                                 \
	MOVL  AX, (DI)(R9*4);                    \
step:                                        \
	INCQ  R9;                                \
more:                                        \
	CMPQ  R9, R8;                            \
	JLT   next;                              \
	JMP   done;                              \
unready:                                     \
	MOVL  $const_Unready, (DI)(R9*4);        \
	MOVL  $const_Unready, all-16(SP);        \
	JMP   step;                              \
done:                                        \
	MOVL  all-16(SP), AX;                    \
	VZEROUPPER

#define ADD(set) \
	MOVQ  Shape_Segments(AX), R10; \
	MOVQ  Shape_Lines(AX), AX;     \
	END_OF_FACTORS;                \
	SETUP;                         \
	JMP   more;                    \
next:                              \
	PREFETCH(OWN_SPAN);            \
work:                              \
	MOVQ  (SI)(R9*8), CX;          \
	OWN_SPAN;                      \
	FIRST_GROUP;                   \
line:                              \
	LINE;                          \
	set;                           \
	NEXT_GROUP;                    \
	JNE   line;                    \
step:                              \
	INCQ  R9;                      \
more:                              \
	CMPQ  R9, R8;                  \
	JLT   next;                    \
	VZEROUPPER

// AVX-512: Z0 holds the fields, Z1 ones, Z2 the bits of a line, Z3 those missing.
#define CONSTANTS_512 \
	VMOVDQU64    fields<>(SB), Z0; \
	MOVQ         $1, DX;           \
	VPBROADCASTQ DX, Z1

#define BITS_512 \
	VPBROADCASTQ DX, Z2;     \
	VPSRLVQ      Z0, Z2, Z2; \
	VPROLVQ      Z2, Z1, Z2

#define BEGIN_512 VPXORQ Z3, Z3, Z3

// 0xF4 is Z3 | Z2 &^ line.
#define TEST_512 \
	BITS_512; \
	VPTERNLOGQ $0xF4, (BX)(AX*1), Z2, Z3

#define VERDICT_512 \
	VPTESTMQ Z3, Z3, K1; \
	KORTESTW K1, K1;     \
	SETEQ    AX

#define SET_512 \
	BITS_512;                     \
	VPORQ     (BX)(AX*1), Z2, Z2; \
	VMOVDQU64 Z2, (BX)(AX*1)

// AVX2: Y0 and Y4 hold the fields, Y1 ones, Y5 63s, Y2 and Y6 the bits of a
// line, Y3 those missing.
#define CONSTANTS_256 \
	VMOVDQU  fields<>(SB), Y0;    \
	VMOVDQU  fields<>+32(SB), Y4; \
	VPCMPEQQ Y5, Y5, Y5;          \
	VPSRLQ   $63, Y5, Y1;         \
	VPSRLQ   $58, Y5, Y5

#define BITS_256 \
	VMOVQ        DX, X6;     \
	VPBROADCASTQ X6, Y6;     \
	VPSRLVQ      Y0, Y6, Y2; \
	VPSRLVQ      Y4, Y6, Y6; \
	VPAND        Y5, Y2, Y2; \
	VPAND        Y5, Y6, Y6; \
	VPSLLVQ      Y2, Y1, Y2; \
	VPSLLVQ      Y6, Y1, Y6

#define BEGIN_256 VPXOR Y3, Y3, Y3

#define TEST_256 \
	BITS_256;                 \
	VMOVDQU (BX)(AX*1), Y7;   \
	VMOVDQU 32(BX)(AX*1), Y8; \
	VPANDN  Y2, Y7, Y2;       \
	VPANDN  Y6, Y8, Y6;       \
	VPOR    Y2, Y6, Y2;       \
	VPOR    Y2, Y3, Y3

#define VERDICT_256 \
	VPTEST Y3, Y3; \
	SETEQ  AX

#define SET_256 \
	BITS_256;                     \
	VPOR    (BX)(AX*1), Y2, Y2;   \
	VPOR    32(BX)(AX*1), Y6, Y6; \
	VMOVDQU Y2, (BX)(AX*1);       \
	VMOVDQU Y6, 32(BX)(AX*1)

// func hasBatchAVX512(p *Probe, values []uint64, answers []uint32) uint32
TEXT ·hasBatchAVX512(SB), NOSPLIT, $16-60
	MOVQ p+0(FP), AX
	MOVQ values_base+8(FP), SI
	MOVQ values_len+16(FP), R8
	MOVQ answers_base+32(FP), DI
	CONSTANTS_512
	HAS_BATCH(BEGIN_512, TEST_512, VERDICT_512)
	MOVL AX, ret+56(FP)
	RET

// func hasBatchAVX2(p *Probe, values []uint64, answers []uint32) uint32
TEXT ·hasBatchAVX2(SB), NOSPLIT, $16-60
	MOVQ p+0(FP), AX
	MOVQ values_base+8(FP), SI
	MOVQ values_len+16(FP), R8
	MOVQ answers_base+32(FP), DI
	CONSTANTS_256
	HAS_BATCH(BEGIN_256, TEST_256, VERDICT_256)
	MOVL AX, ret+56(FP)
	RET

// func addAVX512(shape *Shape, span *Span, values []uint64)
TEXT ·addAVX512(SB), NOSPLIT, $8-40
	MOVQ shape+0(FP), AX
	MOVQ span+8(FP), R11
	MOVQ values_base+16(FP), SI
	MOVQ values_len+24(FP), R8
	CONSTANTS_512
	ADD(SET_512)
	RET

// func addAVX2(shape *Shape, span *Span, values []uint64)
TEXT ·addAVX2(SB), NOSPLIT, $8-40
	MOVQ shape+0(FP), AX
	MOVQ span+8(FP), R11
	MOVQ values_base+16(FP), SI
	MOVQ values_len+24(FP), R8
	CONSTANTS_256
	ADD(SET_256)
	RET
