//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// XXH64 of eight keys at once, a key in each 64-bit lane. A step that only some
// keys need is masked, and skipped if none does.

#define H      Z0 // the hashes
#define LEFT   Z1 // bytes still to hash
#define NEXT   Z2 // where they are
#define T      Z3
#define W0     Z4 // W0 to W3: up to 32 bytes of each key
#define W1     Z5
#define W2     Z6
#define W3     Z7
#define V1     Z16 // V1 to V4: the accumulators of the main loop
#define V2     Z17
#define V3     Z18
#define V4     Z19
#define P1     Z20
#define P2     Z21
#define P3     Z22
#define P4     Z23
#define P5     Z24
#define REMIX  Z25
#define ONES   Z26
#define STRIPE Z27
#define FIELDS Z28

#define SPLAT(value, z) \
	MOVQ         value, AX \
	VPBROADCASTQ AX, z

#define CONSTANTS \
	SPLAT($const_prime1, P1) \
	SPLAT($const_prime2, P2) \
	SPLAT($const_prime3, P3) \
	SPLAT($const_prime4, P4) \
	SPLAT($const_prime5, P5) \
	SPLAT($const_remixFactor, REMIX)

// LOAD_KEY reads the bytes of one key that its mask selects. The others are not
// touched, so the key may end where its page does.
#define LOAD_KEY(lane, y) \
	MOVQ       (8*lane)(R8), AX    \
	KMOVD      (64+8*lane)(R8), K7 \
	VMOVDQU8.Z (AX), K7, y

// LOAD reads from NEXT, with byte masks in T, and transposes into W0 to W3.
#define LOAD \
	VMOVDQA64    NEXT, (R8)          \
	VMOVDQA64    T, 64(R8)           \
	LOAD_KEY(0, Y4)                  \
	LOAD_KEY(1, Y5)                  \
	LOAD_KEY(2, Y8)                  \
	LOAD_KEY(3, Y9)                  \
	LOAD_KEY(4, Y6)                  \
	LOAD_KEY(5, Y7)                  \
	LOAD_KEY(6, Y10)                 \
	LOAD_KEY(7, Y11)                 \
	VINSERTI64X4 $1, Y8, Z4, Z4      \
	VINSERTI64X4 $1, Y9, Z5, Z5      \
	VINSERTI64X4 $1, Y10, Z6, Z6     \
	VINSERTI64X4 $1, Y11, Z7, Z7     \
	VPUNPCKLQDQ  Z5, Z4, Z8          \
	VPUNPCKHQDQ  Z5, Z4, Z9          \
	VPUNPCKLQDQ  Z7, Z6, Z10         \
	VPUNPCKHQDQ  Z7, Z6, Z11         \
	VSHUFI64X2   $0x88, Z10, Z8, W0  \
	VSHUFI64X2   $0x88, Z11, Z9, W1  \
	VSHUFI64X2   $0xDD, Z10, Z8, W2  \
	VSHUFI64X2   $0xDD, Z11, Z9, W3

// SCRAMBLE sets T to the round of a zero accumulator and w.
#define SCRAMBLE(w) \
	VPMULLQ P2, w, T  \
	VPROLQ  $31, T, T \
	VPMULLQ P1, T, T

// ROUND adds w to the accumulator v, in the lanes of K1.
#define ROUND(w, v) \
	VPMULLQ P2, w, T  \
	VPADDQ  v, T, T   \
	VPROLQ  $31, T, T \
	VPMULLQ P1, T, K1, v

// MERGE folds the accumulator v into H, in the lanes of K2.
#define MERGE(v) \
	SCRAMBLE(v)      \
	VPXORQ  H, T, T  \
	VPMULLQ P1, T, T \
	VPADDQ  P4, T, K2, H

// WORD mixes W0 into H, in the lanes of K1.
#define WORD \
	SCRAMBLE(W0)      \
	VPXORQ  H, T, T   \
	VPROLQ  $27, T, T \
	VPMULLQ P1, T, T  \
	VPADDQ  P4, T, K1, H

