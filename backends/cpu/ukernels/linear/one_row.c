/* SPDX-License-Identifier: MIT */
/*
 * Multiplying one rounded row by packed blocks, as a language model does for each new token. Each
 * code is used once, so storing it unpacked would take longer than reading it from memory.
 */
#include "cpu/ukernels/linear/codes.h"
#include "cpu/ukernels/linear/dots.h"

/* Adds group `i` of the block, which is `group` of the slice, for the strip's rows from `row` on.
 */
VECTOR_INLINE void multiply_group(const struct encoding *encoding, enum dot dot,
				  const struct slice *slice, const char *block, int row, int i,
				  int64_t group, struct group_scales scales,
				  const struct integer_row *left, char *sums)
{
	const int length = group_length(encoding);
	vi32 products = (vi32)vsplat(vu32, left->starts[group]);

	UNROLLED
	for (int p = 0; p < length; p += 4)
		products = add_dots(dot, products, codes_of(encoding, block, row, i * length + p),
				    (vu32)vrepeat(left->values + group * length + p, 4), 0);
	scales = has_scales_inside(encoding) ?
			 scales_of_group(encoding, block, row, i, scales, middle_code(encoding)) :
			 scales_at(slice, group, row);
	add_group(dot, rounded_total(encoding), sums + 4L * row, products, scales, left, group);
}

/* The block is read in the order of its memory, which the hardware prefetcher needs. */
VECTOR_INLINE void multiply(const struct encoding *encoding, enum dot dot,
			    const struct slice *slice, const struct integer_row *left, char *sums,
			    struct read_ahead ahead)
{
	const int groups = encoding->elements / group_length(encoding);
	const int64_t end = (uint32_t)slice->depth / group_length(encoding);
	const int64_t lines = ceil_div((int64_t)encoding->bytes * PACKED_ROWS / groups, CACHE_LINE);
	const int64_t step = (uint32_t)ahead.bytes / (uint32_t)end;
	const char *block = slice->words;

	for (int64_t group = 0; group < end; block += (int64_t)encoding->bytes * PACKED_ROWS) {
		struct group_scales scales[STRIP_VECTORS];

		for (int v = 0; v < STRIP_VECTORS; v++)
			scales[v] = block_scales(encoding, block, v * WIDTH);
		UNROLLED
		for (int i = 0; i < groups; i++, group++, ahead.next += step) {
			for (int64_t line = 0; line < lines; line++)
				__builtin_prefetch(ahead.next + line * CACHE_LINE);
			/* GCC would gather a block's prefetches into one burst, which stalls. */
			__asm__ volatile("");
			NOT_UNROLLED
			for (int v = 0; v < STRIP_VECTORS; v++)
				multiply_group(encoding, dot, slice, block, v * WIDTH, i, group,
					       scales[v], left, sums);
		}
	}
}

/* The kernels that can never be chosen are left empty. */
VECTOR_INLINE bool is_compiled(const struct encoding *encoding, enum dot dot)
{
	return encoding->scaling != SCALING_NONE && (dot == DOT_DIRECT || code_bits(encoding) < 8);
}

#define DEFINE(name, dot, ...)                                                               \
	__attribute__((unused)) __VA_ARGS__ static void name##_##dot(                        \
		const struct slice *slice, const struct integer_row *row, char *sums,        \
		struct read_ahead ahead)                                                     \
	{                                                                                    \
		if (is_compiled(&encodings[ENCODING_##name], dot))                           \
			multiply(&encodings[ENCODING_##name], dot, slice, row, sums, ahead); \
	}
#define DEFINE_BOTH(name, ...) DEFINE(name, DOT_NARROW) DEFINE(name, DOT_DIRECT, MAY_USE_SDOT)
FOR_EACH_ENCODING(DEFINE_BOTH)

#define LIST_NARROW(name, ...) name##_DOT_NARROW,
#define LIST_DIRECT(name, ...) name##_DOT_DIRECT,
const struct one_row_kernels KERNELS(one_row) = { {
	[DOT_WIDE] = { NULL },
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	[DOT_NARROW] = { FOR_EACH_ENCODING(LIST_NARROW) },
#endif
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_NEON)
	[DOT_DIRECT] = { FOR_EACH_ENCODING(LIST_DIRECT) },
#endif
} };
