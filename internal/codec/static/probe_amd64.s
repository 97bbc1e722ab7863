//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// A value is answered AHEAD values after its cache lines were asked for. In the
// meantime it waits in a ring of records on the stack, of 64 bytes each.
#define AHEAD 16

#define LOW     0(R14)
#define HIGH    8(R14)
#define RESULT  16(R14)
#define AT      24(R14) // the address of the block's first column
#define NEXT    32(R14) // and of the next block's
#define COLUMNS 40(R14) // 0 if the page is not ready
#define BLOCK   48(R14)

// RECORD points R14 at the record of value number i.
#define RECORD(i) \
	MOVQ i, R14;            \
	ANDQ $(2*AHEAD-1), R14; \
	SHLQ $6, R14;           \
	ADDQ SP, R14

// FOUR ORs the sums of the four columns from CX on into their bits of DX.
#define FOUR \
	VPAND     (AX)(CX*8), Y0, Y2; \
	VPAND     (BX)(CX*8), Y1, Y3; \
	VPXOR     Y3, Y2, Y2;         \
	VPSRLQ    $4, Y2, Y3;         \
	VPXOR     Y3, Y2, Y2;         \
	VPAND     Y13, Y2, Y2;        \
	VPSHUFB   Y2, Y14, Y2;        \
	VPSADBW   Y12, Y2, Y2;        \
	VPSLLQ    $63, Y2, Y2;        \
	VMOVMSKPD Y2, DI;             \
	SHLXQ     CX, DI, DI;         \
	ORQ       DI, DX

// The parities of the numbers 0 to 15.
DATA parities<>+0(SB)/8, $0x0100000100010100
DATA parities<>+8(SB)/8, $0x0001010001000001
GLOBL parities<>(SB), RODATA|NOPTR, $16

// func answerAVX2(l *layout, pages *[batchLen]*Page, values []uint64, answers []uint32) (all uint32)
TEXT ·answerAVX2(SB), 0, $2048-68
	MOVQ           l+0(FP), R8
	MOVQ           values_len+24(FP), R9
	XORL           R10, R10              // the value to prepare
	MOVQ           $-AHEAD, R11          // the value to answer
	XORL           R12, R12              // all answers
	VPXOR          Y12, Y12, Y12
	MOVL           $0x0f, AX
	VMOVD          AX, X13
	VPBROADCASTB   X13, Y13
	VBROADCASTI128 parities<>(SB), Y14

prepare:
	CMPQ  R10, R9
	JGE   answer
	RECORD(R10)
	MOVQ  pages+8(FP), SI
	MOVQ  (SI)(R10*8), SI
	MOVQ  SI, COLUMNS
	TESTQ SI, SI
	JEQ   answer

	// This is layout.equation, with the start in BX.
	MOVQ    values_base+16(FP), AX
	MOVQ    (AX)(R10*8), DX
	MOVQ    DX, AX
	SHRQ    $30, AX
	XORQ    AX, DX
	MOVQ    $const_mix1, AX
	IMULQ   AX, DX
	MOVQ    DX, AX
	SHRQ    $27, AX
	XORQ    AX, DX
	MOVQ    $const_mix2, AX
	IMULQ   AX, DX
	MOVQ    DX, AX
	SHRQ    $31, AX
	XORQ    AX, DX
	MOVQ    DX, RESULT
	MOVQ    $const_highFactor, AX
	MULXQ   AX, BX, AX
	XORQ    BX, AX
	MOVQ    AX, HIGH
	MOVQ    $const_lowFactor, AX
	MULXQ   AX, BX, AX
	XORQ    BX, AX
	ORQ     $1, AX
	SHRQ    $32, BX
	IMULQ   layout_draws(R8), BX
	SHRQ    $32, BX
	XORL    CX, CX
	SUBQ    $const_overhang, BX
	CMOVQLT CX, BX
	ADDQ    layout_firstStart(R8), BX
	CMPQ    BX, layout_lastStart(R8)
	CMOVQHI layout_lastStart(R8), BX
	SHLXQ   BX, AX, AX
	MOVQ    AX, LOW

	// This is layout.block. For block 0 only NEXT and COLUMNS are right.
	SHRQ    $6, BX
	MOVQ    BX, BLOCK
	MOVQ    layout_columns(R8), DX
	MOVQ    BX, AX
	IMULQ   DX, AX
	SUBQ    layout_narrow(R8), BX
	CMOVQCS CX, BX
	SBBQ    $-1, DX
	MOVQ    DX, COLUMNS
	ADDQ    BX, AX
	MOVQ    layout_origin(R8), BX
	ADDQ    SI, BX
	LEAQ    (BX)(AX*8), AX
	LEAQ    (AX)(DX*8), BX
	MOVQ    AX, AT
	MOVQ    BX, NEXT
	LEAQ    -1(BX)(DX*8), BX

fetch:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JB         fetch
	PREFETCHT0 (BX)

answer:
	TESTQ R11, R11
	JLT   next
	RECORD(R11)
	MOVL  $const_unready, AX
	MOVQ  COLUMNS, R13
	TESTQ R13, R13
	JEQ   store
	MOVQ  NEXT, BX
	XORL  CX, CX
	XORL  DX, DX
	CMPQ  BLOCK, $0
	JEQ   firstBlock

	// The last four columns may overlap those before, so that nothing past them is read.
	MOVQ         AT, AX
	VPBROADCASTQ LOW, Y0
	VPBROADCASTQ HIGH, Y1
	LEAQ         -4(R13), SI

four:
	FOUR
	ADDQ $4, CX
	CMPQ CX, SI
	JLT  four
	MOVQ SI, CX
	FOUR

compare:
	XORL  AX, AX
	XORQ  RESULT, DX
	BZHIQ R13, DX, DX
	SETEQ AX

store:
	ORL  AX, R12
	MOVQ answers_base+40(FP), DI
	MOVL AX, (DI)(R11*4)

next:
	INCQ R10
	INCQ R11
	CMPQ R11, R9
	JLT  prepare
	MOVL R12, all+64(FP)
	VZEROUPPER
	RET

firstBlock:
	MOVQ pages+8(FP), AX
	MOVQ (AX)(R11*8), AX

column:
	ADDQ    layout_firstStride(R8), AX
	MOVQ    (const_headerSize-8)(AX), SI
	ANDQ    LOW, SI
	MOVQ    (BX)(CX*8), DI
	ANDQ    HIGH, DI
	XORQ    SI, DI
	POPCNTQ DI, DI
	ANDL    $1, DI
	SHLXQ   CX, DI, DI
	ORQ     DI, DX
	INCQ    CX
	CMPQ    CX, R13
	JLT     column
	JMP     compare
