//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// The macros take the page in SI and the value in AX, and leave R14 and R15 alone.

// LOCATE reads a sparse page's header, given its tag in CX. It sets
// AX offset, BX bucket, CX width, DX stride, R8 number of the sample,
// R9 the sample, R10 buckets to skip, R11 start of the highs, R12 end of the highs.
#define LOCATE(outside) \
	SHRL    $2, CX                          \
	SUBQ    (SI), AX                        \
	JCS     outside                         \
	SHRXQ   CX, AX, BX                      \
	MOVWLZX const_atBuckets(SI), R12        \
	CMPQ    BX, R12                         \
	JAE     outside                         \
	MOVBLZX const_atStride(SI), DX          \
	SHRXL   DX, BX, R8                      \
	BZHIL   DX, BX, R10                     \
	ANDL    $1023, R8                       \
	MOVWLZX const_headerSize(SI)(R8*2), R9  \
	MOVWLZX const_headerSize(SI), R11       \
	MOVWLZX const_atEntries(SI), DI         \
	ADDL    R11, R12                        \
	ADDL    DI, R12

// FETCH_LOWS follows LOCATE, and prefetches the low parts at a place
// interpolated between two samples.
#define FETCH_LOWS \
	MOVWLZX    const_headerSize+2(SI)(R8*2), DI \
	SUBL       R9, DI                       \
	IMULL      R10, DI                      \
	SHRXL      DX, DI, DI                   \
	ADDL       R9, DI                       \
	SUBL       R11, DI                      \
	SUBL       BX, DI                       \
	IMULL      CX, DI                       \
	ADDL       R12, DI                      \
	SHRL       $3, DI                       \
	ANDL       $(const_PageSize-1), DI      \
	PREFETCHT0 -6(SI)(DI*1)                 \
	PREFETCHT0 14(SI)(DI*1)

// RESOLVE follows LOCATE, puts the count in AX and falls through.
// First it finds the one that opens the bucket, four words at a time. Then it
// compares all the bucket's low parts that a word holds at once: a lane of
// x is zero if neither x nor (x &^ tops) + (tops - ones) has its top bit set.
#define RESOLVE(decline) \
	BZHIQ   CX, AX, AX                      \
	ADDL    R11, BX                         \
	MOVL    R9, DX                          \
	ANDL    $7, DX                          \
	SHRL    $3, R9                          \
	CMPL    R9, $(const_PageSize-40)        \
	JA      decline                         \
	BZHIL   DX, (SI)(R9*1), DX              \
	POPCNTL DX, DX                          \
	ADDL    DX, R10                         \
words:                                          \
	POPCNTQ (SI)(R9*1), DX                  \
	POPCNTQ 8(SI)(R9*1), DI                 \
	POPCNTQ 16(SI)(R9*1), R8                \
	POPCNTQ 24(SI)(R9*1), R11               \
	ADDL    DX, DI                          \
	ADDL    R8, R11                         \
	ADDL    DI, R8                          \
	ADDL    DI, R11                         \
	CMPL    R10, R11                        \
	JCS     found                           \
	SUBL    R11, R10                        \
	ADDL    $32, R9                         \
	CMPL    R9, $(const_PageSize-40)        \
	JBE     words                           \
	JMP     decline                         \
