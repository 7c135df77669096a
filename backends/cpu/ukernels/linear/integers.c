/* SPDX-License-Identifier: MIT */
/* Multiplying rows of i8 by a slice of codes, and preparing such rows. */
#include <math.h>

#include "cpu/ukernels/linear/words.h"

/* These are the ways to add four products of a code and an i8 to each 32-bit lane. */
enum dot {
	/*
	 * Widens the codes to 16 bits, and takes the rows as i16. Every instruction set has this.
	 */
	DOT_WIDE,
	/* x86's PMADDUBSW, with two 16-bit sums in a lane. It is twice as fast, for short codes. */
	DOT_NARROW,
	/* x86's VPDPBUSD, or Arm's SDOT. */
	DOT_DIRECT,
};

#if defined(VECTOR_AVX512)
#define X86(name, a, b) (vi32) _mm512_##name((__m512i)(a), (__m512i)(b))
#elif defined(VECTOR_AVX2)
#define X86(name, a, b) (vi32) _mm256_##name((__m256i)(a), (__m256i)(b))
#elif defined(VECTOR_SSE2)
#define X86(name, a, b) (vi32) _mm_##name((__m128i)(a), (__m128i)(b))
#endif

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

/* GNU as allows SDOT after a directive, and Clang 14 only in a function with an attribute. */
#if defined(VECTOR_NEON) && defined(__clang__)
#define ALLOW_SDOT ""
#define MAY_USE_SDOT __attribute__((target("dotprod")))
#else
#define ALLOW_SDOT ".arch_extension dotprod"
#define MAY_USE_SDOT
#endif

/* Multiplies 16-bit integers, and adds the two products in each lane. */
VECTOR_INLINE vi32 dot_pairs(vi16 a, vi16 b)
{
#if defined(X86)
	return X86(madd_epi16, a, b);
#elif defined(VECTOR_NEON)
	return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#else
	return ((vi32)((vu32)a << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16) +
	       ((vi32)a >> 16) * ((vi32)b >> 16);
#endif
}

/*
 * The instructions are written out, since this file is compiled for the set without its features.
 */
VECTOR_INLINE vi32 dot_direct(vi32 sums, vu32 codes, vu32 values)
{
#if defined(VECTOR_AVX512)
	__asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(values));
#elif defined(VECTOR_AVX2)
	__asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(values));
#elif defined(VECTOR_NEON)
	/* SDOT takes signed codes, so it is given q - 128. */
	__asm__(ALLOW_SDOT "\n\tsdot %0.4s, %1.16b, %2.16b"
		: "+w"(sums)
		: "w"(codes ^ 0x80808080), "w"(values));
#endif
	return sums;
}

/* `half` is 0, except for the odd elements in DOT_WIDE. */
VECTOR_INLINE vi32 add_dots(enum dot dot, vi32 sums, vu32 codes, vu32 values, int half)
{
	if (dot == DOT_DIRECT)
		return dot_direct(sums, codes, values);
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	if (dot == DOT_NARROW)
		sums = (vi32)((vi16)sums + (vi16)X86(maddubs_epi16, codes, values));
	else
#endif
		sums += dot_pairs((vi16)(half ? (vu16)codes >> 8 : (vu16)codes & 0xff),
				  (vi16)values);
	/*
	 * Without this the compiler would add the products up as a tree, and run out of registers.
	 */
	KEEP_IN_REGISTER(sums);
	return sums;
}

VECTOR_INLINE int value_bytes_of(enum dot dot)
{
	return dot == DOT_WIDE ? 2 : 1;
}

VECTOR_INLINE const struct integer_row *row_at(enum dot dot, const char *left, int row)
{
	return (const void *)(left + row * integer_row_bytes(value_bytes_of(dot)));
}

/* Adds MIN_GROUP steps. `values` points into the first row of the left operand. */
VECTOR_INLINE void add_steps(enum dot dot, vi32 sums[][TILE_SUMS], const char *words,
			     const char *values, int rows, int vectors)
{
	UNROLLED
	for (int step = 0; step < MIN_GROUP / 4 * value_bytes_of(dot); step++) {
		int word = step % (MIN_GROUP / 4);

		UNROLLED
		for (int i = 0; i < rows; i++) {
			vu32 left = (vu32)vrepeat(
				values + i * integer_row_bytes(value_bytes_of(dot)) + 4L * step, 4);

			UNROLLED
			for (int v = 0; v < vectors; v++)
				sums[i][v] = add_dots(
					dot, sums[i][v],
					vload(vu32, words + word * WORD_ROW + v * VECTOR_BYTES),
					left, step != word);
		}
	}
}

