/* SPDX-License-Identifier: MIT */
/* Running sums and products, in loops that the compiler vectorises across lines. */
#include "cpu/kernels/scan.h"

#include <stdlib.h>

/* Fewer lines than this are scanned one by one, with the total in a register. */
#define MIN_ABREAST 4

static bool goes_abreast(const struct scan_lines *lines)
{
	return lines->count >= MIN_ABREAST &&
	       (llabs(lines->out.across) < llabs(lines->out.along) || lines->length < MIN_ABREAST);
}

/* To add -0 changes nothing, not even the sign of a zero. */
#define DEFINE_SCAN(name, type, wide, operator, identity)                                          \
	static inline void name##_step(wide *restrict totals, type *out, int64_t out_stride,       \
				       const type *in, int64_t in_stride, int64_t count)           \
	{                                                                                          \
		for (int64_t i = 0; i < count; i++) {                                              \
			totals[i] = totals[i] operator(wide) in[i * in_stride];                    \
			out[i * out_stride] = (type)totals[i];                                     \
		}                                                                                  \
	}                                                                                          \
	static void name(const struct scan_lines *given)                                           \
	{                                                                                          \
		const struct scan_lines lines = *given;                                            \
		const type *in = (const type *)lines.in.data;                                      \
		type *out = (type *)lines.out.data;                                                \
		wide totals[MAX_SCAN_LINES];                                                       \
                                                                                                   \
		if (!goes_abreast(&lines)) {                                                       \
			for (int64_t i = 0; i < lines.count; i++) {                                \
				wide total = identity;                                             \
                                                                                                   \
				for (int64_t at = 0; at < lines.length; at++)                      \
					name##_step(                                               \
						&total,                                            \
						&out[i * lines.out.across + at * lines.out.along], \
						0, &in[i * lines.in.across + at * lines.in.along], \
						0, 1);                                             \
			}                                                                          \
			return;                                                                    \
		}                                                                                  \
		for (int64_t i = 0; i < lines.count; i++)                                          \
			totals[i] = identity;                                                      \
		for (int64_t at = 0; at < lines.length; at++) {                                    \
			if (lines.in.across == 1 && lines.out.across == 1)                         \
				name##_step(totals, &out[at * lines.out.along], 1,                 \
					    &in[at * lines.in.along], 1, lines.count);             \
			else                                                                       \
				name##_step(totals, &out[at * lines.out.along], lines.out.across,  \
					    &in[at * lines.in.along], lines.in.across,             \
					    lines.count);                                          \
		}                                                                                  \
	}

#define DEFINE_SCANS(name, type, wide)                   \
	DEFINE_SCAN(sum_##name, type, wide, +, -(wide)0) \
	DEFINE_SCAN(product_##name, type, wide, *, 1)

/* Integers wrap, and so are alike with a sign and without. */
DEFINE_SCANS(8, uint8_t, uint32_t)
DEFINE_SCANS(16, uint16_t, uint32_t)
DEFINE_SCANS(32, uint32_t, uint32_t)
DEFINE_SCANS(64, uint64_t, uint64_t)
DEFINE_SCANS(f32, float, double)
DEFINE_SCANS(f64, double, double)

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
