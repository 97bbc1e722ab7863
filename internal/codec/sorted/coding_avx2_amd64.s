//go:build !purego

#include "go_asm.h"
#include "textflag.h"

DATA counting<>+0(SB)/8, $1
DATA counting<>+8(SB)/8, $2
DATA counting<>+16(SB)/8, $3
DATA counting<>+24(SB)/8, $4
GLOBL counting<>(SB), RODATA|NOPTR, $32

#define SPLAT(value, x, y) \
	MOVQ         value, AX \
	VMOVQ        AX, x     \
	VPBROADCASTQ x, y

// AVX2 compares only signed words, so both sides get their top bit flipped.
#define TOP_BIT $0x8000000000000000

// Each value first sets a byte of its own on the stack, since stores to one word
// would wait for each other. Then 32 bytes at a time become bits.
//
// func setBitsAVX2(words *uint64, values []uint64, m *marks, used int)
TEXT ·setBitsAVX2(SB), 0, $32896-48
	MOVQ  values_base+8(FP), SI
	MOVQ  values_len+16(FP), R8
	MOVQ  m+32(FP), AX
	MOVQ  used+40(FP), R12
	LEAQ  31(SP), R13
	ANDQ  $-32, R13
	SHLQ  $6, R12
	VPXOR Y0, Y0, Y0
	XORL  BX, BX

clear:
	VMOVDQA Y0, (R13)(BX*1)
	VMOVDQA Y0, 32(R13)(BX*1)
	ADDQ    $64, BX
	CMPQ    BX, R12
	JCS     clear
	MOVQ    marks_base(AX), R9
	MOVQ    marks_shift(AX), CX
	MOVQ    marks_start(AX), DI
	MOVQ    marks_step(AX), R10
	ADDQ    R13, DI
	JMP     more

#define MARK(at) \
	MOVQ  at(SI), AX        \
	SUBQ  R9, AX            \
	SHRXQ CX, AX, AX        \
	MOVB  $0x80, (DI)(AX*1) \
	ADDQ  R10, DI

four:
	MARK(0)
	MARK(8)
	MARK(16)
	MARK(24)
	ADDQ $32, SI

more:
	SUBQ $4, R8
	JCC  four
	ADDQ $4, R8
	JEQ  marked

one:
	MARK(0)
	ADDQ $8, SI
	DECQ R8
	JNE  one

marked:
	MOVQ words+0(FP), DI
	ADDQ R13, R12

pack:
	VMOVDQA   (R13), Y0
	VMOVDQA   32(R13), Y1
	VPMOVMSKB Y0, AX
	VPMOVMSKB Y1, BX
	SHLQ      $32, BX
	ORQ       BX, AX
	ORQ       AX, (DI)
	ADDQ      $8, DI
	ADDQ      $64, R13
	CMPQ      R13, R12
	JCS       pack
	VZEROUPPER
	RET

// Eight low parts are width bytes, so each turn finds them at the same places.
//
// func joinAVX2(p *Page, values []uint64, width, lows uint, places *lowPlaces) int
TEXT ·joinAVX2(SB), NOSPLIT, $0-64
	MOVQ         p+0(FP), SI
	MOVQ         values_base+8(FP), DI
	MOVQ         width+32(FP), CX
	VPBROADCASTQ (SI), Y8
	VPBROADCASTQ width+32(FP), Y9
	MOVQ         $-1, BX
	BZHIQ        CX, BX, BX
	SPLAT(BX, X10, Y10)                 // the mask of a low part
	SPLAT($4, X11, Y11)
	VMOVDQU      counting<>(SB), Y12    // each value's number, plus one
	MOVQ         places+48(FP), AX
	VMOVDQU      lowPlaces_bits(AX), Y13
	VMOVDQU      (lowPlaces_bits+32)(AX), Y14
	MOVQ         (lowPlaces_bytes+8)(AX), R8
	MOVQ         (lowPlaces_bytes+16)(AX), R9
	MOVQ         (lowPlaces_bytes+24)(AX), R10
	MOVQ         (lowPlaces_bytes+32)(AX), R11
	MOVQ         (lowPlaces_bytes+40)(AX), R12
	MOVQ         (lowPlaces_bytes+48)(AX), R13
	MOVQ         (lowPlaces_bytes+56)(AX), R14
	LEAQ         (const_PageSize-64)(SI), R15
	MOVQ         lows+40(FP), AX
	SHRQ         $3, AX
	ADDQ         AX, SI
	MOVQ         values_len+16(FP), BX
	ANDQ         $-8, BX
	XORL         DX, DX

#define JOIN(a, b, c, d, bits, at) \
	VPBROADCASTQ a, Y0             \
	VPBROADCASTQ b, Y1             \
	VPBROADCASTQ c, Y2             \
	VPBROADCASTQ d, Y3             \
	VPBLENDD     $0x0c, Y1, Y0, Y0 \
	VPBLENDD     $0xc0, Y3, Y2, Y2 \
	VPBLENDD     $0xf0, Y2, Y0, Y0 \
	VPSRLVQ      bits, Y0, Y0      \
	VPAND        Y10, Y0, Y0       \
	VMOVDQU      at(DI)(DX*8), Y1  \
	VPSUBQ       Y12, Y1, Y1       \
	VPSLLVQ      Y9, Y1, Y1        \
	VPOR         Y1, Y0, Y0        \
	VPADDQ       Y8, Y0, Y0        \
	VMOVDQU      Y0, at(DI)(DX*8)  \
	VPADDQ       Y11, Y12, Y12

