/* SPDX-License-Identifier: MIT */
/*
 * Transposing a few columns of 32-bit words. A quad is four words. The loads put each quad in its
 * own 128 bits of a vector, so that no shuffle has to cross between those.
 */
#ifndef LT_BACKENDS_CPU_UKERNELS_QUADS_H
#define LT_BACKENDS_CPU_UKERNELS_QUADS_H

#include "cpu/ukernels/vector.h"

/* Loads the quad that lies `at` bytes into each of rows[0], rows[4] and so on. */
VECTOR_INLINE vf32 load_quads(const char *const *rows, int64_t at)
{
	vf32 quads;

#if defined(VECTOR_AVX512)
	quads = _mm512_castps128_ps512(_mm_loadu_ps((const float *)(rows[0] + at)));
	quads = _mm512_insertf32x4(quads, _mm_loadu_ps((const float *)(rows[4] + at)), 1);
	quads = _mm512_insertf32x4(quads, _mm_loadu_ps((const float *)(rows[8] + at)), 2);
	quads = _mm512_insertf32x4(quads, _mm_loadu_ps((const float *)(rows[12] + at)), 3);
#elif defined(VECTOR_AVX2)
	/* More of the processor's units can blend than can insert. */
	quads = _mm256_blend_ps(_mm256_castps128_ps256(_mm_loadu_ps((const float *)(rows[0] + at))),
				_mm256_broadcast_ps((const __m128 *)(rows[4] + at)), 0xf0);
#else
	for (int i = 0; i < LANES(vf32); i += 4)
		memcpy((float *)&quads + i, rows[i] + at, 4 * sizeof(float));
#endif
	return quads;
}

/* Interleaves two lanes of `a` and of `b`, from lane `first` on, within each quad. */
#define ZIP_QUAD(at) (at), VECTOR_BYTES / 4 + (at), (at) + 1, VECTOR_BYTES / 4 + (at) + 1
#if VECTOR_BYTES == 64
#define ZIP_LANES(at) ZIP_QUAD(at), ZIP_QUAD((at) + 4), ZIP_QUAD((at) + 8), ZIP_QUAD((at) + 12)
#elif VECTOR_BYTES == 32
#define ZIP_LANES(at) ZIP_QUAD(at), ZIP_QUAD((at) + 4)
#else
#define ZIP_LANES(at) ZIP_QUAD(at)
#endif
#define ZIP(a, b, first) __builtin_shufflevector(a, b, ZIP_LANES(first))

/* Turns the quads of rows 0, 1, 2 and 3, and of every fourth after those, into four columns. */
VECTOR_INLINE void transpose_quads(vf32 *columns, vf32 a, vf32 b, vf32 c, vf32 d)
{
	vf32 ac_low = ZIP(a, c, 0), ac_high = ZIP(a, c, 2);
	vf32 bd_low = ZIP(b, d, 0), bd_high = ZIP(b, d, 2);

	columns[0] = ZIP(ac_low, bd_low, 0);
	columns[1] = ZIP(ac_low, bd_low, 2);
	columns[2] = ZIP(ac_high, bd_high, 0);
	columns[3] = ZIP(ac_high, bd_high, 2);
}

/* Stores four columns, of as many rows as a vector has lanes, as rows. Strides are in bytes. */
VECTOR_INLINE void transpose_words(char *to, int64_t to_stride, const char *from, int64_t stride)
{
	const char *rows[LANES(vf32)];
	vf32 columns[4];

	UNROLLED
	for (int i = 0; i < LANES(vf32); i += 4)
		rows[i] = from + i * stride;
	transpose_quads(columns, load_quads(rows, 0), load_quads(rows, stride),
			load_quads(rows, 2 * stride), load_quads(rows, 3 * stride));
	UNROLLED
	for (int i = 0; i < 4; i++)
		vstore(to + i * to_stride, columns[i]);
}

#endif
