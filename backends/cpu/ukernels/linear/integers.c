/* SPDX-License-Identifier: MIT */
/* Multiplying rows of bytes by a slice of codes, and preparing such rows. */
#include <math.h>

#include "cpu/ukernels/linear/dots.h"

/*
 * Returns the steps that one turn of a tile's loop adds. Unrolling a tile of many sums would gain
 * nothing, and makes GCC spill them.
 */
VECTOR_INLINE int steps_per_turn(enum dot dot, int sums)
{
	return dot == DOT_WIDE || sums <= 8 ? MIN_GROUP : 4;
}

/* Adds one turn's steps. `values` points into the first row of the left operand. */
VECTOR_INLINE void add_steps(enum dot dot, vi32 sums[][TILE_SUMS], const char *words,
			     const char *values, int rows, int vectors)
{
	const int count = steps_per_turn(dot, rows * vectors) / 4;

	UNROLLED
	for (int step = 0; step < count * value_bytes_of(dot); step++) {
		int word = step % count;

		UNROLLED
		for (int i = 0; i < rows; i++) {
			vu32 left =
				(vu32)vrepeat(values + i * integer_row_bytes(dot) + 4L * step, 4);

			UNROLLED
			for (int v = 0; v < vectors; v++)
				sums[i][v] = add_dots(
					dot, sums[i][v],
					vload(vu32, words + word * WORD_ROW + v * VECTOR_BYTES),
					left, step != word);
		}
	}
}

VECTOR_INLINE void add_groups(enum dot dot, enum integer_total total, vi32 products[][TILE_SUMS],
			      const struct slice *slice, struct strip_rows left, int64_t group,
			      int first, int rows, int vectors)
{
	UNROLLED
	for (int v = 0; v < vectors; v++) {
		struct group_scales scales = scales_at(slice, group, first + v * WIDTH);

		UNROLLED
		for (int i = 0; i < rows; i++)
			add_group(dot, total,
				  left.sums + i * WORD_ROW + 4L * first + v * VECTOR_BYTES,
				  products[i][v], scales, row_at(dot, left.left, i), group);
	}
}

VECTOR_INLINE void tile(enum dot dot, const struct slice *slice, struct strip_rows left,
			enum integer_total total, int first, struct prefetcher *prefetcher,
			int rows, int vectors)
{
	const char *words = slice->words + 4L * first, *values = row_at(dot, left.left, 0)->values;
	const int64_t group_bytes = (int64_t)slice->group * PACKED_ROWS;
	const int64_t steps = steps_per_turn(dot, rows * vectors);
	const char *end = words + (int64_t)slice->depth * PACKED_ROWS;

	for (int64_t group = 0; words < end; group++) {
		const char *group_end = words + group_bytes;
		vi32 products[TILE_ROWS][TILE_SUMS];

		prefetch_turn(prefetcher);
		UNROLLED
		for (int i = 0; i < rows * vectors; i++) {
			products[i / vectors][i % vectors] = (vi32)vsplat(
				vu32, row_at(dot, left.left, i / vectors)->starts[group]);
			/* If two sums began as one value, GCC would copy them at every step. */
			KEEP_IN_REGISTER(products[i / vectors][i % vectors]);
		}
		NOT_UNROLLED
		do {
			add_steps(dot, products, words, values, rows, vectors);
			words += steps * PACKED_ROWS;
			values += steps * value_bytes_of(dot);
		} while (words < group_end);
		if (dot == DOT_DIRECT_U8 || (dot != DOT_NARROW && total == TOTAL_EXACT))
			add_groups(dot, TOTAL_EXACT, products, slice, left, group, first, rows,
				   vectors);
		else if (total == TOTAL_SCALED)
			add_groups(dot, TOTAL_SCALED, products, slice, left, group, first, rows,
				   vectors);
		else
			add_groups(dot, TOTAL_SHIFTED, products, slice, left, group, first, rows,
				   vectors);
	}
}

#define DEFINE_MULTIPLY(name, dot, ...)                                                         \
	__attribute__((unused)) __VA_ARGS__ static void name(                                   \
		const struct slice *slice, struct strip_rows rows, enum integer_total total,    \
		struct read_ahead ahead)                                                        \
	{                                                                                       \
		struct prefetcher prefetcher =                                                  \
			prefetcher_for(ahead, (uint32_t)slice->depth / (uint32_t)slice->group * \
						      count_tiles(rows.count));                 \
                                                                                                \
		FOR_EACH_TILE(rows.count, row, height, first,                                   \
			      tile(dot, slice, rows_from(rows, row), total, first, &prefetcher, \
				   height, tile_vectors(height)));                              \
	}
DEFINE_MULTIPLY(multiply_wide, DOT_WIDE)
DEFINE_MULTIPLY(multiply_narrow, DOT_NARROW)
DEFINE_MULTIPLY(multiply_direct, DOT_DIRECT, MAY_USE_SDOT)
DEFINE_MULTIPLY(multiply_direct_u8, DOT_DIRECT_U8, MAY_USE_SDOT)

