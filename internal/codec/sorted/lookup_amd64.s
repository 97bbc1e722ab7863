//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// BUCKET finds a bucket in the highs of page SI, four words at a time. Given a
// sample in R9 and the buckets to skip in R10, it leaves the position of the
// bucket's one in R9 and its size in R10. It overwrites DX, DI, R8, R11 and R13.
#define BUCKET(decline) \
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
	TZCNTQ  DX, R10

// STORED makes the value in AX what Probe R15 stores of it. It overwrites DX.
#define STORED(done) \
	MOVQ  Probe_universe(R15), DX \
	TESTQ DX, DX                  \
	JEQ   done                    \
	MULXQ AX, DX, AX              \
done:

// SEGMENT is Probe.SegmentOf for the value in AX, where there are several. It
// leaves the segment in R14, and overwrites BX, CX and DX.
#define SEGMENT \
	XORL    CX, CX                        \
	MOVQ    AX, BX                        \
	SUBQ    Probe_low(R15), BX            \
	CMOVQCS CX, BX                        \
	MOVQ    Probe_shift(R15), CX          \
	SHRXQ   CX, BX, BX                    \
	MOVQ    (Probe_guesses+8)(R15), CX    \
	DECQ    CX                            \
	CMPQ    BX, CX                        \
	CMOVQHI CX, BX                        \
	MOVQ    Probe_guesses(R15), CX        \
	MOVL    (CX)(BX*4), BX                \
	MOVQ    Probe_lasts(R15), R14         \
	MOVQ    Probe_step(R15), CX           \
halve:                                        \
	LEAQ    (BX)(CX*1), DX                \
	CMPQ    AX, -8(R14)(DX*8)             \
	CMOVQHI DX, BX                        \
	SHRL    $1, CX                        \
	JNE     halve                         \
	MOVQ    Probe_segments(R15), R14      \
	MOVQ    (R14)(BX*8), R14

DATA perCell<>+0(SB)/8, $(0x4000000000000000/(const_bitmapBits/4)+1) // 2^64 / bitmapBits, rounded up
GLOBL perCell<>(SB), RODATA|NOPTR, $8

// CELL is Segment.byteOf for the value in AX and segment R14. It leaves the page
// in CX and the value's bit, counted from the end of the header, in DX. It
// overwrites BX.
#define CELL(unknown) \
	MOVQ    Segment_reach(R14), CX       \
	MOVQ    AX, DX                       \
	SUBQ    Segment_origin(R14), DX      \
	CMPQ    DX, CX                       \
	JCC     unknown                      \
	MULXQ   perCell<>(SB), CX, BX        \
	IMUL3Q  $const_bitmapBits, BX, CX    \
	SUBL    CX, DX                       \
	MOVQ    Segment_cells(R14), CX       \
	LEAQ    (CX)(BX*8), BX               \
	MOVL    cell_head(BX), CX            \
	MOVL    cell_tail(BX), BX            \
	ADDL    $(const_cellCarry-1), CX     \
	SUBL    DX, CX                       \
	ADDL    DX, BX                       \
	TESTW   BX, BX                       \
	CMOVLMI BX, CX                       \
	TESTW   CX, CX                       \
	JPL     unknown                      \
	SHRL    $16, CX                      \
	SHLL    $12, CX                      \
	ADDQ    Segment_base(R14), CX

#define FINDER(field) (Segment_finder+field)(R14)

// PAGE is Segment.pageOf for the value in AX and segment R14. It leaves the page
// in SI, its number in BX and the first values in DI. It overwrites CX and DX.
#define PAGE(unready) \
	CMPL    Segment_open(R14), $0               \
	JEQ     unready                             \
	XORL    BX, BX                              \
	MOVQ    AX, DX                              \
	SUBQ    FINDER(finder_low), DX              \
	CMOVQCS BX, DX                              \
	MULXQ   FINDER(finder_scale), DX, BX        \
	MOVQ    FINDER(finder_pages), DX            \
	DECL    DX                                  \
	CMPQ    BX, DX                              \
	CMOVQHI DX, BX                              \
	MOVQ    FINDER(finder_slots), DI            \
	MOVWLZX 2(DI)(BX*2), CX                     \
	MOVWLZX (DI)(BX*2), SI                      \
	MOVQ    FINDER(finder_firsts), DI           \
	CMPL    CX, DX                              \
	CMOVLHI DX, CX                              \
	CMPL    SI, CX                              \
	CMOVLHI CX, SI                              \
