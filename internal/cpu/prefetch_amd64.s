//go:build !purego

#include "textflag.h"

// func Prefetch(addrs []*byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ  addrs_base+0(FP), SI
	MOVQ  addrs_len+8(FP), CX
	TESTQ CX, CX
	JZ    done

next:
	MOVQ       (SI), AX
	PREFETCHT0 (AX)
	ADDQ       $8, SI
	DECQ       CX
	JNZ        next

done:
	RET
