/* SPDX-License-Identifier: MIT */
/* Moving the marked lanes of a vector to one end, on processors that can permute lanes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_SORT_SEPARATE_H
#define LT_BACKENDS_CPU_UKERNELS_SORT_SEPARATE_H

#include "cpu/ukernels/lanes.h"

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
#define CAN_SEPARATE

/*
 * Entry m moves the lanes whose bits are clear in m to the front and the others to the back, and
 * keeps each group in order. Its digit i, in hexadecimal, is the lane that goes to place i.
 */
#define PLACE(m, lane)                                             \
	((m) >> (lane)&1 ? 8 - __builtin_popcount((m) >> (lane)) : \
			   __builtin_popcount(~(m) & ((1 << (lane)) - 1)))
#define DIGIT(m, lane) ((uint32_t)(lane) << 4 * PLACE(m, lane))
#define ENTRY(m)                                                                             \
	(DIGIT(m, 1) | DIGIT(m, 2) | DIGIT(m, 3) | DIGIT(m, 4) | DIGIT(m, 5) | DIGIT(m, 6) | \
	 DIGIT(m, 7))
#define ENTRIES_4(m) ENTRY(m), ENTRY((m) + 1), ENTRY((m) + 2), ENTRY((m) + 3)
#define ENTRIES_16(m) ENTRIES_4(m), ENTRIES_4((m) + 4), ENTRIES_4((m) + 8), ENTRIES_4((m) + 12)
#define ENTRIES_64(m) \
	ENTRIES_16(m), ENTRIES_16((m) + 16), ENTRIES_16((m) + 32), ENTRIES_16((m) + 48)

static const uint32_t separations[256] = { ENTRIES_64(0), ENTRIES_64(64), ENTRIES_64(128),
					   ENTRIES_64(192) };

/*
 * Moves the lanes whose bits are clear in `marks` to the front, in order, and the others to the
 * back. A lane has `size` bytes, which is 4 or 8.
 */
VECTOR_INLINE vu8 separate(vu8 words, unsigned marks, int size)
{
#ifdef VECTOR_AVX512
	const __m512i lanes = (__m512i)words;
	__m512i marked;

	if (size == 8)
		return (vu8)_mm512_permutexvar_epi64(
			(__m512i)((vu64)vsplat(vu32, separations[marks]) >>
				  (vu64)(4 * LANE_NUMBERS(vi64))),
			lanes);
	/* These merge, because on AMD's processors the zeroing form waits for its old result. */
	marked = _mm512_mask_compress_epi32(lanes, marks, lanes);
	return (vu8)_mm512_mask_compress_epi32(
		_mm512_permutexvar_epi32((__m512i)(15 - LANE_NUMBERS(vi32)), marked), ~marks,
		lanes);
#else
	static const uint8_t doubled[16] = { 0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
					     0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff };
	const vu32 order = vsplat(vu32, separations[size == 8 ? doubled[marks] : marks]);

	return (vu8)_mm256_permutevar8x32_epi32((__m256i)words,
						(__m256i)(order >> (vu32)(4 * LANE_NUMBERS(vi32))));
#endif
}

/* Bit i of the result is set if lane i of `words` is larger than that of `pivots`. */
VECTOR_INLINE unsigned larger_lanes(vu8 words, vu8 pivots, int size)
{
#ifdef VECTOR_AVX512
	return size == 8 ? _mm512_cmpgt_epi64_mask((__m512i)words, (__m512i)pivots) :
			   _mm512_cmpgt_epi32_mask((__m512i)words, (__m512i)pivots);
#else
	return size == 8 ? _mm256_movemask_pd((__m256d)((vi64)words > (vi64)pivots)) :
			   _mm256_movemask_ps((__m256)((vi32)words > (vi32)pivots));
#endif
}
#endif

#endif
