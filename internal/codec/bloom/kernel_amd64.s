//go:build !purego

#include "go_asm.h"
#include "textflag.h"

DATA fields<>+0(SB)/8, $10
DATA fields<>+8(SB)/8, $16
DATA fields<>+16(SB)/8, $22
DATA fields<>+24(SB)/8, $28
DATA fields<>+32(SB)/8, $34
DATA fields<>+40(SB)/8, $40
DATA fields<>+48(SB)/8, $46
DATA fields<>+56(SB)/8, $52
DATA fields<>+64(SB)/8, $1
DATA fields<>+72(SB)/8, $1
DATA fields<>+80(SB)/8, $1
DATA fields<>+88(SB)/8, $1
DATA fields<>+96(SB)/8, $63
DATA fields<>+104(SB)/8, $63
DATA fields<>+112(SB)/8, $63
DATA fields<>+120(SB)/8, $63
GLOBL fields<>(SB), RODATA|NOPTR, $128

// The vector work, on a pattern and the line at (BX). TEST leaves the zero flag
// set if the line has all the bits. AVX-512 keeps to the upper sixteen
// registers, which need no VZEROUPPER.

#define CONSTANTS_512 \
	VMOVDQU64    fields<>(SB), Z16; \
	VPBROADCASTQ fields<>+64(SB), Z17

#define BITS_512(pattern) \
	VPBROADCASTQ pattern, Z18;  \
	VPSRLVQ      Z16, Z18, Z18; \
	VPROLVQ      Z18, Z17, Z18

#define TEST_512(pattern) \
	BITS_512(pattern);       \
	VPTESTNMQ (BX), Z18, K1; \
	KORTESTW  K1, K1

#define SET_512(pattern) \
	BITS_512(pattern);        \
	VPORQ     (BX), Z18, Z18; \
	VMOVDQU64 Z18, (BX)

#define CONSTANTS_256 \
	VMOVDQU      fields<>(SB), Y0;    \
	VMOVDQU      fields<>+32(SB), Y4; \
	VPBROADCASTQ fields<>+64(SB), Y1; \
	VPBROADCASTQ fields<>+96(SB), Y5

#define BITS_256(pattern) \
	VPBROADCASTQ pattern, Y6; \
	VPSRLVQ      Y0, Y6, Y2;  \
	VPSRLVQ      Y4, Y6, Y6;  \
	VPAND        Y5, Y2, Y2;  \
	VPAND        Y5, Y6, Y6;  \
	VPSLLVQ      Y2, Y1, Y2;  \
	VPSLLVQ      Y6, Y1, Y6

#define TEST_256(pattern) \
	BITS_256(pattern);  \
	VMOVDQU (BX), Y7;   \
	VMOVDQU 32(BX), Y8; \
	VPANDN  Y2, Y7, Y2; \
	VPANDN  Y6, Y8, Y6; \
	VPOR    Y2, Y6, Y2; \
	VPTEST  Y2, Y2

#define SET_256(pattern) \
	BITS_256(pattern);      \
	VPOR    (BX), Y2, Y2;   \
	VPOR    32(BX), Y6, Y6; \
	VMOVDQU Y2, (BX);       \
	VMOVDQU Y6, 32(BX)

// FIND takes a value in DX, the spans in R11 and their number. It leaves
// the span in AX and the page's address in BX, or jumps if the page is not ready.
#define FIND(count, unready) \
	MULXQ count, DX, AX;           \
	MOVQ  (R11)(AX*8), AX;       \
	MULXQ spanFields_Pages(AX), DX, BX; \
	MOVQ  spanFields_ready(AX), DX;    \
	MOVL  BX, R15;               \
	SHRL  $5, R15;               \
	MOVL  (DX)(R15*4), DX;       \
	BTL   BX, DX;                \
	JCC   unready;               \
	SHLQ  $12, BX;               \
	ADDQ  spanFields_Base(AX), BX

// LINE turns the value in CX into its pattern, and the page in BX into its line, for the group at R12.
#define LINE \
	IMULQ group_factor(R12), CX; \
	MOVQ  group_shift(R12), DX;  \
	SHRXQ DX, CX, DX;            \
	SHLQ  $6, DX;                \
	ADDQ  group_offset(R12), BX; \
	ADDQ  DX, BX

// HAS takes the layers in SI, their number in DI and the value in R8.
#define HAS(test, layer, line, tested, done) \
	XORL  R14, R14;                  \
	TESTQ DI, DI;                    \
	JZ    done;                      \
layer:                               \
	MOVQ  Probe_spans(SI), R11;      \
	MOVQ  R8, DX;                    \
	FIND((Probe_spans+8)(SI), unready); \
	MOVQ  Probe_groups(SI), R12;     \
	MOVQ  BX, R13;                   \
	XORL  R9, R9;                    \
	MOVQ  R8, CX;                    \
	LINE;                            \
	test;                            \
	SETEQ R9;                        \
	CMPQ  (Probe_groups+8)(SI), $1;  \
	JEQ   tested;                    \
	MOVQ  (Probe_groups+8)(SI), R10; \
