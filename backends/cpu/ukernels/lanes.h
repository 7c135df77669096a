/* SPDX-License-Identifier: MIT */
/* Numbering a vector's lanes, and turning a comparison into a bit for each. */
#ifndef LT_BACKENDS_CPU_UKERNELS_LANES_H
#define LT_BACKENDS_CPU_UKERNELS_LANES_H

#include "cpu/ukernels/vector.h"

/* clang-format off */
#if VECTOR_BYTES == 64
#define NUMBERS_64 { 0, 1, 2, 3, 4, 5, 6, 7 }
#define NUMBERS_32 { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 }
#elif VECTOR_BYTES == 32
#define NUMBERS_64 { 0, 1, 2, 3 }
#define NUMBERS_32 { 0, 1, 2, 3, 4, 5, 6, 7 }
#else
#define NUMBERS_64 { 0, 1 }
#define NUMBERS_32 { 0, 1, 2, 3 }
#endif

/* Gives a vi32 or a vi64 in which each lane holds its own number. */
#define LANE_NUMBERS(type) _Generic((type){ 0 }, vi32: (vi32)NUMBERS_32, vi64: (vi64)NUMBERS_64)
/* clang-format on */

/* Bit i of the result is set if the comparison holds in byte i. */
VECTOR_INLINE uint64_t byte_bits(vu8 comparison)
{
#if defined(VECTOR_AVX512)
	return _mm512_movepi8_mask((__m512i)comparison);
#elif defined(VECTOR_AVX2)
	return (uint32_t)_mm256_movemask_epi8((__m256i)comparison);
#elif defined(VECTOR_SSE2)
	return _mm_movemask_epi8((__m128i)comparison);
#else
	uint64_t bits = 0;

	/* The multiplication moves the top bits of a word's eight bytes into its top byte. */
	for (int i = 0; i < LANES(vu64); i++)
		bits |= (((vu64)comparison)[i] & 0x8080808080808080) * 0x0002040810204081 >>
			56 << 8 * i;
	return bits;
#endif
}

#endif
