/* SPDX-License-Identifier: MIT */
/*
 * Multiplying a few rows by packed blocks, as a language model does for each new token. Each code
 * is used so few times that storing it unpacked would take longer than reading it from memory.
 */
#include "cpu/ukernels/linear/codes.h"
#include "cpu/ukernels/linear/dots.h"

/* A taller tile would share the unpacking further, but is no faster. */
enum { MAX_HEIGHT = 4, MAX_TILED_ROWS = 32 };

/* One group of a block, for WIDTH of the strip's rows. */
struct group {
	const char *block;
	int row;
	int first;	/* its first element in the block */
	int64_t number; /* in the slice */
	struct group_scales scales;
};

/* Prefetches as large a part of a group's bytes as elements `first` to `end` - 1 are of it. */
VECTOR_INLINE void prefetch_part(const struct encoding *encoding, const char *upcoming, int first,
				 int end)
{
	const int length = group_length(encoding);
	const int64_t lines =
		ceil_div(encoding->bytes * PACKED_ROWS * length / encoding->elements, CACHE_LINE);
	const int64_t end_line = lines * end / length;

	UNROLLED
	for (int64_t line = lines * first / length; line < end_line; line++)
		__builtin_prefetch(upcoming + line * CACHE_LINE);
}

/* Adds one group of each of `vectors` vectors to the sums of `rows` rows. */
VECTOR_INLINE void add_rounded(const struct encoding *encoding, enum dot dot,
			       const struct group *groups, struct strip_rows left, int rows,
			       int vectors, const char *upcoming)
{
	const int length = group_length(encoding);
	const int64_t number = groups->number;
	vi32 products[MAX_HEIGHT][STRIP_VECTORS];

	UNROLLED
	for (int i = 0; i < rows * vectors; i++) {
		products[i / vectors][i % vectors] =
			(vi32)vsplat(vu32, row_at(dot, left.left, i / vectors)->starts[number]);
		KEEP_IN_REGISTER(products[i / vectors][i % vectors]);
	}
	UNROLLED
	for (int p = 0; p < length; p += 4) {
		if (vectors > 1)
			prefetch_part(encoding, upcoming, p, p + 4);
		UNROLLED
		for (int i = 0; i < rows * vectors; i++) {
			const struct group *group = &groups[i % vectors];
			const char *values = row_at(dot, left.left, i / vectors)->values;
			vi32 *sum = &products[i / vectors][i % vectors];

			*sum = add_dots(
				dot, *sum,
				codes_of(encoding, group->block, group->row, group->first + p),
				(vu32)vrepeat(values + number * length + p, 4), 0);
			if (vectors > 1)
				KEEP_IN_ORDER(*sum);
		}
	}
	UNROLLED
	for (int i = 0; i < rows * vectors; i++)
		add_group(dot, rounded_total(encoding),
			  left.sums + i / vectors * WORD_ROW + 4L * groups[i % vectors].row,
			  products[i / vectors][i % vectors], groups[i % vectors].scales,
			  row_at(dot, left.left, i / vectors), number);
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
VECTOR_INLINE void tile(const struct encoding *encoding, enum dot dot, const struct slice *slice,
			struct strip_rows left, struct read_ahead ahead, int rows)
{
	const int vectors = STRIP_VECTORS == 2 ? 2 : 1;
	const int zero = dot == DOT_NONE ? 0 : middle_code(encoding);
	const int count = encoding->elements / group_length(encoding);
	const int64_t end = (uint32_t)slice->depth / group_length(encoding);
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
			/* Otherwise add_rounded() spreads the prefetches over its steps. */
			if (dot == DOT_NONE || vectors == 1)
				prefetch_part(encoding, ahead.next, 0, group_length(encoding));
			/* GCC would gather a block's prefetches into one burst, which stalls. */
			__asm__ volatile("");
			NOT_UNROLLED
			for (int first = 0; first < STRIP_VECTORS; first += vectors) {
				UNROLLED
				for (int v = 0; v < vectors; v++)
					groups[v] = group_at(encoding, slice, block,
							     (first + v) * WIDTH, i, number,
							     scales[first + v], zero);
				if (dot == DOT_NONE)
					add_floats(encoding, groups, (const float *)left.left,
						   totals);
				else
					add_rounded(encoding, dot, groups, left, rows, vectors,
						    ahead.next);
			}
		}
	}
	for (int v = 0; dot == DOT_NONE && v < STRIP_VECTORS; v++)
		vstore(left.sums + v * VECTOR_BYTES,
		       totals[v] + vload(vf32, left.sums + v * VECTOR_BYTES));
}