line:                                \
	ADDQ  $group__size, R12;         \
	MOVQ  R8, CX;                    \
	MOVQ  R13, BX;                   \
	LINE;                            \
	test;                            \
	SETEQ DX;                        \
	ANDL  DX, R9;                    \
	DECQ  R10;                       \
	CMPQ  R10, $1;                   \
	JNE   line;                      \
tested:                              \
	ORL   R9, R14;                   \
	MOVQ  spanFields_end(AX), AX;    \
	CMPB  (AX), $0;                  \
	JEQ   unready;                   \
	ADDQ  $Probe__size, SI;          \
	DECQ  DI;                        \
	JNZ   layer;                     \
done:                                \
	MOVL  R14, ret+32(FP)

#define ONE_512 TEST_512(CX)
#define ONE_256 VMOVQ CX, X6; TEST_256(X6)

// The batch kernels find and prefetch the line of each value AHEAD steps before
// they work on it. A ring on the stack keeps the line and the pattern meanwhile.
// SI has the values, R8 their number, R9 the step and R13 its place in the ring.
#define AHEAD 128
#define RING_LINE    0(SP)(R13*8)
#define RING_PATTERN 1024(SP)(R13*8)

#define QUEUE \
	MOVQ       BX, RING_LINE;    \
	MOVQ       CX, RING_PATTERN; \
	PREFETCHT0 (BX)

#define PIPELINE(work, locate) \
	XORL R9, R9;           \
	JMP  more;             \
step:                      \
	MOVQ R9, R13;          \
	ANDQ $(AHEAD-1), R13;  \
	CMPQ R9, $AHEAD;       \
	JLT  ahead;            \
	MOVQ RING_LINE, BX;    \
	work;                  \
ahead:                     \
	MOVQ (SI)(R9*8), CX;   \
	MOVQ CX, DX;           \
	locate;                \
queue:                     \
	QUEUE;                 \
	INCQ R9;               \
more:                      \
	CMPQ R9, R8;           \
	JLT  step;             \
	ADDQ $AHEAD, R8;       \
	MOVQ $AHEAD, AX;       \
	CMPQ R9, AX;           \
	CMOVQLT AX, R9;        \
	JMP  left;             \
drain:                     \
	MOVQ R9, R13;          \
	ANDQ $(AHEAD-1), R13;  \
	MOVQ RING_LINE, BX;    \
	work;                  \
	INCQ R9;               \
left:                      \
	CMPQ R9, R8;           \
	JLT  drain

// A value that is already decided gets a line of zeros. DI has the answers, and
// R14 is Present in the first pass, which has none to read, and else 0.
#define LOCATE_TEST \
	FIND(R10, unready);        \
	LINE;                      \
	MOVL    (DI)(R9*4), AX;    \
	TESTL   R14, R14;          \
	CMOVLNE R14, AX;           \
	MOVL    AX, (DI)(R9*4);    \
	CMPL    AX, $const_present; \
	CMOVQNE 2048(SP), BX

#define VERDICT \
	SETEQ AX;                  \
	ORL   $const_unready, AX;  \
	ANDB  AX, (-4*AHEAD)(DI)(R9*4)

#define WORK_TEST_512 TEST_512(RING_PATTERN); VERDICT
#define WORK_TEST_256 TEST_256(RING_PATTERN); VERDICT

#define TEST_LINES(work) \
	MOVQ ·noLine(SB), AX;             \
	MOVQ AX, 2048(SP);                \
	MOVL $0, 2056(SP);                \
	PIPELINE(work, LOCATE_TEST);      \
	JMP  done;                        \
unready:                              \
	MOVL $const_unready, (DI)(R9*4);  \
	MOVL $const_unready, 2056(SP);    \
	MOVQ 2048(SP), BX;                \
	JMP  queue;                       \
done:                                 \
	MOVL 2056(SP), AX

// R11 has the segment's address, and R10 its shape.
#define LOCATE_SET \
	IMULQ Shape_Segments(R10), DX;   \
	MULXQ Shape_Pages(R10), DX, BX;  \
	SHLQ  $12, BX;                   \
	ADDQ  R11, BX;                   \
	LINE

#define WORK_SET_512 SET_512(RING_PATTERN)
#define WORK_SET_256 SET_256(RING_PATTERN)

// func Has(layers []Probe, v uint64) uint32
TEXT ·Has(SB), NOSPLIT, $0-36
	MOVQ layers_base+0(FP), SI
	MOVQ layers_len+8(FP), DI
	MOVQ v+24(FP), R8
	CMPB ·active(SB), $const_avx512
	JNE  narrow
	CONSTANTS_512
	HAS(ONE_512, layer512, line512, tested512, done512)
	RET

narrow:
	CMPB ·active(SB), $const_avx2
	JNE  plain
	CONSTANTS_256
	HAS(ONE_256, layer256, line256, tested256, done256)
	VZEROUPPER
	RET

unready:
	VZEROUPPER
	MOVL $const_unready, ret+32(FP)
	RET

