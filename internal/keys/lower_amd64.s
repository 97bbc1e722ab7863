//go:build !purego

#include "textflag.h"

// The last 16 bytes go first, and the blocks from the start overwrite some of
// them. So each word that the hash then loads lies within one store, which the
// processor can forward.

#define REPEAT(name, value) \
	DATA  name<>+0(SB)/8, $(value*0x0101010101010101) \
	DATA  name<>+8(SB)/8, $(value*0x0101010101010101) \
	GLOBL name<>(SB), RODATA|NOPTR, $16

// Adding 0x7F-last moves a range to the top of the signed bytes, where one
// comparison finds it.
REPEAT(shiftUpper, (0x7F-0x5A))
REPEAT(belowUpper, (0x7F-26))
REPEAT(shiftDigit, (0x7F-0x39))
REPEAT(belowDigit, (0x7F-10))
REPEAT(shiftHex, (0x7F-0x66))
REPEAT(belowHex, (0x7F-6))
REPEAT(caseBit, 0x20)

#define ARGUMENTS \
	MOVQ dst_base+0(FP), DI  \
	MOVQ key_base+24(FP), SI \
	MOVQ key_len+32(FP), CX  \
	XORL BX, BX

// EACH_BLOCK takes a key of 16 bytes or more.
#define EACH_BLOCK(BLOCK) \
	SUBQ $16, CX     \
	BLOCK(MOVOU, CX) \
next:                \
	BLOCK(MOVOU, BX) \
	ADDQ $16, BX     \
	CMPQ BX, CX      \
	JB   next

// LOWER gathers the high bits in X2.
#define LOWER(MOVE, at) \
	MOVE    (SI)(at*1), X0       \
	POR     X0, X2               \
	MOVO    X0, X1               \
	PADDB   shiftUpper<>(SB), X1 \
	PCMPGTB belowUpper<>(SB), X1 \
	PAND    caseBit<>(SB), X1    \
	POR     X1, X0               \
	MOVE    X0, (DI)(at*1)

// func lower(dst, key []byte) (ascii bool)
TEXT ·lower(SB), NOSPLIT, $0-49
	ARGUMENTS
	PXOR X2, X2
	CMPQ CX, $16
	JB   halves
	EACH_BLOCK(LOWER)

done:
	PMOVMSKB X2, AX
	TESTL    AX, AX
	SETEQ    ascii+48(FP)
	RET

halves:
	SUBQ $8, CX
	JB   short
	LOWER(MOVQ, CX)
	LOWER(MOVQ, BX)
	JMP  done

short:
	JMP ·lowerWords(SB)

// LOWER_HEX clears a byte of X2 for any that is no hex digit.
#define LOWER_HEX(MOVE, at) \
	MOVE    (SI)(at*1), X0       \
	MOVO    X0, X1               \
	POR     caseBit<>(SB), X0    \
	MOVE    X0, (DI)(at*1)       \
	PADDB   shiftDigit<>(SB), X1 \
	PCMPGTB belowDigit<>(SB), X1 \
	PADDB   shiftHex<>(SB), X0   \
	PCMPGTB belowHex<>(SB), X0   \
	POR     X1, X0               \
	PAND    X0, X2

// func lowerHex(dst, key []byte) (hex bool)
TEXT ·lowerHex(SB), NOSPLIT, $0-49
	ARGUMENTS
	PCMPEQB  X2, X2
	CMPQ     CX, $16
	JB       short
	EACH_BLOCK(LOWER_HEX)
	PMOVMSKB X2, AX
	CMPL     AX, $0xFFFF
	SETEQ    hex+48(FP)
	RET

short:
	JMP ·lowerHexWords(SB)