found:                                          \
	XORL    R11, R11                        \
	XORL    R13, R13                        \
	CMPL    R10, DX                         \
	CMOVLCC DX, R11                         \
	SBBL    $-1, R13                        \
	CMPL    R10, DI                         \
	CMOVLCC DI, R11                         \
	SBBL    $-1, R13                        \
	CMPL    R10, R8                         \
	CMOVLCC R8, R11                         \
	SBBL    $-1, R13                        \
	SUBL    R11, R10                        \
	LEAL    (R9)(R13*8), R9                 \
	MOVL    $1, DX                          \
	SHLXQ   R10, DX, DX                     \
	PDEPQ   (SI)(R9*1), DX, DX              \
	TZCNTQ  DX, DX                          \
	LEAL    (DX)(R9*8), R9                  \
	MOVL    R9, DI                          \
	SHRL    $3, DI                          \
	ANDL    $7, DX                          \
	SHRXQ   DX, (SI)(DI*1), DX              \
	SHRQ    $1, DX                          \
	JEQ     decline                         \
	TZCNTQ  DX, R10                         \
	TESTL   CX, CX                          \
	JEQ     scale                           \
	SUBL    BX, R9                          \
	IMULL   CX, R9                          \
	LEAL    1(R9)(R12*1), R9                \
	MOVL    R10, BX                         \
	IMULL   CX, BX                          \
	SHLL    $5, CX                          \
	LEAQ    ·lanes(SB), DX                  \
	MOVQ    (DX)(CX*1), DI                  \
	MOVQ    8(DX)(CX*1), R11                \
	MOVQ    16(DX)(CX*1), R13               \
	IMULQ   DI, AX                          \
	MOVQ    R11, R12                        \
	SUBQ    DI, R12                         \
	XORL    R10, R10                        \
lows:                                           \
	MOVL    R9, DI                          \
	SHRL    $3, DI                          \
	CMPL    DI, $(const_PageSize-8)         \
	JA      decline                         \
	MOVL    R9, DX                          \
	ANDL    $7, DX                          \
	SHRXQ   DX, (SI)(DI*1), DX              \
	XORQ    AX, DX                          \
	ANDNQ   DX, R11, DI                     \
	ADDQ    R12, DI                         \
	ORQ     DX, DI                          \
	ANDNQ   R11, DI, DI                     \
	CMPL    BX, R13                         \
	JBE     tally                           \
	TESTL   R13, R13                        \
	JEQ     decline                         \
	POPCNTQ DI, DI                          \
	ADDL    DI, R10                         \
	ADDL    R13, R9                         \
	SUBL    R13, BX                         \
	JMP     lows                            \
tally:                                          \
	BZHIQ   BX, DI, DI                      \
	POPCNTQ DI, DI                          \
	ADDL    DI, R10                         \
scale:                                          \
	MOVBLZX const_atUnit(SI), AX            \
	IMULL   R10, AX                         \
	CMPB    const_atRepeats(SI), $const_tabledRepeats \
	JNE     resolved                        \
	CMPL    R10, $1                         \
	JEQ     decline                         \
resolved:

// BIT_OF sets BX to AX mod bitmapBits, by a reciprocal.
#define BIT_OF \
	MOVQ   $0x8080808080808081, DX  \
	MULXQ  AX, BX, DX               \
	SHRQ   $14, DX                  \
	IMUL3L $const_bitmapBits, DX, DX \
	MOVL   AX, BX                   \
	SUBL   DX, BX

// TAG loads the tag into CX and jumps unless the page is sparse.
#define TAG(other) \
	MOVBLZX const_atTag(SI), CX \
	LEAL    1(CX), DX           \
	TESTB   $3, DX              \
	JNE     other

// func countBMI(p *Page, v uint64) uint32
TEXT ·countBMI(SB), NOSPLIT, $0-20
	MOVQ       p+0(FP), SI
	MOVQ       v+8(FP), AX
	PREFETCHT0 64(SI)
	TAG(decline)
	LOCATE(absent)
	FETCH_LOWS
	RESOLVE(decline)
	MOVL       AX, ret+16(FP)
	RET

absent:
	MOVL $0, ret+16(FP)
	RET

decline:
	MOVL $-1, ret+16(FP)
	RET

// A lookup's header is fetched 2*AHEAD turns before it is answered, and the
// lines that the header points to AHEAD turns before.
#define AHEAD 16