narrow:                                             \
	LEAL    const_indexPadding(SI), BX          \
	CMPL    CX, BX                              \
	JLS     pick                                \
	LEAL    1(SI)(CX*1), BX                     \
	SHRL    $1, BX                              \
	LEAL    -1(BX), DX                          \
	CMPQ    AX, (DI)(BX*8)                      \
	CMOVLCC BX, SI                              \
	CMOVLCS DX, CX                              \
	JMP     narrow                              \
pick:                                               \
	CMPQ    AX, 8(DI)(SI*8)                     \
	SBBL    $0, BX                              \
	CMPQ    AX, 16(DI)(SI*8)                    \
	SBBL    $0, BX                              \
	CMPL    BX, CX                              \
	CMOVLHI CX, BX                              \
	MOVL    BX, CX                              \
	SHRL    $5, CX                              \
	MOVQ    Segment_span(R14), DX               \
	MOVQ    spanFields_ready(DX), DX            \
	MOVL    (DX)(CX*4), DX                      \
	BTL     BX, DX                              \
	JCC     unready                             \
	MOVL    BX, SI                              \
	SHLL    $12, SI                             \
	ADDQ    Segment_base(R14), SI

// Each pass fetches what the next one reads: the cells, if there are several
// segments, and then the bits. A word for each value is handed on: its segment,
// and then the address of its bit, in bits.
//
// func locateBMI(p *Probe, values []uint64, counts []uint32, left *leftovers) int
TEXT ·locateBMI(SB), 0, $2048-72
	MOVQ  p+0(FP), R15
	MOVQ  values_base+8(FP), R8
	MOVQ  values_len+16(FP), R9
	MOVQ  left+56(FP), R10
	XORL  R11, R11                // values done
	XORL  R12, R12                // and left over
	MOVQ  Probe_only(R15), R13
	TESTQ R13, R13
	JNE   value

segment:
	MOVQ       (R8)(R11*8), AX
	STORED(guess)
	SEGMENT
	MOVQ       R14, (SP)(R11*8)
	MOVQ       Segment_reach(R14), CX
	SUBQ       Segment_origin(R14), AX
	CMPQ       AX, CX
	JCC        nextSegment
	MULQ       perCell<>(SB)
	MOVQ       Segment_cells(R14), CX
	PREFETCHT0 (CX)(DX*8)

nextSegment:
	INCQ R11
	CMPQ R11, R9
	JLT  segment
	XORL R11, R11

value:
	MOVQ       (R8)(R11*8), AX
	STORED(stored)
	MOVQ       R13, R14
	TESTQ      R13, R13
	JNE        cell
	MOVQ       (SP)(R11*8), R14

cell:
	CELL(search)
	LEAQ       (DX)(CX*8), AX
	SHRL       $3, DX
	PREFETCHT0 const_headerSize(CX)(DX*1)

next:
	MOVQ AX, (SP)(R11*8)
	INCQ R11
	CMPQ R11, R9
	JLT  value
	MOVQ R12, ret+64(FP)
	CMPQ R12, R9
	JEQ  done
	MOVQ counts_base+32(FP), DI
	XORL R11, R11

bit:
	MOVQ  (SP)(R11*8), AX
	MOVQ  AX, BX
	SHRQ  $5, BX
	SHRXL AX, const_headerSize(BX*4), AX
	ANDL  $1, AX
	MOVL  AX, (DI)(R11*4)
	INCQ  R11
	CMPQ  R11, R9
	JLT   bit

done:
	RET

search:
	PAGE(unready)

leave:
	MOVQ SI, leftovers_pages(R10)(R12*8)
	MOVQ AX, leftovers_stored(R10)(R12*8)
	MOVB R11, leftovers_at(R10)(R12*1)
	INCQ R12
	LEAQ ·noPage(SB), AX
	SHLQ $3, AX
	JMP  next

unready:
	LEAQ ·noPage(SB), SI
	JMP  leave

