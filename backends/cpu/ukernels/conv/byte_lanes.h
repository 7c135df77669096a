/* SPDX-License-Identifier: MIT */
/* Moving between bytes in memory and 32-bit lanes, for the kernels of integer convolution. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_BYTE_LANES_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_BYTE_LANES_H

#include "cpu/ukernels/conv/lanes.h"
#include "cpu/ukernels/conv/requantization.h"

typedef uint8_t lane_bytes __attribute__((vector_size(LANES(vu32))));
typedef int8_t signed_lane_bytes __attribute__((vector_size(LANES(vu32))));

/* Loads `lanes` elements of i8 or u8, one into each lane. */
VECTOR_INLINE vu32 load_widened(const char *from, int lanes, bool is_signed)
{
#if defined(VECTOR_AVX512)
	__m128i bytes = lanes == LANES(vu32) ? _mm_loadu_si128((const void *)from) :
					       _mm_maskz_loadu_epi8((1u << lanes) - 1, from);

	return (vu32)(is_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#else
	lane_bytes bytes = { 0 };

	memcpy(&bytes, from, lanes);
#if defined(VECTOR_AVX2)
	return (vu32)(is_signed ? _mm256_cvtepi8_epi32(_mm_loadu_si64(&bytes)) :
				  _mm256_cvtepu8_epi32(_mm_loadu_si64(&bytes)));
#else
	return is_signed ? __builtin_convertvector((signed_lane_bytes)bytes, vu32) :
			   __builtin_convertvector(bytes, vu32);
#endif
#endif
}

/* Stores the low byte of each of the first `lanes` lanes. */
VECTOR_INLINE void store_narrowed(char *to, vu32 words, int lanes)
{
#if defined(VECTOR_AVX512)
	__m128i bytes = _mm512_cvtepi32_epi8((__m512i)words);

	if (lanes == LANES(vu32))
		_mm_storeu_si128((void *)to, bytes);
	else
		_mm_mask_storeu_epi8(to, (1u << lanes) - 1, bytes);
#elif defined(VECTOR_AVX2)
	__m256i quads = _mm256_shuffle_epi8((__m256i)words, _mm256_set1_epi32(0x0c080400));
	__m128i bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(quads),
					   _mm256_extracti128_si256(quads, 1));

	memcpy(to, &bytes, lanes);
#else
	lane_bytes bytes = __builtin_convertvector(words, lane_bytes);

	memcpy(to, &bytes, lanes);
#endif
}

/* Stores the sums of `lanes` channels from `channel` on, in the pixel of the result at `pixel`. */
VECTOR_INLINE void store_sums(char *pixel, int64_t channel, vu32 sums, int lanes,
			      struct requantization by)
{
	/* Adding this leaves a whole number in the low bits. */
	const float rounder = 0x1.8p23f;
	int lowest = by.lowest - by.zero_point;
	vf32 scaled;

	if (!by.scales) {
		store_lanes((float *)pixel + channel, (vf32)sums, lanes);
		return;
	}
	scaled = __builtin_convertvector((vi32)sums, vf32) * load_lanes(by.scales + channel, lanes);
	scaled = vmin(vmax(scaled, vsplat(vf32, lowest)), vsplat(vf32, lowest + UINT8_MAX));
	store_narrowed(pixel + channel, (vu32)(scaled + rounder) + (uint32_t)by.zero_point, lanes);
}

#endif
