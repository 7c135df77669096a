/* SPDX-License-Identifier: MIT */
/* Loading and storing 16-bit elements of any alignment, one for each 32-bit lane. */
#ifndef LT_BACKENDS_CPU_UKERNELS_HALVES_H
#define LT_BACKENDS_CPU_UKERNELS_HALVES_H

#include "cpu/ukernels/vector.h"

typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));

VECTOR_INLINE vu32 load_extended(const void *from)
{
#if defined(VECTOR_AVX512)
	return (vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
#elif defined(VECTOR_AVX2)
	return (vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
#else
	return __builtin_convertvector(*(const halves *)from, vu32);
#endif
}

VECTOR_INLINE vf32 load_f16(const void *from)
{
#if defined(VECTOR_AVX512)
	return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif defined(VECTOR_AVX2)
	return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(VECTOR_NEON)
	return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
#else
	vu32 half = load_extended(from);
	vi32 magnitude = (vi32)half & 0x7fff;
	vf32 subnormal = __builtin_convertvector(magnitude, vf32) * 0x1p-24f;
	vi32 bits =
		pick(magnitude < 0x400, (vi32)subnormal, (magnitude << 13) + ((127 - 15) << 23));

	bits |= (magnitude >= 0x7c00) & 0x7f800000;
	return (vf32)((vu32)bits | (half & 0x8000) << 16);
#endif
}

#ifdef VECTOR_AVX512
/* Rounds to nearest, ties to even. The processor's own conversion would flush subnormal numbers. */
VECTOR_INLINE void store_bf16(void *to, vf32 x)
{
	vu32 bits = (vu32)x;

	bits = pick(x != x, bits | 0x400000, bits + 0x7fff + (bits >> 16 & 1));
	_mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)(bits >> 16)));
}
#endif

#endif