// probe leaves to Go the other kinds of page, and what sparse declines.
//
// func probe(p *Probe, v uint64) uint32
TEXT ·probe(SB), NOSPLIT|NOFRAME, $0-20
	CMPB  ·hasBMI(SB), $0
	JEQ   decline
	MOVQ  p+0(FP), R15
	MOVQ  v+8(FP), AX
	STORED(stored)
	MOVQ  Probe_only(R15), R14
	TESTQ R14, R14
	JEQ   segment

cell:
	CELL(search)
	MOVL  DX, BX
	SHRL  $5, BX
	SHRXL DX, const_headerSize(CX)(BX*4), AX
	ANDL  $1, AX

resolved:
	MOVQ Segment_span(R14), BX
	MOVQ spanFields_end(BX), BX
	CMPB (BX), $0
	JEQ  unready
	MOVL AX, ret+16(FP)
	RET

segment:
	SEGMENT
	JMP cell

search:
	PAGE(unready)
	PREFETCHT0 64(SI)

	// Fetch the highs and lows beside the header, where even values would put them.
	MOVWLZX    Segment_usual+2(R14), R9
	TESTL      R9, R9
	JEQ        header
	MOVQ       AX, R10
	MOVQ       AX, DX
	MOVQ       8(DI)(BX*8), CX
	MOVQ       (DI)(BX*8), BX
	SUBQ       BX, DX
	SUBQ       BX, CX
	CMPQ       DX, CX
	JCC        header                         // so the division cannot trap
	DIVQ       CX
	SHRQ       $48, AX                        // how far into the page, in 65,536ths
	MOVWLZX    Segment_usual(R14), R8
	MOVL       R9, BX
	SUBL       R8, BX
	MOVL       $const_PageSize, CX
	SUBL       R9, CX
	IMULL      AX, BX
	IMULL      AX, CX
	SHRL       $16, BX
	SHRL       $16, CX
	ADDL       R8, BX
	ADDL       R9, CX
	PREFETCHT0 -32(SI)(BX*1)
	PREFETCHT0 24(SI)(BX*1)
	PREFETCHT0 -56(SI)(CX*1)
	PREFETCHT0 (SI)(CX*1)
	PREFETCHT0 56(SI)(CX*1)
	MOVQ       R10, AX

header:
	CALL sparse<>(SB)
	CMPL AX, $-1
	JNE  resolved

decline:
	JMP ·probeGo(SB)

unready:
	MOVL $const_unready, ret+16(FP)
	RET

// func countBMI(p *Page, v uint64) uint32
TEXT ·countBMI(SB), NOSPLIT|NOFRAME, $0-20
	MOVQ p+0(FP), SI
	MOVQ v+8(FP), AX
	CALL sparse<>(SB)
	MOVL AX, ret+16(FP)
	RET

#define STAGE 8 // values between the three stages

// Each turn fetches the header of one value, then the highs and lows of one whose
// header has come, and counts one whose lines have all come.
//
// func countBatchBMI(pages **Page, values []uint64, counts *uint32)
TEXT ·countBatchBMI(SB), NOSPLIT, $0-40
	MOVQ pages+0(FP), R15
	MOVQ $(-2*STAGE), R14

turn:
	MOVQ       values_len+16(FP), R8
	MOVQ       values_base+8(FP), R9
	LEAQ       (2*STAGE)(R14), AX
	CMPQ       AX, R8
	JCC        lines
	MOVQ       (R15)(AX*8), SI
	PREFETCHT0 (SI)
	PREFETCHT0 64(SI)

lines:
	LEAQ       STAGE(R14), AX
	CMPQ       AX, R8
	JCC        count
	MOVQ       (R15)(AX*8), SI
	MOVQ       (R9)(AX*8), BX
	MOVBLZX    const_atTag(SI), CX
	SHRL       $2, CX                           // width
	SUBQ       (SI), BX
	SHRXQ      CX, BX, BX                       // bucket
	MOVBLZX    const_atStride(SI), DX
	SHRXL      DX, BX, R10
	BZHIL      DX, BX, R11
	ANDL       $1023, R10
	MOVWLZX    const_headerSize(SI)(R10*2), R12 // the samples on both sides
	MOVWLZX    const_headerSize+2(SI)(R10*2), DI
	SUBL       R12, DI
	IMULL      R11, DI
	SHRXL      DX, DI, DI
	ADDL       R12, DI                          // the bucket's likely position
	SHRL       $3, R12
	ANDL       $(const_PageSize-1), R12
	PREFETCHT0 (SI)(R12*1)
	PREFETCHT0 39(SI)(R12*1)
	MOVWLZX    const_headerSize(SI), R11        // where the highs start
	SUBL       R11, DI
	SUBL       BX, DI
	IMULL      CX, DI
	MOVWLZX    const_atBuckets(SI), R12
	MOVWLZX    const_atEntries(SI), R13
	ADDL       R11, DI
	ADDL       R12, R13
	ADDL       R13, DI
	SHRL       $3, DI
	ANDL       $(const_PageSize-1), DI
	PREFETCHT0 -8(SI)(DI*1)
	PREFETCHT0 16(SI)(DI*1)

