// Work that takes time but no core (see idle.h).
#include "textflag.h"

#define IDLE \
	MOVQ ns+0(FP), AX \
	MOVQ $0, 0(SP)    \
	MOVQ AX, 8(SP)    \
again:                    \
	MOVQ $35, AX      \
	MOVQ SP, DI       \
	MOVQ SP, SI       \
	SYSCALL           \
	CMPQ AX, $-4      \
	JEQ  again        \
	RET

TEXT ·large(SB), NOSPLIT, $16-8
	IDLE

TEXT ·small(SB), NOSPLIT, $16-8
	IDLE

TEXT ·serial(SB), NOSPLIT, $16-8
	IDLE

TEXT ·locked(SB), NOSPLIT, $16-8
	IDLE
