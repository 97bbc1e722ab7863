//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Each value's bucket is found and prefetched AHEAD steps before it is read. A
// ring on the stack keeps its offset meanwhile.
#define AHEAD 64

#define T       DI
#define VALUES  SI
#define COUNT   R8
#define STEP    R9
#define BUCKETS R10
#define NETS    R11 // or 0
#define SPILL   R12 // in bytes
#define AT      BX  // the bucket's offset in bytes; that of its nets is half
#define V       R13

#define SETUP \
	MOVQ t+0(FP), T;                \
	MOVQ values_base+8(FP), VALUES; \
	MOVQ values_len+16(FP), COUNT;  \
	MOVQ Table_buckets(T), BUCKETS; \
	MOVQ Table_nets(T), NETS;       \
	MOVQ spill+40(FP), SPILL;       \
	SHLQ $6, SPILL;                 \
	MOVQ $-AHEAD, STEP

// FETCH starts a step. It leaves the bucket and the value that are due in AT and
// V, and starts to load the bucket of a later one, whose offset it passes to also in AX.
#define FETCH(also) \
	MOVL       STEP, CX;                      \
	ANDL       $(AHEAD-1), CX;                \
	MOVQ       (SP)(CX*8), AT;                \
	LEAQ       AHEAD(STEP), AX;               \
	CMPQ       AX, COUNT;                     \
	JGE        fetched;                       \
	MOVQ       (VALUES)(AX*8), DX;            \
	XORQ       Table_seed(T), DX;             \
	MOVQ       $const_foldFactor, AX;         \
	MULXQ      AX, AX, DX;                    \
	XORQ       AX, DX;                        \
	MOVQ       $const_spreadFactor, AX;       \
	IMULQ      AX, DX;                        \
	MULXQ      (Table_buckets+8)(T), DX, AX;  \
	SHLQ       $6, AX;                        \
	MOVQ       AX, (SP)(CX*8);                \
	LEAQ       (BUCKETS)(AX*1), DX;           \
	PREFETCHT0 (DX);                          \
	PREFETCHT0 (DX)(SPILL*1);                 \
	also;                                     \
fetched:                                      \
	CMPQ       STEP, $0;                      \
	JLT        next;                          \
	MOVQ       (VALUES)(STEP*8), V;           \
	VPBROADCASTQ (VALUES)(STEP*8), Y0

// SLOTS sets a bit in to for each slot of the bucket in Y1 and Y2 that equals y.
#define SLOTS(y, to) \
	VPCMPEQQ  y, Y1, Y3; \
	VPCMPEQQ  y, Y2, Y4; \
	VPACKSSDW Y4, Y3, Y3; \
	VPERMQ    $0xD8, Y3, Y3; \
	VMOVMSKPS Y3, to

#define LOAD_BUCKET \
	VMOVDQU (BUCKETS)(AT*1), Y1; \
	VMOVDQU 32(BUCKETS)(AT*1), Y2

#define NEXT_BUCKET \
	ADDQ    $64, AT;                 \
	MOVQ    (Table_buckets+8)(T), AX; \
	SHLQ    $6, AX;                  \
	XORL    CX, CX;                  \
	CMPQ    AT, AX;                  \
	CMOVQEQ CX, AT

#define NOTHING NOP

// func findAVX2(t *Table, values []uint64, nets *int32, spill int)
TEXT ·findAVX2(SB), NOSPLIT, $512-48
	SETUP
	MOVQ nets+32(FP), R14

step:
	FETCH(NOTHING)
	MOVL  Table_zero(T), AX
	TESTQ V, V
	JZ    answer

bucket:
	LOAD_BUCKET
	SLOTS(Y0, AX)
	TESTL AX, AX
	JNZ   found
	CMPQ  56(BUCKETS)(AT*1), $0
	JEQ   answer
	NEXT_BUCKET
	JMP   bucket

found:
	TZCNTL AX, CX
	MOVL   $1, AX
	TESTQ  NETS, NETS
	JZ     answer
	SHRQ   $1, AT
	ADDQ   NETS, AT
	MOVL   (AT)(CX*4), AX

answer:
	MOVL AX, (R14)(STEP*4)

next:
	INCQ STEP
	CMPQ STEP, COUNT
	JLT  step
	VZEROUPPER
	RET

// Without nets this fetches the bucket again, which is cheaper than a branch.
#define FETCH_NETS \
	SHRQ       $1, AX;   \
	ADDQ       NETS, AX; \
	TESTQ      NETS, NETS; \
	CMOVQEQ    DX, AX;   \
	PREFETCHT0 (AX)

// func changeAVX2(t *Table, values []uint64, by, kept int32, spill int) int
TEXT ·changeAVX2(SB), NOSPLIT, $512-56
	SETUP
	XORL  R14, R14
	VPXOR Y5, Y5, Y5

step:
	FETCH(FETCH_NETS)
	LEAQ  Table_zero(T), DX
	TESTQ V, V
	JZ    net

bucket:
	// The value's slot, if it has one, comes before any that is free.
	LOAD_BUCKET
	SLOTS(Y0, AX)
	SLOTS(Y5, CX)
	ORL  AX, CX
	JNZ  slot
	NEXT_BUCKET
	JMP  bucket

slot:
	TZCNTL CX, CX
	CMPL   AX, $1
	ADCQ   $0, R14
	LEAQ   (BUCKETS)(AT*1), DX
	MOVQ   V, (DX)(CX*8)
	TESTQ  NETS, NETS
	JZ     next
	SHRQ   $1, AT
	ADDQ   NETS, AT
	LEAQ   (AT)(CX*4), DX

net:
	MOVL (DX), AX
	ANDL kept+36(FP), AX
	ADDL by+32(FP), AX
	MOVL AX, (DX)

next:
	INCQ STEP
	CMPQ STEP, COUNT
	JLT  step
	MOVQ R14, ret+48(FP)
	VZEROUPPER
	RET