count:
	TESTQ R14, R14
	JMI   next
	MOVQ  (R15)(R14*8), SI
	MOVQ  (R9)(R14*8), AX
	CALL  sparse<>(SB)
	MOVQ  counts+32(FP), DI
	MOVL  AX, (DI)(R14*4)

next:
	INCQ R14
	CMPQ R14, values_len+16(FP)
	JLT  turn
	RET

// sparse replaces the value in AX with its count in page SI, or with -1 to
// decline. It keeps R14 and R15.
//
// All the low parts that a word holds are compared at once. With x the word xor
// the wanted part in every lane, a lane matches if its top bit is clear in both
// x and (x &^ tops) + (tops - ones).
TEXT sparse<>(SB), NOSPLIT, $0-0
	MOVBLZX    const_atTag(SI), CX
	LEAL       1(CX), DX
	TESTL      $3, DX
	JNE        decline                        // not sparse
	SHRL       $2, CX                         // width
	SUBQ       (SI), AX                       // offset
	JCS        absent
	SHRXQ      CX, AX, BX                     // bucket
	MOVWLZX    const_atBuckets(SI), R12
	CMPQ       BX, R12
	JAE        absent
	BZHIQ      CX, AX, AX                     // the wanted low part
	MOVBLZX    const_atStride(SI), DX
	SHRXL      DX, BX, R8
	BZHIL      DX, BX, R10
	ANDL       $1023, R8
	MOVWLZX    const_headerSize(SI)(R8*2), R9
	MOVWLZX    const_headerSize(SI), R11      // the first sample is where the highs start
	MOVWLZX    const_atEntries(SI), DI
	ADDL       R11, BX                        // a position in the highs, less this, is an entry
	ADDL       R11, R12
	ADDL       DI, R12                        // the last bit of the highs

	// Fetch the lows beside the highs, at a place interpolated between two samples.
	MOVWLZX    const_headerSize+2(SI)(R8*2), DI
	SUBL       R9, DI
	IMULL      R10, DI
	SHRXL      DX, DI, DI
	ADDL       R9, DI
	SUBL       BX, DI
	IMULL      CX, DI
	ADDL       R12, DI
	SHRL       $3, DI
	ANDL       $(const_PageSize-1), DI
	PREFETCHT0 -6(SI)(DI*1)
	PREFETCHT0 14(SI)(DI*1)

	BUCKET(decline)
	TESTL   CX, CX
	JEQ     scale
	SUBL    BX, R9
	IMULL   CX, R9
	LEAL    1(R9)(R12*1), R9
	MOVL    R10, BX
	IMULL   CX, BX
	SHLL    $5, CX
	LEAQ    ·lanes(SB), DX
	MOVQ    (DX)(CX*1), DI
	MOVQ    8(DX)(CX*1), R11
	MOVQ    16(DX)(CX*1), R13
	IMULQ   DI, AX
	MOVQ    R11, R12
	SUBQ    DI, R12
	XORL    R10, R10

lows:
	MOVL    R9, DI
	SHRL    $3, DI
	CMPL    DI, $(const_PageSize-8)
	JA      decline
	MOVL    R9, DX
	ANDL    $7, DX
	SHRXQ   DX, (SI)(DI*1), DX
	XORQ    AX, DX
	ANDNQ   DX, R11, DI
	ADDQ    R12, DI
	ORQ     DX, DI
	ANDNQ   R11, DI, DI
	CMPL    BX, R13
	JBE     tally
	TESTL   R13, R13
	JEQ     decline
	POPCNTQ DI, DI
	ADDL    DI, R10
	ADDL    R13, R9
	SUBL    R13, BX
	JMP     lows

