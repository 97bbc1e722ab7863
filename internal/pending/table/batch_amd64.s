//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Up to AHEAD values wait in a queue on the stack while their buckets load. One
// that finds its bucket full joins the queue again, for the next bucket.
#define AHEAD 64
#define QUEUED_AT(i)    0(SP)(i*8)
#define QUEUED_INDEX(i) 512(SP)(i*4)

#define T       DI
#define VALUES  SI
#define NEXT    R8  // the first value that has not joined the queue
#define HEAD    R9
#define TAIL    R12
#define BUCKETS R10
#define NETS    R11 // or 0
#define AT      BX  // the bucket's offset in bytes; that of its nets is half
#define INDEX   R13 // of the value

#define SETUP \
	MOVQ t+0(FP), T;                \
	MOVQ values_base+8(FP), VALUES; \
	MOVQ Table_buckets(T), BUCKETS; \
	MOVQ Table_nets(T), NETS;       \
	XORL NEXT, NEXT;                \
	XORL HEAD, HEAD;                \
	XORL TAIL, TAIL;                \
	JMP  next

// QUEUE goes on at next, once a value is done, or at further, if its bucket is
// full. It falls through with a value in Y0 and DX and its bucket in Y1 and Y2,
// or jumps to done.
#define QUEUE(fetchMore) \
further:                                        \
	ADDQ         $64, AT;                       \
	MOVQ         (Table_buckets+8)(T), AX;      \
	SHLQ         $6, AX;                        \
	XORL         CX, CX;                        \
	CMPQ         AT, AX;                        \
	CMOVQEQ      CX, AT;                        \
	JMP          join;                          \
next:                                           \
	CMPQ         NEXT, values_len+16(FP);       \
	JEQ          drain;                         \
	MOVQ         NEXT, INDEX;                   \
	INCQ         NEXT;                          \
	MOVQ         (VALUES)(INDEX*8), DX;         \
	XORQ         Table_seed(T), DX;             \
	MOVQ         $const_foldFactor, AX;         \
	MULXQ        AX, AX, DX;                    \
	XORQ         AX, DX;                        \
	MOVQ         $const_spreadFactor, AX;       \
	IMULQ        AX, DX;                        \
	MULXQ        (Table_buckets+8)(T), DX, AT;  \
	SHLQ         $6, AT;                        \
join:                                           \
	MOVL         TAIL, CX;                      \
	ANDL         $(AHEAD-1), CX;                \
	MOVQ         AT, QUEUED_AT(CX);             \
	MOVL         INDEX, QUEUED_INDEX(CX);       \
	PREFETCHT0   (BUCKETS)(AT*1);               \
	fetchMore;                                  \
	INCQ         TAIL;                          \
	CMPQ         TAIL, $AHEAD;                  \
	JLT          next;                          \
drain:                                          \
	CMPQ         HEAD, TAIL;                    \
	JEQ          done;                          \
	MOVL         HEAD, CX;                      \
	ANDL         $(AHEAD-1), CX;                \
	INCQ         HEAD;                          \
	MOVQ         QUEUED_AT(CX), AT;             \
	MOVL         QUEUED_INDEX(CX), INDEX;       \
	MOVQ         (VALUES)(INDEX*8), DX;         \
	VPBROADCASTQ (VALUES)(INDEX*8), Y0;         \
	VMOVDQU      (BUCKETS)(AT*1), Y1;           \
	VMOVDQU      32(BUCKETS)(AT*1), Y2

// SLOTS sets a bit in to for each slot of the bucket in Y1 and Y2 that equals y.
#define SLOTS(y, to) \
	VPCMPEQQ  y, Y1, Y3; \
	VPCMPEQQ  y, Y2, Y4; \
	VPACKSSDW Y4, Y3, Y3; \
	VPERMQ    $0xD8, Y3, Y3; \
	VMOVMSKPS Y3, to

#define NOTHING NOP

// func findAVX2(t *Table, values []uint64, nets *int32)
TEXT ·findAVX2(SB), 0, $768-40
	MOVQ nets+32(FP), R14
	SETUP
	QUEUE(NOTHING)
	MOVL  Table_zero(T), AX
	TESTQ DX, DX
	JZ    answer
	SLOTS(Y0, AX)
	TESTL AX, AX
	JNZ   found
	CMPQ  56(BUCKETS)(AT*1), $0
	JNE   further

answer:
	MOVL AX, (R14)(INDEX*4)
	JMP  next

found:
	TZCNTL AX, CX
	MOVL   $1, AX
	TESTQ  NETS, NETS
	JZ     answer
	SHRQ   $1, AT
	ADDQ   NETS, AT
	MOVL   (AT)(CX*4), AX
	JMP    answer

done:
	VZEROUPPER
	RET

#define FETCH_NETS \
	TESTQ      NETS, NETS; \
	JZ         3(PC);      \
	SHRQ       $1, AT;     \
	PREFETCHT0 (NETS)(AT*1)

// func changeAVX2(t *Table, values []uint64, by, kept int32) int
TEXT ·changeAVX2(SB), 0, $768-48
	XORL  R14, R14
	VPXOR Y5, Y5, Y5
	SETUP
	QUEUE(FETCH_NETS)
	LEAQ  Table_zero(T), AX
	TESTQ DX, DX
	JZ    net

	// The value's slot, if it has one, comes before any that is free.
	SLOTS(Y0, AX)
	SLOTS(Y5, CX)
	ORL    AX, CX
	JZ     further
	TZCNTL CX, CX
	CMPL   AX, $1
	ADCQ   $0, R14
	LEAQ   (BUCKETS)(AT*1), AX
	MOVQ   DX, (AX)(CX*8)
	TESTQ  NETS, NETS
	JZ     next
	SHRQ   $1, AT
	ADDQ   NETS, AT
	LEAQ   (AT)(CX*4), AX

net:
	MOVL (AX), DX
	ANDL kept+36(FP), DX
	ADDL by+32(FP), DX
	MOVL DX, (AX)
	JMP  next

done:
	MOVQ R14, ret+40(FP)
	VZEROUPPER
	RET
