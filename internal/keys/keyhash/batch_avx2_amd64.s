//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// XXH64 of sixteen keys of one length at once, a key in each 64-bit lane of four registers.

#define LEN    R8
#define AT     R9  // the offset in each key that is read next
#define HIGHS  Y12 // the upper half of each lane
#define FACTOR Y13
#define SWAPS  Y14 // FACTOR with its halves swapped

#define SPLAT(value, x, y) \
	MOVQ         value, AX \
	VMOVQ        AX, x     \
	VPBROADCASTQ x, y

// HASHES and WORDS take a step in the hashes, or in the words that are to go into them. BOTH takes one in pairs of those.
#define HASHES(step) step(Y0); step(Y1); step(Y2); step(Y3)
#define WORDS(step)  step(Y4); step(Y5); step(Y6); step(Y7)
#define BOTH(step)   step(Y4, Y0); step(Y5, Y1); step(Y6, Y2); step(Y7, Y3)

#define USE(factor) \
	SPLAT(factor, X13, FACTOR) \
	VPSHUFD $0xb1, FACTOR, SWAPS

// AVX2 has no product of whole lanes, so TIMES adds up those of their halves.
#define TIMES(y) \
	VPMULLD  SWAPS, y, Y8  \
	VPMULUDQ FACTOR, y, y  \
	VPSLLQ   $32, Y8, Y9   \
	VPAND    HIGHS, Y8, Y8 \
	VPADDQ   Y8, y, y      \
	VPADDQ   Y9, y, y

#define ROTATE(n, y) \
	VPSLLQ $n, y, Y8     \
	VPSRLQ $(64-n), y, y \
	VPOR   Y8, y, y

#define XORSHIFT(n, y) \
	VPSRLQ $n, y, Y8 \
	VPXOR  Y8, y, y

#define ROTATE_11(y)   ROTATE(11, y)
#define ROTATE_23(y)   ROTATE(23, y)
#define ROTATE_27(y)   ROTATE(27, y)
#define ROTATE_31(y)   ROTATE(31, y)
#define XORSHIFT_29(y) XORSHIFT(29, y)
#define XORSHIFT_32(y) XORSHIFT(32, y)
#define XORSHIFT_33(y) XORSHIFT(33, y)
#define XOR(w, h)      VPXOR w, h, h

// These take their operand from Y10.
#define SET(y)  VMOVDQA Y10, y
#define PLUS(y) VPADDQ Y10, y, y
#define DOWN(y) VPSRLVQ Y10, y, y

#define LOAD_KEY(key, y) \
	MOVQ         (24*(key))(SI), AX \
	VPBROADCASTQ (AX)(AT*1), y

#define LOAD_FOUR(key, y) \
	LOAD_KEY(key, y)           \
	LOAD_KEY(key+1, Y8)        \
	LOAD_KEY(key+2, Y9)        \
	LOAD_KEY(key+3, Y11)       \
	VPBLENDD $0x0c, Y8, y, y   \
	VPBLENDD $0xc0, Y11, Y9, Y9 \
	VPBLENDD $0xf0, Y9, y, y

#define LOAD LOAD_FOUR(0, Y4); LOAD_FOUR(4, Y5); LOAD_FOUR(8, Y6); LOAD_FOUR(12, Y7)

#define SAME_LENGTH(key) \
	CMPQ LEN, (24*(key)+8)(SI) \
	JNE  done

#define SAME_LENGTHS(key) SAME_LENGTH(key); SAME_LENGTH(key+1); SAME_LENGTH(key+2); SAME_LENGTH(key+3)

// TAKE mixes into h the bits of w that Y10 selects, times FACTOR, and moves w on by so many bits.
#define TAKE(bits, w, h) \
	VPAND  Y10, w, Y11 \
	VPSRLQ $bits, w, w \
	TIMES(Y11)         \
	VPXOR  Y11, h, h

#define TAKE_HALF(w, h) TAKE(32, w, h)
#define TAKE_BYTE(w, h) TAKE(8, w, h)

// func sumAVX2(dst *uint64, keys *[]byte, count int) (done int)
TEXT ·sumAVX2(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ keys+8(FP), SI
	XORL BX, BX
	SPLAT($0xffffffff00000000, X12, HIGHS)

group:
	MOVQ 8(SI), LEN
	LEAQ -8(LEN), AX
	CMPQ AX, $(const_Stripe-8)
	JCC  done
	SAME_LENGTHS(0)
	SAME_LENGTHS(4)
	SAME_LENGTHS(8)
	SAME_LENGTHS(12)
	MOVQ $const_prime5, CX
	ADDQ LEN, CX
	SPLAT(CX, X10, Y10)
	HASHES(SET)
	XORL AT, AT

word:
	LOAD
	USE($const_prime2)
	WORDS(TIMES)
	WORDS(ROTATE_31)
	USE($const_prime1)
	WORDS(TIMES)
	BOTH(XOR)
	HASHES(ROTATE_27)
	HASHES(TIMES)
	SPLAT($const_prime4, X10, Y10)
	HASHES(PLUS)
	ADDQ $8, AT
	MOVQ LEN, CX
	SUBQ AT, CX                     // bytes left
	CMPQ CX, $8
	JCC  word
	TESTQ CX, CX
	JEQ  finish

	// The last bytes are read as the end of a whole word, which lies inside the key.
	LEAQ -8(LEN), AT
	LOAD
	IMUL3Q $-8, CX, DX
	ADDQ $64, DX
	SPLAT(DX, X10, Y10)
	WORDS(DOWN)
	CMPQ CX, $4
	JCS  byte
	VPSRLQ $32, HIGHS, Y10
	BOTH(TAKE_HALF)
	HASHES(ROTATE_23)
	USE($const_prime2)
	HASHES(TIMES)
	SPLAT($const_prime3, X10, Y10)
	HASHES(PLUS)
	SUBQ $4, CX
	JEQ  finish

byte:
	VPSRLQ $56, HIGHS, Y10
	USE($const_prime5)
	BOTH(TAKE_BYTE)
	HASHES(ROTATE_11)
	USE($const_prime1)
	HASHES(TIMES)
	DECQ CX
	JNE  byte

finish:
	HASHES(XORSHIFT_33)
	USE($const_prime2)
	HASHES(TIMES)
	HASHES(XORSHIFT_29)
	USE($const_prime3)
	HASHES(TIMES)
	HASHES(XORSHIFT_32)
	USE($const_remixFactor)
	HASHES(TIMES)
	HASHES(XORSHIFT_32)
	VMOVDQU Y0, (DI)(BX*8)
	VMOVDQU Y1, 32(DI)(BX*8)
	VMOVDQU Y2, 64(DI)(BX*8)
	VMOVDQU Y3, 96(DI)(BX*8)
	ADDQ $(24*const_groupAVX2), SI
	ADDQ $const_groupAVX2, BX
	CMPQ BX, count+16(FP)
	JCS  group

done:
	VZEROUPPER
	MOVQ BX, done+24(FP)
	RET