/*
 * A 16-bit sum takes half of a group's products. It may wrap on the way, but must end in range, as
 * 16 products of 16 and 127 do, or 8 of 32 and 127.
 */
static const struct integer_kernel kernels[] = {
#if defined(VECTOR_AVX512)
	{ FEATURE_AVX512_VNNI, 8, SLICE_DEPTH, DOT_DIRECT, multiply_direct },
	{ FEATURE_AVX512_VNNI, 8, SLICE_DEPTH, DOT_DIRECT_U8, multiply_direct_u8, 128, true },
#elif defined(VECTOR_AVX2)
	{ FEATURE_AVX_VNNI, 8, SLICE_DEPTH, DOT_DIRECT, multiply_direct },
	{ FEATURE_AVX_VNNI, 8, SLICE_DEPTH, DOT_DIRECT_U8, multiply_direct_u8, 128, true },
#elif defined(VECTOR_NEON)
	{ FEATURE_NEON_DOT, 8, SLICE_DEPTH, DOT_DIRECT, multiply_direct, 128 },
	{ FEATURE_NEON_DOT, 8, SLICE_DEPTH, DOT_DIRECT_U8, multiply_direct_u8 },
#endif
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	{ 0, 5, 32, DOT_NARROW, multiply_narrow },
	{ 0, 6, 16, DOT_NARROW, multiply_narrow },
#endif
	{ 0, 8, SLICE_DEPTH, DOT_WIDE, multiply_wide },
};

/*
 * Stores `count` values from step `p` on, and what their group's sums start from. Returns the sum
 * of the values.
 */
VECTOR_INLINE int store_group(struct integer_row *row, int group, int p, const int8_t *from,
			      int count, struct integer_form form)
{
	typedef int16_t pairs __attribute__((vector_size(MIN_GROUP)));
	typedef uint16_t unsigned_pairs __attribute__((vector_size(MIN_GROUP)));
	const int16_t mask = form.is_unsigned ? 0xff : -1;
	pairs sums = { 0 };
	int low, high;

	for (int i = 0; i < count; i += MIN_GROUP) {
		pairs both, widened[2];

		memcpy(&both, from + i, sizeof(both));
		widened[0] = (pairs)((unsigned_pairs)both << 8) >> 8;
		widened[1] = both >> 8;
		widened[0] &= mask;
		widened[1] &= mask;
		if (form.kernel->dot != DOT_WIDE)
			memcpy(row->values + p + i, &both, sizeof(both));
		else
			memcpy(row->values + 2L * (p + i), widened, sizeof(widened));
		sums += widened[0] + widened[1];
	}
	sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
	sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1, 6, 7, 4, 5);
	low = sums[0];
	high = sums[1];
	if (form.kernel->dot == DOT_NARROW)
		row->starts[group] = (uint16_t)(-form.zero * low) | (uint32_t)(-form.zero * high)
									    << 16;
	else
		row->starts[group] = (form.kernel->own_zero - form.zero) * (low + high);
	return low + high;
}

/* Rounds ROUNDED_GROUP floats, and returns their scale. That is NaN unless all are finite. */
VECTOR_INLINE float round_group(int8_t *restrict to, const float *restrict from)
{
	/* Adding this leaves a whole number in the low bits. */
	const float rounder = 0x1.8p23f;
	int32_t bits[ROUNDED_GROUP], largest = 0;
	float scale, divisor, steps[ROUNDED_GROUP];

	/* Magnitudes are in the order of their bits, with NaN above the rest. */
	memcpy(bits, from, sizeof(bits));
	for (int i = 0; i < ROUNDED_GROUP; i++)
		largest = (bits[i] & INT32_MAX) > largest ? bits[i] & INT32_MAX : largest;
	memcpy(&scale, &largest, sizeof(scale));
	scale = isfinite(scale) ? scale / INT8_MAX : NAN;
	divisor = scale > 0 ? scale : 1;
	for (int i = 0; i < ROUNDED_GROUP; i += WIDTH)
		vstore(steps + i,
		       vmin(vmax(vload(vf32, from + i) / divisor, vsplat(vf32, -INT8_MAX)),
			    vsplat(vf32, INT8_MAX)) +
			       rounder);
	memcpy(bits, steps, sizeof(bits));
	for (int i = 0; i < ROUNDED_GROUP; i++)
		to[i] = (int8_t)bits[i];
	return scale;
}

static void round_row(struct integer_row *row, const float *from, int depth,
		      struct integer_form form)
{
	for (int p = 0, group = 0; p < depth; p += ROUNDED_GROUP) {
		int8_t values[ROUNDED_GROUP];
		float scale = round_group(values, from + p);

		for (int i = 0; i < ROUNDED_GROUP; i += form.group, group++) {
			int sum = store_group(row, group, p + i, values + i, form.group, form);

			row->scales[group] = scale;
			row->sums[group] = (float)sum * scale;
		}
	}
}

static void take_row(struct integer_row *row, const void *from, int depth, struct integer_form form)
{
	store_group(row, 0, 0, from, depth, form);
}

const struct integer_strip_kernels KERNELS(integer_strip) = { kernels, round_row, take_row };
