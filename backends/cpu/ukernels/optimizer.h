/* SPDX-License-Identifier: MIT */
/* Keeping the compiler from rewriting a micro-kernel's loop. */
#ifndef LT_BACKENDS_CPU_UKERNELS_OPTIMIZER_H
#define LT_BACKENDS_CPU_UKERNELS_OPTIMIZER_H

/*
 * This emits no instruction. It hides a value's origin from GCC, which would otherwise transform
 * the loop until its registers spilled.
 */
#define HIDE_FROM_OPTIMIZER(integer) __asm__("" : "+r"(integer))

#endif