plain:
	JMP ·hasPlain(SB)

// func HasInOneLine(p *Probe, v uint64) uint32
TEXT ·HasInOneLine(SB), NOSPLIT, $0-20
	CMPB         ·active(SB), $const_plain
	JEQ          plain
	MOVQ         p+0(FP), SI
	MOVQ         v+8(FP), CX
	MOVQ         CX, DX
	MOVQ         Probe_spans(SI), R11
	FIND((Probe_spans+8)(SI), unready)
	IMULQ        ·factors(SB), CX
	VMOVQ        CX, X6
	SHRQ         $58, CX
	SHLL         $6, CX
	VPBROADCASTQ X6, Y6
	VPSRLVQ      fields<>(SB), Y6, Y2
	VPSRLVQ      fields<>+32(SB), Y6, Y6
	VPAND        fields<>+96(SB), Y2, Y2
	VPAND        fields<>+96(SB), Y6, Y6
	VMOVDQU      (BX)(CX*1), Y7
	VMOVDQU      32(BX)(CX*1), Y8
	VPSRLVQ      Y2, Y7, Y7
	VPSRLVQ      Y6, Y8, Y8
	VPAND        Y7, Y8, Y7
	XORL         DX, DX
	VPTEST       fields<>+64(SB), Y7 // sets the carry flag if every word has its bit
	VZEROUPPER
	SETCS        DX
	MOVQ         spanFields_end(AX), AX
	CMPB         (AX), $0
	JEQ          unready
	MOVL         DX, ret+16(FP)
	RET

unready:
	MOVL $const_unready, ret+16(FP)
	RET

plain:
	JMP ·hasOnePlain(SB)

// func HasFlat(f *Flat, v uint64) uint32
TEXT ·HasFlat(SB), NOSPLIT, $0-20
	CMPB  ·active(SB), $const_plain
	JEQ   plain
	MOVQ  f+0(FP), SI
	MOVQ  v+8(FP), DX
	MOVQ  DX, R8
	MULXQ Flat_pages(SI), DX, R13
	SHLQ  $12, R13
	ADDQ  Flat_base(SI), R13
	MOVQ  Flat_groups(SI), R12
	MOVQ  (Flat_groups+8)(SI), R10
	MOVL  $const_present, R9
	CONSTANTS_256

line:
	MOVQ  R8, CX
	MOVQ  R13, BX
	LINE
	ONE_256
	SETEQ DX
	ANDL  DX, R9
	ADDQ  $group__size, R12
	DECQ  R10
	JNE   line
	MOVL  R9, ret+16(FP)
	VZEROUPPER
	RET

plain:
	JMP ·hasFlatPlain(SB)

// func testLinesAVX512(spans []*span.Span, in *group, values []uint64, answers []uint32, first bool) uint32
TEXT ·testLinesAVX512(SB), 0, $2064-92
	MOVQ    spans_base+0(FP), R11
	MOVQ    spans_len+8(FP), R10
	MOVQ    in+24(FP), R12
	MOVQ    values_base+32(FP), SI
	MOVQ    values_len+40(FP), R8
	MOVQ    answers_base+56(FP), DI
	MOVBLZX first+80(FP), R14
	CONSTANTS_512
	TEST_LINES(WORK_TEST_512)
	MOVL    AX, ret+88(FP)
	RET

// func testLinesAVX2(spans []*span.Span, in *group, values []uint64, answers []uint32, first bool) uint32
TEXT ·testLinesAVX2(SB), 0, $2064-92
	MOVQ    spans_base+0(FP), R11
	MOVQ    spans_len+8(FP), R10
	MOVQ    in+24(FP), R12
	MOVQ    values_base+32(FP), SI
	MOVQ    values_len+40(FP), R8
	MOVQ    answers_base+56(FP), DI
	MOVBLZX first+80(FP), R14
	CONSTANTS_256
	TEST_LINES(WORK_TEST_256)
	MOVL    AX, ret+88(FP)
	VZEROUPPER
	RET

// func setLinesAVX512(base unsafe.Pointer, shape *Shape, in *group, values []uint64)
TEXT ·setLinesAVX512(SB), 0, $2048-48
	MOVQ base+0(FP), R11
	MOVQ shape+8(FP), R10
	MOVQ in+16(FP), R12
	MOVQ values_base+24(FP), SI
	MOVQ values_len+32(FP), R8
	CONSTANTS_512
	PIPELINE(WORK_SET_512, LOCATE_SET)
	RET

// func setLinesAVX2(base unsafe.Pointer, shape *Shape, in *group, values []uint64)
TEXT ·setLinesAVX2(SB), 0, $2048-48
	MOVQ base+0(FP), R11
	MOVQ shape+8(FP), R10
	MOVQ in+16(FP), R12
	MOVQ values_base+24(FP), SI
	MOVQ values_len+32(FP), R8
	CONSTANTS_256
	PIPELINE(WORK_SET_256, LOCATE_SET)
	VZEROUPPER
	RET