eight:
	CMPQ DX, BX
	JCC  done
	CMPQ SI, R15
	JHI  done
	JOIN((SI), (SI)(R8*1), (SI)(R9*1), (SI)(R10*1), Y13, 0)
	JOIN((SI)(R11*1), (SI)(R12*1), (SI)(R13*1), (SI)(R14*1), Y14, 32)
	ADDQ CX, SI
	ADDQ $8, DX
	JMP  eight

done:
	VZEROUPPER
	MOVQ DX, ret+56(FP)
	RET

// func listBitsAVX2(dst *uint64, bitmap []uint64, base uint64) int
TEXT ·listBitsAVX2(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         bitmap_base+8(FP), SI
	MOVQ         bitmap_len+16(FP), R8
	VPBROADCASTQ base+32(FP), Y2
	SPLAT($8, X3, Y3)
	SPLAT($64, X4, Y4)
	LEAQ         ·onesInByte(SB), R9

// LIST stores eight positions, and keeps as many as the byte has ones.
#define LIST(at) \
	MOVBLZX   at(SI), AX      \
	VPMOVZXBQ (R9)(AX*8), Y0  \
	VPMOVZXBQ 4(R9)(AX*8), Y1 \
	POPCNTL   AX, AX          \
	VPADDQ    Y2, Y0, Y0      \
	VPADDQ    Y2, Y1, Y1      \
	VMOVDQU   Y0, (DI)        \
	VMOVDQU   Y1, 32(DI)      \
	LEAQ      (DI)(AX*8), DI  \
	VPADDQ    Y3, Y2, Y2

word:
	CMPQ (SI), $0
	JEQ  empty
	LIST(0)
	LIST(1)
	LIST(2)
	LIST(3)
	LIST(4)
	LIST(5)
	LIST(6)
	LIST(7)

next:
	ADDQ $8, SI
	DECQ R8
	JNE  word
	VZEROUPPER
	SUBQ dst+0(FP), DI
	SHRQ $3, DI
	MOVQ DI, ret+40(FP)
	RET

empty:
	VPADDQ Y4, Y2, Y2
	JMP    next

// func ascendingAVX2(values *uint64, n int) int
TEXT ·ascendingAVX2(SB), NOSPLIT, $0-24
	MOVQ values+0(FP), SI
	MOVQ n+8(FP), R8
	SPLAT(TOP_BIT, X5, Y5)
	XORL DX, DX

#define RISES(at, y) \
	VPXOR    at(SI)(DX*8), Y5, y      \
	VPXOR    (at+8)(SI)(DX*8), Y5, Y4 \
	VPCMPGTQ y, Y4, y

eight:
	RISES(0, Y0)
	RISES(32, Y1)
	VPAND     Y0, Y1, Y2
	VMOVMSKPD Y2, AX
	CMPL      AX, $15
	JNE       found
	ADDQ      $8, DX
	CMPQ      DX, R8
	JCS       eight
	JMP       done

found:
	VMOVMSKPD Y0, AX
	VMOVMSKPD Y1, BX
	SHLL      $4, BX
	ORL       BX, AX
	NOTL      AX
	TZCNTL    AX, AX
	ADDQ      AX, DX

done:
	VZEROUPPER
	MOVQ DX, ret+16(FP)
	RET

// Each turn copies the next 16 of the many values, and keeps those that are less
// than the next of the few. That one follows them, and is kept unless all 16 were.
//
// func spliceAVX2(dst, many, few *lane) (fromMany, fromFew int)
TEXT ·spliceAVX2(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), R13
	MOVQ many+8(FP), R14
	MOVQ few+16(FP), R15
	MOVQ lane_values(R13), DI
	MOVQ lane_values(R14), SI
	MOVQ lane_values(R15), R11
	MOVQ (lane_values+8)(R14), R12
	SUBQ $16, R12
	SPLAT(TOP_BIT, X5, Y5)
	XORL R8, R8                    // of the many
	XORL R9, R9                    // of the few

// COUNTS leaves in to the address of the count with a number.
#define COUNTS(lane, number, to) \
	MOVQ  lane_step(lane), to \
	IMULQ number, to          \
	ADDQ  lane_counts(lane), to

#define BELOW(at, y) \
	VMOVDQU  at(SI)(R8*8), y  \
	VMOVDQU  y, at(DI)(R10*8) \
	VPXOR    Y5, y, y         \
	VPCMPGTQ y, Y4, y

turn:
	CMPQ         R8, R12
	JGT          done
	CMPQ         R9, (lane_values+8)(R15)
	JGE          done
	LEAQ         (R8)(R9*1), R10
	VPBROADCASTQ (R11)(R9*8), Y4
	VPXOR        Y5, Y4, Y4
	BELOW(0, Y0)
	BELOW(32, Y1)
	BELOW(64, Y2)
	BELOW(96, Y3)
	VPACKSSDW    Y1, Y0, Y0
	VPACKSSDW    Y3, Y2, Y2
	VPACKSSWB    Y2, Y0, Y0
	VPMOVMSKB    Y0, AX
	POPCNTL      AX, AX
	SHRL         $1, AX
	COUNTS(R14, R8, BX)
	COUNTS(R13, R10, CX)
	VMOVDQU      (BX), Y0
	VMOVDQU      32(BX), Y1
	VMOVDQU      Y0, (CX)
	VMOVDQU      Y1, 32(CX)
	ADDQ         AX, R8
	ADDQ         AX, R10
	MOVQ         (R11)(R9*8), DX
	MOVQ         DX, (DI)(R10*8)
	COUNTS(R15, R9, BX)
	MOVL         (BX), DX
	MOVL         DX, (CX)(AX*4)
	CMPL         AX, $16
	ADCQ         $0, R9
	JMP          turn

done:
	VZEROUPPER
	MOVQ R8, fromMany+24(FP)
	MOVQ R9, fromFew+32(FP)
	RET