/* Returns the most rows for which one pass is faster than two. */
VECTOR_INLINE int most_rows(const struct encoding *encoding, enum dot dot)
{
	if (encoding->scaling == SCALING_NONE)
		return 0;
#ifdef VECTOR_AVX512
	/* A strip is only two sums here, so the unpacking fits in the waits for them. */
	if (dot == DOT_NONE)
		return 1;
	/* Each tile unpacks the codes again, which must therefore be cheap. */
	if (dot == DOT_DIRECT && encoding->elements == group_length(encoding) &&
	    !encoding->high.width)
		return MAX_TILED_ROWS;
#endif
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	if (dot == DOT_NARROW)
		return code_bits(encoding) < 8;
#endif
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_NEON)
	if (dot == DOT_DIRECT)
		return encoding->low.width < 8;
#endif
	return 0;
}

VECTOR_INLINE void multiply(const struct encoding *encoding, enum dot dot,
			    const struct slice *slice, struct strip_rows rows,
			    struct read_ahead ahead)
{
	if (most_rows(encoding, dot) == 1)
		tile(encoding, dot, slice, rows, ahead, 1);
	if (most_rows(encoding, dot) <= 1)
		return;
	ahead.bytes = (uint32_t)ahead.bytes / (uint32_t)ceil_div(rows.count, MAX_HEIGHT);
	for (; rows.count > 0; rows = rows_from(rows, MAX_HEIGHT)) {
		UNROLLED
		for (int height = MAX_HEIGHT; height > 0; height--)
			if (height == min64(rows.count, MAX_HEIGHT))
				tile(encoding, dot, slice, rows, ahead, height);
		ahead.next += ahead.bytes;
	}
}

#define DEFINE(function, name, dot, ...)                                                           \
	__VA_ARGS__ static void function##_##name(const struct slice *slice,                       \
						  struct strip_rows rows, struct read_ahead ahead) \
	{                                                                                          \
		multiply(&encodings[ENCODING_##name], dot, slice, rows, ahead);                    \
	}
#define DEFINE_ALL(name, ...)                          \
	DEFINE(narrow, name, DOT_NARROW)               \
	DEFINE(direct, name, DOT_DIRECT, MAY_USE_SDOT) \
	DEFINE(floats, name, DOT_NONE)
FOR_EACH_ENCODING(DEFINE_ALL)

#define LIST(name, ...)                                     \
	[ENCODING_##name] = { [DOT_NARROW] = narrow_##name, \
			      [DOT_DIRECT] = direct_##name, \
			      [DOT_NONE] = floats_##name },

static few_rows_kernel *choose(enum encoding_id encoding, enum dot dot, int64_t rows)
{
	static few_rows_kernel *const kernels[][DOT_KINDS] = { FOR_EACH_ENCODING(LIST) };

	/* One row by whole bytes only waits for memory, which two passes keep busier. */
	if (rows == 1 && dot != DOT_NONE && encodings[encoding].low.width == 8)
		return NULL;
	return rows <= most_rows(&encodings[encoding], dot) ? kernels[encoding][dot] : NULL;
}

const struct few_rows_kernels KERNELS(few_rows) = { choose };
