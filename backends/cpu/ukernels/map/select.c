/* SPDX-License-Identifier: MIT */
/* Selecting by a mask, which becomes a word of bits for each group of elements. */
#include "cpu/ukernels/map/select.h"

#include "cpu/ukernels/lanes.h"

/* Takes `yes` in the lanes whose bits are set in `truths`. `mask` has the same truths as bytes. */
VECTOR_INLINE vu8 blend(uint64_t truths, const char *mask, vu8 yes, vu8 no, int size)
{
#ifdef VECTOR_AVX512
	const __m512i a = (__m512i)no, b = (__m512i)yes;

	return (vu8)(size == 1 ? _mm512_mask_blend_epi8(truths, a, b) :
		     size == 2 ? _mm512_mask_blend_epi16(truths, a, b) :
		     size == 4 ? _mm512_mask_blend_epi32(truths, a, b) :
				 _mm512_mask_blend_epi64(truths, a, b));
#elif defined(VECTOR_AVX2)
	__m128i bytes = { 0 };
	__m256i is_false;

	memcpy(&bytes, mask, size > 1 ? VECTOR_BYTES / size : 0);
	is_false = size == 1 ? (__m256i)(vload(vu8, mask) == 0) :
		   size == 2 ? (__m256i)((vu16)_mm256_cvtepu8_epi16(bytes) == 0) :
		   size == 4 ? (__m256i)((vu32)_mm256_cvtepu8_epi32(bytes) == 0) :
			       (__m256i)((vu64)_mm256_cvtepu8_epi64(bytes) == 0);
	return (vu8)_mm256_blendv_epi8((__m256i)yes, (__m256i)no, is_false);
#else
	vu8 spread = { 0 }, bytes = { 0 };

	memcpy(&bytes, mask, VECTOR_BYTES / size);
#pragma GCC unroll 64
	for (int i = 0; i < VECTOR_BYTES; i++)
		spread[i] = bytes[i / size];
	return pick(spread != 0, yes, no);
#endif
}

VECTOR_INLINE uint64_t true_bits(const char *mask)
{
	uint64_t bits = 0;

	for (int i = 0; i < SELECT_GROUP; i += VECTOR_BYTES)
		bits |= byte_bits((vu8)(vload(vu8, mask + i) != 0)) << i;
	return bits;
}

/*
 * A side that a whole group passes over is not read. The last group overlaps the one before it,
 * which is harmless even in place, since selecting twice gives the same.
 */
VECTOR_INLINE void select_sized(char *out, const char *mask, struct source no, struct source yes,
				int64_t count, int size)
{
	if (unlikely(count < SELECT_GROUP)) {
		for (int64_t i = 0; i < count; i++)
			memmove(out + i * size, (mask[i] ? yes : no).data + i * size, size);
		return;
	}
	for (int64_t done = 0; done < count; done += SELECT_GROUP) {
		const int64_t at = min64(done, count - SELECT_GROUP);
		const uint64_t truths = true_bits(mask + at);
		const char *a = yes.data + (yes.uniform ? 0 : at * size);
		const char *b = no.data + (no.uniform ? 0 : at * size);

		if (!truths || truths == UINT64_MAX) {
#pragma GCC unroll 16
			for (int i = 0; i < SELECT_GROUP * size; i += VECTOR_BYTES)
				vstore(out + at * size + i, vload(vu8, (truths ? a : b) + i));
			continue;
		}
#pragma GCC unroll 8
		for (int i = 0; i < SELECT_GROUP; i += VECTOR_BYTES / size)
			vstore(out + (at + i) * size,
			       blend(truths >> i, mask + at + i, vload(vu8, a + i * size),
				     vload(vu8, b + i * size), size));
	}
}

static void select_row(char *out, const char *mask, const struct source *sides, int64_t count,
		       int size)
{
	if (size == 1)
		select_sized(out, mask, sides[0], sides[1], count, 1);
	else if (size == 2)
		select_sized(out, mask, sides[0], sides[1], count, 2);
	else if (size == 4)
		select_sized(out, mask, sides[0], sides[1], count, 4);
	else
		select_sized(out, mask, sides[0], sides[1], count, 8);
}

const struct select_kernels KERNELS(select) = { select_row };