tally:
	BZHIQ   BX, DI, DI
	POPCNTQ DI, DI
	ADDL    DI, R10

scale:
	MOVBLZX const_atUnit(SI), AX
	IMULL   R10, AX
	CMPB    const_atRepeats(SI), $const_tabledRepeats
	JNE     resolved
	CMPL    R10, $1
	JEQ     decline

resolved:
	RET

absent:
	XORL AX, AX
	RET

decline:
	MOVL $-1, AX
	RET

// What the passes of countBlockAVX512 hand on: a word for each value, number R14.
#define ARRAY(i) (8*const_blockLen*i)(SP)(R14*8)
#define HEADER ARRAY(0) // the page's bytes 8 to 15
#define WIDTH  ARRAY(1)
#define WANT   ARRAY(2) // the low part
#define SAMPLE ARRAY(3) // 0xffff if there is no bucket to find
#define SKIP   ARRAY(4) // buckets after the sample
#define FETCH  ARRAY(5) // the address that is read next
#define LOWS   ARRAY(6) // position of the bucket's lows, once that of its one times the width is added
#define SIZE   ARRAY(7) // entries in the bucket, or -1 to decline
#define ONES   ARRAY(8)

#define CONSTANT(value, reg) \
	MOVQ         $(value), AX \
	VPBROADCASTQ AX, reg

// Three passes with short chains of dependent work: the headers, eight at a
// time; the highs, singly; the lows, eight at a time. To the last, a bitmap is a
// bucket of one 1-bit entry, and a range is a bucket of one entry of no bits.
//
// func countBlockAVX512(pages **Page, values *uint64, counts *uint32, n, ahead int) uint64
TEXT ·countBlockAVX512(SB), 0, $4608-48
	MOVQ pages+0(FP), R15
	MOVQ values+8(FP), SI
	MOVQ n+24(FP), R12
	CONSTANT(1, Z16)
	CONSTANT(2, Z17)
	CONSTANT(3, Z18)
	CONSTANT(15, Z19)
	CONSTANT(63, Z20)
	CONSTANT(255, Z21)
	CONSTANT(1023, Z22)
	CONSTANT(0xffff, Z23)
	CONSTANT(8*const_headerSize, Z24)
	CONSTANT(const_bitmapBits, Z25)
	CONSTANT(-1, Z26)
	CONSTANT(const_PageSize-8, Z27)
	VPXORQ Z28, Z28, Z28
	KXORW  K7, K7, K7 // whether there is any bucket to find
	XORL   R8, R8
	XORL   R14, R14

