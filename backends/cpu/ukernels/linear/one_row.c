/* SPDX-License-Identifier: MIT */
/*
 * Multiplying one row by packed blocks, as a language model does for each new token. Each code is
 * used once, so storing it unpacked would take longer than reading it from memory.
 */
#include "cpu/ukernels/linear/codes.h"
#include "cpu/ukernels/linear/dots.h"

/* This stands for a row of floats, where a kind of dot product is expected. */
#define DOT_NONE DOT_KINDS

/* One group of a block, for WIDTH of the strip's rows. */
struct group {
	const char *block;
	int row;
	int first;	/* its first element in the block */
	int64_t number; /* in the slice */
	struct group_scales scales;
};

VECTOR_INLINE void add_rounded(const struct encoding *encoding, enum dot dot, struct group group,
			       const struct integer_row *left, char *sums)
{
	const int length = group_length(encoding);
	vi32 products = (vi32)vsplat(vu32, left->starts[group.number]);

	UNROLLED
	for (int p = 0; p < length; p += 4)
		products = add_dots(dot, products,
				    codes_of(encoding, group.block, group.row, group.first + p),
				    (vu32)vrepeat(left->values + group.number * length + p, 4), 0);
	add_group(dot, rounded_total(encoding), sums + 4L * group.row, products, group.scales, left,
		  group.number);
}

VECTOR_INLINE void add_floats(const struct encoding *encoding, const struct group *groups,
			      const float *left, vf32 *sums)
{
	const int length = group_length(encoding);

	left += groups->number * length;
	UNROLLED
	for (int p = 0; p < length; p++) {
		UNROLLED
		for (int v = 0; v < STRIP_VECTORS; v++) {
			vu32 codes = codes_of(encoding, groups->block, v * WIDTH,
					      groups->first + (p & -4));

			sums[v] = vfma(vsplat(vf32, left[p]),
				       decode_code(form_of_codes(encoding), codes, p % 4,
						   groups[v].scales),
				       sums[v]);
		}
	}
}

VECTOR_INLINE struct group group_at(const struct encoding *encoding, const struct slice *slice,
				    const char *block, int row, int i, int64_t number,
				    struct group_scales of_block, int zero)
{
	return (struct group){ block, row, i * group_length(encoding), number,
			       has_scales_inside(encoding) ?
				       scales_of_group(encoding, block, row, i, of_block, zero) :
				       scales_at(slice, number, row) };
}

/* A block is read in the order of its memory, which the hardware prefetcher needs. */
VECTOR_INLINE void multiply(const struct encoding *encoding, enum dot dot,
			    const struct slice *slice, const char *left, char *sums,
			    struct read_ahead ahead)
{
	const int count = encoding->elements / group_length(encoding);
	const int64_t end = (uint32_t)slice->depth / group_length(encoding);
	const int64_t lines = ceil_div((int64_t)encoding->bytes * PACKED_ROWS / count, CACHE_LINE);
	const int64_t step = (uint32_t)ahead.bytes / (uint32_t)end;
	const char *block = slice->words;
	vf32 totals[STRIP_VECTORS] = { 0 };

	for (int64_t number = 0; number < end; block += (int64_t)encoding->bytes * PACKED_ROWS) {
		struct group_scales scales[STRIP_VECTORS];
		struct group groups[STRIP_VECTORS];

		for (int v = 0; v < STRIP_VECTORS; v++)
			scales[v] = block_scales(encoding, block, v * WIDTH);
		UNROLLED
		for (int i = 0; i < count; i++, number++, ahead.next += step) {
			for (int64_t line = 0; line < lines; line++)
				__builtin_prefetch(ahead.next + line * CACHE_LINE);
			/* GCC would gather a block's prefetches into one burst, which stalls. */
			__asm__ volatile("");
			if (dot == DOT_NONE) {
				for (int v = 0; v < STRIP_VECTORS; v++)
					groups[v] = group_at(encoding, slice, block, v * WIDTH, i,
							     number, scales[v], 0);
				add_floats(encoding, groups, (const float *)left, totals);
				continue;
			}
			NOT_UNROLLED
			for (int v = 0; v < STRIP_VECTORS; v++)
				add_rounded(encoding, dot,
					    group_at(encoding, slice, block, v * WIDTH, i, number,
						     scales[v], middle_code(encoding)),
					    (const struct integer_row *)left, sums);
		}
	}
	for (int v = 0; dot == DOT_NONE && v < STRIP_VECTORS; v++)
		vstore(sums + v * VECTOR_BYTES, totals[v] + vload(vf32, sums + v * VECTOR_BYTES));
}

/* The kernels that can never be chosen are left empty. */
VECTOR_INLINE bool is_compiled(const struct encoding *encoding, enum dot dot)
{
	if (encoding->scaling == SCALING_NONE)
		return false;
	return dot == DOT_NONE ||
	       (dot == DOT_NARROW ? code_bits(encoding) : encoding->low.width) < 8;
}

#define DEFINE(function, name, dot, ...)                                                         \
	__attribute__((unused)) __VA_ARGS__ static void function##_##name(                       \
		const struct slice *slice, const char *row, char *sums, struct read_ahead ahead) \
	{                                                                                        \
		if (is_compiled(&encodings[ENCODING_##name], dot))                               \
			multiply(&encodings[ENCODING_##name], dot, slice, row, sums, ahead);     \
	}
#define DEFINE_ALL(name, ...)                          \
	DEFINE(narrow, name, DOT_NARROW)               \
	DEFINE(direct, name, DOT_DIRECT, MAY_USE_SDOT) \
	DEFINE(floats, name, DOT_NONE)
FOR_EACH_ENCODING(DEFINE_ALL)

#define LIST_NARROW(name, ...) narrow_##name,
#define LIST_DIRECT(name, ...) direct_##name,
#define LIST_FLOATS(name, ...) floats_##name,
const struct one_row_kernels KERNELS(one_row) = {
	.rounded[DOT_WIDE] = { NULL },
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	.rounded[DOT_NARROW] = { FOR_EACH_ENCODING(LIST_NARROW) },
#endif
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_NEON)
	.rounded[DOT_DIRECT] = { FOR_EACH_ENCODING(LIST_DIRECT) },
#endif
#ifdef VECTOR_AVX512
	/* A strip is only two sums here, so the unpacking fits in the waits for them. */
	.floats = { FOR_EACH_ENCODING(LIST_FLOATS) },
#endif
};
