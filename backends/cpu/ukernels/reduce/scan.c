/* SPDX-License-Identifier: MIT */
/* Running sums and products, in loops that the compiler vectorises across lines. */
#include "cpu/ukernels/reduce/scan.h"

#include <stdlib.h>

#define SCAN_INLINE static inline __attribute__((always_inline))

/* Fewer lines than this are scanned one by one, with the total in a register. */
#define MIN_SIDE_BY_SIDE 4

/* After each run of this many elements, a line prefetches one page ahead. */
#define RUN 8
#define PREFETCH_BYTES 4096

static bool goes_side_by_side(const struct scan_lines *lines)
{
	return lines->count >= MIN_SIDE_BY_SIDE &&
	       (llabs(lines->out.across) < llabs(lines->out.along) ||
		lines->length < MIN_SIDE_BY_SIDE);
}

/* Integers wrap, so the signed dtypes share the kernels of the unsigned ones. */
#define SCALAR uint8_t
#define TOTAL uint32_t
#define TYPED(name) name##_8
#include "cpu/ukernels/reduce/scan_typed.h"

#define SCALAR uint16_t
#define TOTAL uint32_t
#define TYPED(name) name##_16
#include "cpu/ukernels/reduce/scan_typed.h"

#define SCALAR uint32_t
#define TOTAL uint32_t
#define TYPED(name) name##_32
#include "cpu/ukernels/reduce/scan_typed.h"

#define SCALAR uint64_t
#define TOTAL uint64_t
#define TYPED(name) name##_64
#include "cpu/ukernels/reduce/scan_typed.h"

#define SCALAR float
#define TOTAL double
#define TYPED(name) name##_f32
#include "cpu/ukernels/reduce/scan_typed.h"

#define SCALAR double
#define TOTAL double
#define TYPED(name) name##_f64
#include "cpu/ukernels/reduce/scan_typed.h"

#define BY_DTYPE(name)                                                             \
	{                                                                          \
		[LT_I8] = name##_8, [LT_U8] = name##_8, [LT_I16] = name##_16,      \
		[LT_U16] = name##_16, [LT_I32] = name##_32, [LT_U32] = name##_32,  \
		[LT_I64] = name##_64, [LT_U64] = name##_64, [LT_F32] = name##_f32, \
		[LT_F64] = name##_f64                                              \
	}

const struct scan_kernels KERNELS(scan) = {
	.scan = { [FOLD_SUM] = BY_DTYPE(sum), [FOLD_PRODUCT] = BY_DTYPE(product) },
};