headers:
	MOVQ         0(R15)(R14*8), AX
	VMOVDQU      (AX), X0
	MOVQ         8(R15)(R14*8), AX
	VMOVDQU      (AX), X1
	MOVQ         16(R15)(R14*8), AX
	VINSERTI32X4 $1, (AX), Z0, Z0
	MOVQ         24(R15)(R14*8), AX
	VINSERTI32X4 $1, (AX), Z1, Z1
	MOVQ         32(R15)(R14*8), AX
	VINSERTI32X4 $2, (AX), Z0, Z0
	MOVQ         40(R15)(R14*8), AX
	VINSERTI32X4 $2, (AX), Z1, Z1
	MOVQ         48(R15)(R14*8), AX
	VINSERTI32X4 $3, (AX), Z0, Z0
	MOVQ         56(R15)(R14*8), AX
	VINSERTI32X4 $3, (AX), Z1, Z1
	VPUNPCKHQDQ  Z1, Z0, Z2           // header
	VPUNPCKLQDQ  Z1, Z0, Z0           // first
	VMOVDQU64    (SI)(R14*8), Z1      // value
	VMOVDQU64    (R15)(R14*8), Z15    // page
	VMOVDQU64    Z2, HEADER
	VMOVDQU64    Z16, ONES
	VPCMPUQ      $5, Z0, Z1, K1       // not below first
	VPSUBQ       Z0, Z1, Z0           // offset
	VPANDQ       Z18, Z2, Z3          // kind
	VPSRLQ       $2, Z2, Z4
	VPANDQ       Z20, Z4, Z4          // width
	VPSRLVQ      Z4, Z0, Z5           // bucket
	VPSRLQ       $32, Z2, Z6
	VPANDQ       Z23, Z6, Z6          // buckets
	VPCMPEQQ     Z18, Z3, K1, K2
	VPCMPUQ      $1, Z6, Z5, K2, K2   // within a sparse page
	VPXORQ       Z13, Z13, Z13        // size
	VPXORQ       Z14, Z14, Z14        // fetch, in bits
	VMOVDQA64    Z23, Z9
	KORTESTW     K2, K2
	JEQ          others
	KORW         K2, K7, K7
	VPSRLQ       $48, Z2, Z7
	VPANDQ       Z19, Z7, Z7          // stride
	VPSRLVQ      Z7, Z5, Z8
	VPANDQ       Z22, Z8, Z8
	VPADDQ       Z8, Z8, Z8
	VPADDQ       Z15, Z8, Z8
	KMOVW        K2, K3
	VPGATHERQQ   const_headerSize(R8)(Z8*1), K3, Z9
	VPANDQ       Z23, Z9, Z9
	VMOVDQA64.Z  Z9, K2, Z14
	VPSLLVQ      Z7, Z26, Z8
	VPANDNQ      Z5, Z8, Z10
	VMOVDQU64    Z10, SKIP
	VPSUBQ       Z16, Z6, Z8
	VPSRLVQ      Z7, Z8, Z8
	VPADDQ       Z16, Z8, Z8
	VPSLLQ       $4, Z8, Z8
	VPADDQ       Z24, Z8, Z8          // start of the highs
	VPSRLQ       $16, Z2, Z10
	VPANDQ       Z23, Z10, Z10
	VPADDQ       Z6, Z10, Z10
	VPADDQ       Z16, Z10, Z10
	VPADDQ       Z8, Z10, Z10         // start of the lows
	VPADDQ       Z5, Z8, Z8
	VPMULUDQ     Z4, Z8, Z8
	VPSUBQ       Z8, Z10, Z10
	VPSLLVQ      Z4, Z26, Z8
	VPANDNQ      Z0, Z8, Z11
	KORTESTB     K2, K2
	JCS          keep                 // all eight

others:
	VPSRLQ      $16, Z2, Z8
	VPMULUDQ    Z16, Z8, Z8
	VPCMPEQQ    Z17, Z3, K1, K3
	VPCMPUQ     $1, Z8, Z0, K3, K3    // within a range
	VMOVDQA64   Z28, K3, Z4
	VMOVDQA64   Z16, K3, Z13
	VPCMPEQQ    Z16, Z3, K1, K3
	VPCMPUQ     $1, Z25, Z0, K3, K3   // within a bitmap
	VMOVDQA64   Z16, K3, Z4
	VMOVDQA64   Z16, K3, Z11
	VMOVDQA64   Z16, K3, Z13

	// bitmapBits is 128 * 255, and a number mod 255 is the sum of its bytes mod 255.
	VPSRLQ  $7, Z1, Z8
	VPSADBW Z28, Z8, Z8
	VPSADBW Z28, Z8, Z8
	VPSUBQ  Z21, Z8, Z7
	VPMINUQ Z7, Z8, Z8
	VPSLLQ  $7, Z8, Z8
	VPSRLQ  $1, Z21, Z7
	VPANDQ  Z7, Z1, Z7
	VPADDQ  Z7, Z8, Z8
	VPADDQ  Z24, Z8, K3, Z10
	VMOVDQA64 Z10, K3, Z14

keep:
	VMOVDQU64 Z4, WIDTH
	VMOVDQU64 Z9, SAMPLE
	VMOVDQU64 Z10, LOWS
	VMOVDQU64 Z11, WANT
	VMOVDQU64 Z13, SIZE
	VPSRLQ    $3, Z14, Z14
	VPADDQ    Z15, Z14, Z14
	VMOVDQU64 Z14, FETCH
	ADDQ      $8, R14
	CMPQ      R14, R12
	JLT       headers

	// Fetch what this block reads next, and the headers of the next block.
	MOVQ     ahead+32(FP), BX
	LEAQ     (R15)(BX*8), BX
	XORL     R14, R14
	KORTESTW K7, K7
	JNE      fetchHighs

fetchBits:
	MOVQ       FETCH, AX
	PREFETCHT0 (AX)
	MOVQ       (BX)(R14*8), AX
	PREFETCHT0 (AX)
	INCQ       R14
	CMPQ       R14, R12
	JLT        fetchBits
	JMP        compare

