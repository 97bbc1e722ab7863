//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// func eliminateAVX2(rows, pending []equation) bool
//
// One equation's steps wait for each other, so all equations take turns, one step
// in each round. A round reads the list at DI, up to DX, and writes those that are
// still pending back at R9. An equation is one vector.
TEXT ·eliminateAVX2(SB), NOSPLIT, $0-49
	MOVQ     rows_base+0(FP), R8
	MOVQ     pending_base+24(FP), SI
	MOVQ     pending_len+32(FP), R9
	SHLQ     $5, R9
	ADDQ     SI, R9
	VPCMPEQQ X2, X2, X2
	VPERMQ   $0x80, Y2, Y2 // all of an equation but its start
	VPCMPEQQ Y3, Y3, Y3
	VPANDN   Y3, Y2, Y3
	VPSLLQ   $6, Y3, Y3    // subtracting this moves the start to the next block

round:
	MOVQ R9, DX
	MOVQ SI, DI
	MOVQ SI, R9
	CMPQ DI, DX
	JEQ  done
	PCALIGN $32

step:
	VMOVDQU (DI), Y0
	MOVQ    equation_start(DI), BX
	TZCNTQ  equation_low(DI), AX
	JCS     nextBlock

subtract:
	ANDQ    $-const_blockSlots, BX
	ADDQ    BX, AX
	SHLQ    $5, AX
	ADDQ    R8, AX
	VPAND   (AX), Y2, Y1
	VPXOR   Y1, Y0, Y0

	// An empty row has changed nothing, and is where the equation goes.
	LEAQ    equation__size(R9), BX
	CMPQ    equation_low(AX), $0
	CMOVQNE R9, AX
	CMOVQNE BX, R9
	VMOVDQU Y0, (AX)
	ADDQ    $equation__size, DI
	CMPQ    DI, DX
	JNE     step
	JMP     round

nextBlock:
	VPSRLDQ  $8, X0, X1
	VPSUBQ   Y3, Y0, Y0
	VPBLENDD $0x0f, Y1, Y0, Y0
	ADDQ     $const_blockSlots, BX
	TZCNTQ   equation_high(DI), AX
	JCC      subtract

done:
	CMPQ  DI, DX
	SETEQ ret+48(FP)
	VZEROUPPER
	RET
