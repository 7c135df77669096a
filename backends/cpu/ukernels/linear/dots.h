/* SPDX-License-Identifier: MIT */
/* Products of codes and bytes, on each instruction set. */
#ifndef LT_BACKENDS_CPU_UKERNELS_LINEAR_DOTS_H
#define LT_BACKENDS_CPU_UKERNELS_LINEAR_DOTS_H

#include "cpu/ukernels/linear/words.h"

#if defined(VECTOR_AVX512)
#define X86(name, a, b) (vi32) _mm512_##name((__m512i)(a), (__m512i)(b))
#elif defined(VECTOR_AVX2)
#define X86(name, a, b) (vi32) _mm256_##name((__m256i)(a), (__m256i)(b))
#elif defined(VECTOR_SSE2)
#define X86(name, a, b) (vi32) _mm_##name((__m128i)(a), (__m128i)(b))
#endif

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
/* GCC would otherwise finish one sum before it starts the next, and spill what they share. */
#define KEEP_IN_ORDER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define KEEP_IN_ORDER(vector) (void)(vector)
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

VECTOR_INLINE const struct integer_row *row_at(enum dot dot, const char *left, int row)
{
	return (const void *)(left + row * integer_row_bytes(dot));
}

VECTOR_INLINE struct strip_rows rows_from(struct strip_rows rows, int64_t first)
{
	return (struct strip_rows){ rows.left + first * rows.left_stride, rows.left_stride,
				    rows.count - first, rows.sums + first * WORD_ROW };
}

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
VECTOR_INLINE vi32 dot_direct(vi32 sums, vu32 codes, vu32 values, bool is_unsigned)
{
#if defined(VECTOR_AVX512)
	__asm__("vpdpbusd %2, %1, %0"
		: "+v"(sums)
		: "v"(is_unsigned ? values : codes), "v"(is_unsigned ? codes : values));
#elif defined(VECTOR_AVX2)
	__asm__("%{vex%} vpdpbusd %2, %1, %0"
		: "+x"(sums)
		: "x"(is_unsigned ? values : codes), "x"(is_unsigned ? codes : values));
#elif defined(VECTOR_NEON)
	/* SDOT takes signed codes, so it is given q - 128. */
	if (is_unsigned)
		__asm__(ALLOW_SDOT "\n\tudot %0.4s, %1.16b, %2.16b"
			: "+w"(sums)
			: "w"(codes), "w"(values));
	else
		__asm__(ALLOW_SDOT "\n\tsdot %0.4s, %1.16b, %2.16b"
			: "+w"(sums)
			: "w"(codes ^ 0x80808080), "w"(values));
#endif
	return sums;
}

/* `half` is 0, except for the odd elements in DOT_WIDE. */
VECTOR_INLINE vi32 add_dots(enum dot dot, vi32 sums, vu32 codes, vu32 values, int half)
{
	if (dot == DOT_DIRECT || dot == DOT_DIRECT_U8)
		return dot_direct(sums, codes, values, dot == DOT_DIRECT_U8);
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

/* Adds one group's products to the running sums of a row of the left operand. */
VECTOR_INLINE void add_group(enum dot dot, enum integer_total total, char *sums, vi32 products,
			     struct group_scales weight, const struct integer_row *left,
			     int64_t group)
{
	vf32 before;

	/* Without this GCC would keep a second copy of each sum, in another type, all through the
	 * loop. */
	KEEP_IN_REGISTER(products);
	if (dot == DOT_NARROW) {
		products = dot_pairs((vi16)products, vsplat(vi16, 1));
	} else if (total == TOTAL_EXACT) {
		vstore(sums, vload(vu32, sums) + (vu32)products);
		return;
	}
	before = vload(vf32, sums);
	if (total == TOTAL_SHIFTED)
		before = vfma(weight.shift, vsplat(vf32, left->sums[group]), before);
	vstore(sums, vfma(__builtin_convertvector(products, vf32),
			  weight.scale * left->scales[group], before));
}

#endif