// NEED sets K1 to the lanes whose count is above bound, or jumps if there is none.
#define NEED(count, bound, none) \
	VPCMPUQ.BCST $6, small<>+bound(SB), count, K1 \
	KORTESTB     K1, K1                           \
	JZ           none

// TAIL_WORD mixes W0 into the keys that have all of it, and moves them on to next.
#define TAIL_WORD(bound, next) \
	NEED(LEFT, bound, half) \
	WORD                    \
	VMOVDQA64 next, K1, W0

// TAIL_BYTE mixes the low byte of W0 into the keys that have one.
#define TAIL_BYTE(bound) \
	NEED(LEFT, bound, finish)              \
	VPANDQ.BCST small<>+BYTE_MASK(SB), W0, T \
	VPMULLQ     P5, T, T                   \
	VPXORQ      H, T, T                    \
	VPROLQ      $11, T, T                  \
	VPMULLQ     P1, T, K1, H               \
	VPSRLQ      $8, W0, W0

#define XORSHIFT(n) \
	VPSRLQ $n, H, T \
	VPXORQ T, H, H

// FINISH is the avalanche and the remix.
#define FINISH \
	XORSHIFT(33)        \
	VPMULLQ P2, H, H    \
	XORSHIFT(29)        \
	VPMULLQ P3, H, H    \
	XORSHIFT(32)        \
	VPMULLQ REMIX, H, H \
	XORSHIFT(32)

#define N0        0
#define N1        8
#define N2        16
#define N3        24
#define N4        32
#define N7        40
#define N15       48
#define N23       56
#define N31       64
#define BYTE_MASK 72
#define HALF_MASK 80
#define MAX_KEY   88

DATA small<>+N0(SB)/8, $0
DATA small<>+N1(SB)/8, $1
DATA small<>+N2(SB)/8, $2
DATA small<>+N3(SB)/8, $3
DATA small<>+N4(SB)/8, $4
DATA small<>+N7(SB)/8, $7
DATA small<>+N15(SB)/8, $15
DATA small<>+N23(SB)/8, $23
DATA small<>+N31(SB)/8, $31
DATA small<>+BYTE_MASK(SB)/8, $0xFF
DATA small<>+HALF_MASK(SB)/8, $0xFFFFFFFF
DATA small<>+MAX_KEY(SB)/8, $95
GLOBL small<>(SB), RODATA|NOPTR, $96

// Where the pointers are in the 24 words of eight slice headers; the lengths
// follow them. One permutation picks from the first 16 words, one from the rest.
DATA fields<>(SB)/8, $0x15120F0C09060300
GLOBL fields<>(SB), RODATA|NOPTR, $8

#define AHEAD 96

#define FETCH_KEY(lane) \
	MOVQ       (24*(AHEAD+lane))(SI), AX \
	PREFETCHT0 (AX)

// func sumAVX512(dst *uint64, keys *[]byte, count int) (done int)
TEXT ·sumAVX512(SB), NOSPLIT, $192-32
	MOVQ dst+0(FP), DI
	MOVQ keys+8(FP), SI
	MOVQ count+16(FP), CX
	XORQ BX, BX
	LEAQ 63(SP), R8      // 128 aligned bytes: eight pointers, eight masks
	ANDQ $-64, R8
	CONSTANTS
	SPLAT($-1, ONES)
	SPLAT($32, STRIPE)
	VPMOVZXBQ fields<>(SB), FIELDS
	VPSUBQ    ONES, FIELDS, Z29
	MOVL      $0xC0, AX  // pointers in the last 8 words
	KMOVB     AX, K5
	MOVL      $0xE0, AX  // lengths in the last 8 words
	KMOVB     AX, K6