fetchHighs:
	MOVQ       FETCH, AX
	PREFETCHT0 (AX)
	PREFETCHT0 31(AX)
	INCQ       R14
	CMPQ       R14, R12
	JLT        fetchHighs
	XORL       R14, R14
	LEAQ       ·lanes(SB), CX

highs:
	MOVQ       (BX)(R14*8), AX
	PREFETCHT0 (AX)
	PREFETCHT0 64(AX)
	MOVQ       (R15)(R14*8), SI
	MOVQ       SAMPLE, R9
	MOVQ       SKIP, R10
	BUCKET(decline)
	MOVQ       R10, SIZE
	MOVQ       WIDTH, AX
	IMULQ      AX, R9
	ADDQ       LOWS, R9
	MOVQ       R9, LOWS
	SHRQ       $3, R9
	PREFETCHT0 (SI)(R9*1)
	PREFETCHT0 7(SI)(R9*1)
	SHLL       $5, AX
	MOVQ       (CX)(AX*1), AX
	MOVQ       AX, ONES

nextHighs:
	INCQ R14
	CMPQ R14, R12
	JLT  highs

compare:
	MOVQ counts+16(FP), DI
	XORL R8, R8
	XORL R9, R9
	XORL R14, R14

lows:
	VMOVDQU64 WIDTH, Z0
	VMOVDQU64 SIZE, Z1
	VMOVDQU64 ONES, Z2
	VMOVDQU64 LOWS, Z3
	VPMULDQ   Z0, Z1, Z4        // bits left to compare
	VPMULLQ   WANT, Z2, Z5
	VPSUBQ    Z16, Z0, Z6
	VPSLLVQ   Z6, Z2, Z6        // tops
	VPSUBQ    Z2, Z6, Z7
	VPLZCNTQ  Z2, Z8
	VPSUBQ    Z8, Z20, Z8
	VPADDQ    Z0, Z8, Z8        // bits compared at once
	VPTESTNMQ Z0, Z0, K1
	VMOVDQA64.Z Z1, K1, Z9      // matches; with no low parts, every entry
	VPCMPGTQ  Z28, Z4, K1

word:
	VPSRLQ     $3, Z3, Z10
	VPMINUQ    Z27, Z10, Z10
	VPSLLQ     $3, Z10, Z11
	VPSUBQ     Z11, Z3, Z11
	VPADDQ     (R15)(R14*8), Z10, Z10
	VPXORQ     Z12, Z12, Z12
	KMOVW      K1, K2
	VPGATHERQQ (R8)(Z10*1), K2, Z12
	VPSRLVQ    Z11, Z12, Z12
	VPXORQ     Z5, Z12, Z12
	VPANDNQ    Z12, Z6, Z13
	VPADDQ     Z7, Z13, Z13
	VPSLLVQ    Z4, Z26, Z14
	VPTERNLOGQ $0xfe, Z14, Z12, Z13 // or of the three
	VPANDNQ    Z6, Z13, Z13
	VPOPCNTQ   Z13, Z13
	VPADDQ     Z13, Z9, K1, Z9
	VPADDQ     Z8, Z3, Z3
	VPSUBQ     Z8, Z4, Z4
	VPCMPGTQ   Z28, Z4, K1, K1
	KORTESTW   K1, K1
	JNE        word

	VMOVDQU64 HEADER, Z2
	VPSRLQ    $56, Z2, Z3
	VPCMPEQQ  Z17, Z3, K1
	VPCMPEQQ  Z16, Z9, K1, K1   // the count may be in the table
	VPCMPEQQ  Z26, Z1, K2
	KORW      K1, K2, K1
	KMOVW     K1, AX
	SHLXQ     R14, AX, AX
	ORQ       AX, R9
	VPSRLQ    $8, Z2, Z2
	VPANDQ    Z21, Z2, Z2
	VPMULUDQ  Z2, Z9, Z9
	VPMOVQD   Z9, Y9
	VMOVDQU   Y9, (DI)(R14*4)
	ADDQ      $8, R14
	CMPQ      R14, R12
	JLT       lows
	VZEROUPPER
	MOVQ      R9, ret+40(FP)
	RET

decline:
	CMPQ SAMPLE, $0xffff
	JEQ  nextHighs
	MOVQ $-1, SIZE
	JMP  nextHighs
