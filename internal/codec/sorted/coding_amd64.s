//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// The bytes 0 to 63.
DATA counting<>+0(SB)/8, $0x0706050403020100
DATA counting<>+8(SB)/8, $0x0f0e0d0c0b0a0908
DATA counting<>+16(SB)/8, $0x1716151413121110
DATA counting<>+24(SB)/8, $0x1f1e1d1c1b1a1918
DATA counting<>+32(SB)/8, $0x2726252423222120
DATA counting<>+40(SB)/8, $0x2f2e2d2c2b2a2928
DATA counting<>+48(SB)/8, $0x3736353433323130
DATA counting<>+56(SB)/8, $0x3f3e3d3c3b3a3938
GLOBL counting<>(SB), RODATA|NOPTR, $64

// func packLowsBMI(packed *[4104]byte, entries []uint64, width, low uint)
TEXT ·packLowsBMI(SB), NOSPLIT, $0-48
	MOVQ packed+0(FP), R9
	MOVQ entries_base+8(FP), SI
	MOVQ entries_len+16(FP), DI
	MOVQ width+32(FP), CX
	MOVQ low+40(FP), R11
	LEAQ (SI)(DI*8), DI
	MOVQ (SI), R12             // the first value
	MOVQ R11, AX
	SHRQ $3, AX
	ADDQ AX, R9                // the byte being filled
	ANDL $7, R11               // and its bits in use
	XORL R13, R13              // bits from that byte on

#define LOW(at, dst) \
	MOVQ  at(SI), dst \
	SUBQ  R12, dst    \
	BZHIQ CX, dst, dst

// PUT appends the bits in AX.
#define PUT(bits) \
	SHLXQ R11, AX, AX  \
	ORQ   AX, R13      \
	MOVQ  R13, (R9)    \
	ADDL  bits, R11    \
	MOVL  R11, AX      \
	ANDL  $56, AX      \
	ANDL  $7, R11      \
	SHRXQ AX, R13, R13 \
	SHRL  $3, AX       \
	ADDQ  AX, R9

	// Narrow parts go four at a time.
	CMPL CX, $(const_maxWidth/4)
	JHI  one
	LEAL (CX)(CX*1), R8
	LEAL (R8)(R8*1), R10
	LEAQ -32(DI), R14

four:
	CMPQ  SI, R14
	JHI   one
	LOW(0, AX)
	LOW(8, BX)
	LOW(16, DX)
	LOW(24, R15)
	SHLXQ CX, BX, BX
	SHLXQ CX, R15, R15
	ORQ   BX, AX
	ORQ   R15, DX
	SHLXQ R8, DX, DX
	ORQ   DX, AX
	PUT(R10)
	ADDQ  $32, SI
	JMP   four

one:
	CMPQ SI, DI
	JCC  done
	LOW(0, AX)
	PUT(CX)
	ADDQ $8, SI
	JMP  one

done:
	RET

// Eight bits are gathered in one word and merged at the first one's byte. The
// bits from that byte on stay in a register, so that no load waits for a store.
//
// func setBitsAVX512(words *[1024]uint64, values []uint64, m *marks) int
TEXT ·setBitsAVX512(SB), NOSPLIT, $64-48
	MOVQ         words+0(FP), DI
	MOVQ         values_base+8(FP), SI
	MOVQ         values_len+16(FP), R8
	MOVQ         m+32(FP), AX
	ANDQ         $-8, R8
	MOVQ         R8, ret+40(FP)
	JEQ          done
	VPBROADCASTQ marks_base(AX), Z1
	VPBROADCASTQ marks_shift(AX), Z2
	VPBROADCASTQ marks_start(AX), Z3
	VPBROADCASTQ marks_step(AX), Z4
	VPMOVZXBQ    counting<>(SB), Z5
	VPMULUDQ     Z4, Z5, Z5
	VPADDQ       Z5, Z3, Z3          // start + i*step
	VPSLLQ       $3, Z4, Z4
	MOVL         $1, AX
	VPBROADCASTQ AX, Z6
	MOVQ         $-8, AX
	VPBROADCASTQ AX, Z7
	XORL         R9, R9              // the bit at which R10 starts
	XORL         R10, R10

// MERGE sets the bits of DX from bit BX on, which is on a byte.
#define MERGE \
	MOVL    BX, CX       \
	SUBL    R9, CX       \
	MOVL    BX, R9       \
	SHRXQ   CX, R10, R10 \
	XORL    AX, AX       \
	CMPL    CX, $64      \
	CMOVQCC AX, R10      \
	ORQ     DX, R10      \
	SHRL    $3, BX       \
	MOVQ    R10, (DI)(BX*1)

eight:
	VMOVDQU64     (SI), Z0
	VPSUBQ        Z1, Z0, Z0
	VPSRLVQ       Z2, Z0, Z0
	VPADDQ        Z3, Z0, Z0
	VPBROADCASTQ  X0, Z8
	VPANDQ        Z7, Z8, Z8
	VPSUBQ        Z8, Z0, Z9
	VPSLLVQ       Z9, Z6, Z9
	VPTESTNMQ     Z9, Z9, K1
	KORTESTW      K1, K1
	JNE           apart
	VEXTRACTI64X4 $1, Z9, Y10
	VPOR          Y10, Y9, Y9
	VEXTRACTI128  $1, Y9, X10
	VPOR          X10, X9, X9
	VPSHUFD       $0x4e, X9, X10
	VPOR          X10, X9, X9
	VMOVQ         X9, DX
	VMOVQ         X8, BX
	MERGE

next:
	VPADDQ Z4, Z3, Z3
	ADDQ   $64, SI
	SUBQ   $8, R8
	JNE    eight
	VZEROUPPER