/* Adds one group's products to the running sums of a row of the left operand. */
VECTOR_INLINE void add_group(enum dot dot, enum integer_total total, char *sums, vi32 products,
			     const struct slice *slice, const struct integer_row *left,
			     int64_t group, int first)
{
	vf32 before, scale;

	if (dot == DOT_NARROW) {
		products = dot_pairs((vi16)products, vsplat(vi16, 1));
	} else if (total == TOTAL_EXACT) {
		vstore(sums, vload(vu32, sums) + (vu32)products);
		return;
	}
	before = vload(vf32, sums);
	if (total == TOTAL_SHIFTED)
		before = vfma(vload(vf32, &slice->shifts[group][first]),
			      vsplat(vf32, left->sums[group]), before);
	scale = vload(vf32, &slice->scales[group][first]) * left->scales[group];
	vstore(sums, vfma(__builtin_convertvector(products, vf32), scale, before));
}

VECTOR_INLINE void tile(enum dot dot, const struct slice *slice, struct strip_rows left,
			enum integer_total total, int first, struct prefetcher *prefetcher,
			int rows, int vectors)
{
	const char *words = slice->words + 4L * first, *values = row_at(dot, left.left, 0)->values;
	const int64_t group_bytes = (int64_t)slice->group * PACKED_ROWS;
	const char *end = words + (int64_t)slice->depth * PACKED_ROWS;

	for (int64_t group = 0; words < end; group++) {
		const char *group_end = words + group_bytes;
		vi32 products[TILE_ROWS][TILE_SUMS];

		prefetch_turn(prefetcher);
		UNROLLED
		for (int i = 0; i < rows * vectors; i++)
			products[i / vectors][i % vectors] = (vi32)vsplat(
				vu32, row_at(dot, left.left, i / vectors)->starts[group]);
		NOT_UNROLLED
		do {
			add_steps(dot, products, words, values, rows, vectors);
			words += (int64_t)MIN_GROUP * PACKED_ROWS;
			values += (int64_t)MIN_GROUP * value_bytes_of(dot);
		} while (words < group_end);
		UNROLLED
		for (int i = 0; i < rows; i++) {
			UNROLLED
			for (int v = 0; v < vectors; v++)
				add_group(dot, total,
					  left.sums + i * WORD_ROW + 4L * first + v * VECTOR_BYTES,
					  products[i][v], slice, row_at(dot, left.left, i), group,
					  first + v * WIDTH);
		}
	}
}

#define DEFINE_MULTIPLY(name, dot, ...)                                                      \
	__attribute__((unused)) __VA_ARGS__ static void name(                                \
		const struct slice *slice, struct strip_rows rows, enum integer_total total, \
		struct read_ahead ahead)                                                     \
	{                                                                                    \
		struct prefetcher prefetcher =                                               \
			prefetcher_for(ahead, multiply_turns(slice, rows.count));            \
                                                                                             \
		FOR_EACH_TILE(rows, height, first,                                           \
			      tile(dot, slice, rows, total, first, &prefetcher, height,      \
				   tile_vectors(height)));                                   \
	}
DEFINE_MULTIPLY(multiply_wide, DOT_WIDE)
DEFINE_MULTIPLY(multiply_narrow, DOT_NARROW)
DEFINE_MULTIPLY(multiply_direct, DOT_DIRECT, MAY_USE_SDOT)

/*
 * A 16-bit sum takes half of a group's products. It may wrap on the way, but must end in range, as
 * 16 products of 16 and 127 do, or 8 of 32 and 127.
 */
static const struct integer_kernel kernels[] = {
#if defined(VECTOR_AVX512)
	{ FEATURE_AVX512_VNNI, 8, SLICE_DEPTH, 1, multiply_direct },
#elif defined(VECTOR_AVX2)
	{ FEATURE_AVX_VNNI, 8, SLICE_DEPTH, 1, multiply_direct },
#elif defined(VECTOR_NEON)
	{ FEATURE_NEON_DOT, 8, SLICE_DEPTH, 1, multiply_direct, .own_zero = 128 },
#endif
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	{ 0, 5, 32, 1, multiply_narrow },
	{ 0, 6, 16, 1, multiply_narrow },
#endif
	{ 0, 8, SLICE_DEPTH, 2, multiply_wide },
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
	pairs sums = { 0 };
	int low, high;

	for (int i = 0; i < count; i += MIN_GROUP) {
		pairs both, widened[2];

		memcpy(&both, from + i, sizeof(both));
		widened[0] = (pairs)((unsigned_pairs)both << 8) >> 8;
		widened[1] = both >> 8;
		if (form.kernel->value_bytes == 1)
			memcpy(row->values + p + i, &both, sizeof(both));
		else
			memcpy(row->values + 2L * (p + i), widened, sizeof(widened));
		sums += widened[0] + widened[1];
	}
	sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
	sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1, 6, 7, 4, 5);
	low = sums[0];
	high = sums[1];
	/* Only DOT_NARROW cannot take whole bytes. */
	if (form.kernel->code_bits < 8)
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

static void take_row(struct integer_row *row, const int8_t *from, int depth,
		     struct integer_form form)
{
	store_group(row, 0, 0, from, depth, form);
}

const struct integer_strip_kernels KERNELS(integer_strip) = { kernels, round_row, take_row };