// func countBatchBMI(pages **Page, values *uint64, counts *uint32, n int) uint32
TEXT ·countBatchBMI(SB), NOSPLIT, $0-36
	MOVL $0, ret+32(FP)
	MOVQ pages+0(FP), R15
	MOVQ $(-2*AHEAD), R14

turn:
	LEAQ       (2*AHEAD)(R14), DI
	CMPQ       DI, n+24(FP)
	JAE        body
	MOVQ       (R15)(DI*8), SI
	PREFETCHT0 (SI)
	PREFETCHT0 64(SI)

body:
	LEAQ       AHEAD(R14), DI
	CMPQ       DI, n+24(FP)
	JAE        answer
	MOVQ       values+8(FP), AX
	MOVQ       (AX)(DI*8), AX
	MOVQ       (R15)(DI*8), SI
	TAG(fetchBit)
	LOCATE(answer)
	FETCH_LOWS
	SHRL       $3, R9
	PREFETCHT0 (SI)(R9*1)
	PREFETCHT0 31(SI)(R9*1)

answer:
	TESTQ R14, R14
	JMI   next
	MOVQ  values+8(FP), AX
	MOVQ  (AX)(R14*8), AX
	MOVQ  (R15)(R14*8), SI
	TAG(dense)
	LOCATE(absent)
	RESOLVE(decline)

store:
	MOVQ counts+16(FP), DX
	MOVL AX, (DX)(R14*4)

next:
	INCQ R14
	CMPQ R14, n+24(FP)
	JLT  turn
	RET

fetchBit:
	BIT_OF
	SHRL       $3, BX
	PREFETCHT0 const_headerSize(SI)(BX*1)
	JMP        answer

dense:
	ANDL    $3, CX
	CMPL    CX, $const_kindBitmap
	JNE     decline
	BIT_OF
	SUBQ    (SI), AX
	JCS     absent
	CMPQ    AX, $const_bitmapBits
	JAE     absent
	MOVL    BX, DX
	SHRL    $5, DX
	SHRXL   BX, const_headerSize(SI)(DX*4), DX
	ANDL    $1, DX
	MOVBLZX const_atUnit(SI), AX
	IMULL   DX, AX
	JMP     store

absent:
	XORL AX, AX
	JMP  store

decline:
	MOVL $-1, AX
	MOVL AX, ret+32(FP)
	JMP  store

// func findBMI(index *byte, n int, values []uint64, pages *uint32) int
TEXT ·findBMI(SB), NOSPLIT, $0-56
	MOVQ index+0(FP), SI
	MOVQ n+8(FP), R8
	MOVQ values_base+16(FP), R9
	MOVQ values_len+24(FP), R10
	MOVQ pages+40(FP), DI
	MOVQ (SI), DX                               // scale
	ADDQ $const_indexHeaderSize, SI             // first values
	LEAQ (8*const_indexPadding)(SI)(R8*8), R11  // slots
	DECQ R8                                     // the last page
	MOVQ (SI), R12
	XORL CX, CX

value:
	MOVQ    (R9)(CX*8), AX
	MOVQ    AX, BX
	XORL    R13, R13
	SUBQ    R12, BX
	CMOVQCS R13, BX
	MULXQ   BX, R13, BX
	CMPQ    BX, R8
	CMOVQHI R8, BX
	MOVWLZX 2(R11)(BX*2), R13
	MOVWLZX (R11)(BX*2), BX
	LEAL    2(BX), R14
	CMPL    R13, R14
	JHI     done
	CMPL    BX, R13
	JHI     done
	CMPL    R13, R8
	JHI     done
	CMPQ    AX, 8(SI)(BX*8)
	SBBL    $0, R14
	CMPQ    AX, 16(SI)(BX*8)
	SBBL    $0, R14
	CMPL    R14, R13
	CMOVLHI R13, R14
	MOVL    R14, (DI)(CX*4)
	INCQ    CX
	CMPQ    CX, R10
	JLT     value

done:
	MOVQ CX, ret+48(FP)
	RET