done:
	RET

apart:
	VMOVDQU64 Z0, (SP)
	XORL      R11, R11

single:
	MOVQ  (SP)(R11*8), BX
	MOVL  BX, CX
	ANDL  $7, CX
	ANDL  $-8, BX
	MOVL  $1, DX
	SHLXL CX, DX, DX
	MERGE
	INCL  R11
	CMPL  R11, $8
	JNE   single
	JMP   next

// Eight low parts are width bytes, so each turn finds them at the same places.
//
// func joinAVX512(p *Page, values []uint64, width, lows uint) int
TEXT ·joinAVX512(SB), NOSPLIT, $0-56
	MOVQ         p+0(FP), SI
	MOVQ         values_base+8(FP), DI
	MOVQ         values_len+16(FP), R8
	MOVQ         width+32(FP), CX
	MOVQ         lows+40(FP), BX
	ANDQ         $-8, R8
	VPBROADCASTQ (SI), Z1              // first
	VPBROADCASTQ CX, Z2                // width
	MOVQ         $-1, AX
	BZHIQ        CX, AX, AX
	VPBROADCASTQ AX, Z3                // mask
	VPMOVZXBQ    counting<>(SB), Z4
	MOVL         BX, AX
	ANDL         $7, AX
	SHRL         $3, BX
	VPBROADCASTQ AX, Z5
	VPMULUDQ     Z2, Z4, Z6
	VPADDQ       Z5, Z6, Z6            // each lane's bit
	MOVL         $7, AX
	VPBROADCASTQ AX, Z5
	VPANDQ       Z5, Z6, Z7            // within its byte
	VPSRLQ       $3, Z6, Z6
	VPSLLQ       $8, Z6, Z5
	VPORQ        Z5, Z6, Z6
	VPSLLQ       $16, Z6, Z5
	VPORQ        Z5, Z6, Z6
	VPSLLQ       $32, Z6, Z5
	VPORQ        Z5, Z6, Z6
	VPBROADCASTQ counting<>(SB), Z5
	VPADDB       Z5, Z6, Z6            // each lane's eight bytes
	MOVL         $1, AX
	VPBROADCASTQ AX, Z5
	VPADDQ       Z5, Z4, Z4            // i + 1
	VPSLLQ       $3, Z5, Z5
	XORL         DX, DX

eight:
	CMPQ       DX, R8
	JCC        done
	CMPQ       BX, $(const_PageSize-64)
	JHI        done
	VPERMB     (SI)(BX*1), Z6, Z8
	VPSRLVQ    Z7, Z8, Z8
	VMOVDQU64  (DI)(DX*8), Z0
	VPSUBQ     Z4, Z0, Z0
	VPSLLVQ    Z2, Z0, Z0
	VPTERNLOGQ $0xf8, Z3, Z8, Z0       // Z0 | Z8 & Z3
	VPADDQ     Z1, Z0, Z0
	VMOVDQU64  Z0, (DI)(DX*8)
	VPADDQ     Z5, Z4, Z4
	ADDQ       CX, BX
	ADDQ       $8, DX
	JMP        eight

done:
	VZEROUPPER
	MOVQ DX, ret+48(FP)
	RET

// func listBitsAVX512(dst *uint64, bitmap []uint64, base uint64) int
TEXT ·listBitsAVX512(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         bitmap_base+8(FP), SI
	MOVQ         bitmap_len+16(FP), R8
	VPBROADCASTQ base+32(FP), Z1
	VMOVDQU64    counting<>(SB), Z2
	MOVL         $64, AX
	VPBROADCASTQ AX, Z3

// WIDEN stores the next eight positions.
#define WIDEN(at) \
	VPMOVZXBQ X0, Z4         \
	VPADDQ    Z1, Z4, Z4     \
	VMOVDQU64 Z4, at(DI)     \
	VALIGNQ   $1, Z0, Z0, Z0

word:
	MOVQ        (SI), AX
	KMOVQ       AX, K1
	POPCNTQ     AX, AX
	VMOVDQA64   Z2, Z0
	VPCOMPRESSB Z2, K1, Z0
	WIDEN(0)
	WIDEN(64)
	CMPL        AX, $16
	JLS         next
	WIDEN(128)
	WIDEN(192)
	WIDEN(256)
	WIDEN(320)
	WIDEN(384)
	CMPL        AX, $56
	JLS         next
	WIDEN(448)

next:
	LEAQ   (DI)(AX*8), DI
	VPADDQ Z3, Z1, Z1
	ADDQ   $8, SI
	DECQ   R8
	JNE    word
	VZEROUPPER
	SUBQ   dst+0(FP), DI
	SHRQ   $3, DI
	MOVQ   DI, ret+40(FP)
	RET

// func ascendingAVX512(values *uint64, n int) int
TEXT ·ascendingAVX512(SB), NOSPLIT, $0-24
	MOVQ values+0(FP), SI
	MOVQ n+8(FP), R8
	XORL DX, DX

sixteen:
	VMOVDQU64 (SI)(DX*8), Z0
	VMOVDQU64 64(SI)(DX*8), Z1
	VPCMPUQ   $5, 8(SI)(DX*8), Z0, K1  // not less than the next
	VPCMPUQ   $5, 72(SI)(DX*8), Z1, K2
	KORTESTW  K1, K2
	JNE       found
	ADDQ      $16, DX
	CMPQ      DX, R8
	JCS       sixteen
	JMP       done

found:
	KUNPCKBW K1, K2, K1
	KMOVW    K1, AX
	TZCNTL   AX, AX
	ADDQ     AX, DX

done:
	VZEROUPPER
	MOVQ DX, ret+16(FP)
	RET