group:
	// Keys that come from memory would stall the lanes, so ask for them early.
	PREFETCHT0 (24*2*AHEAD)(SI)
	PREFETCHT0 (24*2*AHEAD+64)(SI)
	PREFETCHT0 (24*2*AHEAD+128)(SI)
	LEAQ       AHEAD(BX), AX
	CMPQ       AX, CX
	JAE        hash
	FETCH_KEY(0)
	FETCH_KEY(2)
	FETCH_KEY(4)
	FETCH_KEY(6)
	FETCH_KEY(1)
	FETCH_KEY(3)
	FETCH_KEY(5)
	FETCH_KEY(7)

hash:
	VMOVDQU64 (SI), NEXT
	VMOVDQU64 64(SI), Z8
	VMOVDQU64 128(SI), Z9
	VMOVDQA64 NEXT, LEFT
	VPERMT2Q  Z8, FIELDS, NEXT
	VPERMT2Q  Z8, Z29, LEFT
	VPERMQ    Z9, FIELDS, K5, NEXT
	VPERMQ    Z9, Z29, K6, LEFT
	VPADDQ    P5, LEFT, H
	NEED(LEFT, N31, tail)

	VPCMPUQ.BCST $6, small<>+MAX_KEY(SB), LEFT, K2
	KORTESTB     K2, K2
	JNZ          done
	KMOVB        K1, K2
	VMOVDQA64    LEFT, Z12
	VPADDQ       P1, P2, V1
	VMOVDQA64    P2, V2
	VPXORQ       V3, V3, V3
	VPSUBQ       P1, V3, V4

stripe:
	VPMOVM2Q K1, T
	LOAD
	ROUND(W0, V1)
	ROUND(W1, V2)
	ROUND(W2, V3)
	ROUND(W3, V4)
	VPADDQ   STRIPE, NEXT, K1, NEXT
	VPSUBQ   STRIPE, LEFT, K1, LEFT
	NEED(LEFT, N31, merge)
	JMP      stripe

merge:
	VPROLQ $1, V1, W0
	VPROLQ $7, V2, W1
	VPROLQ $12, V3, W2
	VPROLQ $18, V4, W3
	VPADDQ W0, W1, W0
	VPADDQ W2, W3, W2
	VPADDQ W0, W2, K2, H
	MERGE(V1)
	MERGE(V2)
	MERGE(V3)
	MERGE(V4)
	VPADDQ Z12, H, K2, H

tail:
	VPSLLVQ LEFT, ONES, T
	VPXORQ  ONES, T, T
	LOAD
	TAIL_WORD(N7, W1)
	TAIL_WORD(N15, W2)
	TAIL_WORD(N23, W3)

half:
	VPTESTMQ.BCST small<>+N4(SB), LEFT, K1
	KORTESTB      K1, K1
	JZ            bytes
	VPANDQ.BCST   small<>+HALF_MASK(SB), W0, T
	VPMULLQ       P1, T, T
	VPXORQ        H, T, T
	VPROLQ        $23, T, T
	VPMULLQ       P2, T, T
	VPADDQ        P3, T, K1, H
	VPSRLQ        $32, W0, K1, W0

bytes:
	VPANDQ.BCST small<>+N3(SB), LEFT, LEFT
	TAIL_BYTE(N0)
	TAIL_BYTE(N1)
	TAIL_BYTE(N2)

finish:
	FINISH
	VMOVDQU64 H, (DI)(BX*8)
	ADDQ      $192, SI
	ADDQ      $8, BX
	CMPQ      BX, CX
	JB        group

done:
	VZEROUPPER
	MOVQ BX, done+24(FP)
	RET

// func sumUint64AVX512(numbers *uint64, count int)
TEXT ·sumUint64AVX512(SB), NOSPLIT, $0-16
	MOVQ   numbers+0(FP), DI
	MOVQ   count+8(FP), CX
	CONSTANTS
	SPLAT($(const_prime5+8), V1)
	KXNORB K1, K1, K1

group:
	VMOVDQU64 (DI), W0
	VMOVDQA64 V1, H
	WORD
	FINISH
	VMOVDQU64 H, (DI)
	ADDQ      $64, DI
	SUBQ      $8, CX
	JNZ       group
	VZEROUPPER
	RET
