/* SPDX-License-Identifier: MIT */
/* The integer functions of the formulas. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_INTEGER_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_INTEGER_H

#include "cpu/ukernels/vector.h"

/* Shift counts are masked, because C leaves a shift by the type's width or more undefined. */
#define TOP_BIT(x) (8 * (int)sizeof((x)[0]) - 1)
#define IS_SHIFT(count) (((count)&TOP_BIT(count)) == (count))
#define fn_left_shift(x, count) pick(IS_SHIFT(count), (x) << ((count)&TOP_BIT(x)), lit(0))
#define fn_right_shift(x, count) \
	pick(IS_SHIFT(count), (x) >> ((count)&TOP_BIT(x)), (x) >> TOP_BIT(x) >> 1)

VECTOR_INLINE vu64 fn_threefry(vu64 counter, vu64 key)
{
	static const int rotations[8] = { 13, 15, 26, 6, 17, 29, 16, 24 };
	/* Each 32-bit word is the low half of a 64-bit lane. The high halves are ignored. */
	vu32 keys[3] = { (vu32)key, (vu32)(key >> 32), (vu32)(key ^ key >> 32) ^ 0x1bd11bda };
	vu32 x0 = (vu32)counter + keys[0], x1 = (vu32)(counter >> 32) + keys[1];

#pragma GCC unroll 20
	for (unsigned round = 0; round < 20; round++) {
		unsigned injection = round / 4 + 1;

		x0 += x1;
		x1 = (x1 << rotations[round % 8] | x1 >> (32 - rotations[round % 8])) ^ x0;
		if (round % 4 == 3) {
			x0 += keys[injection % 3];
			x1 += keys[(injection + 1) % 3] + injection;
		}
	}
	return ((vu64)x0 & UINT32_MAX) | (vu64)x1 << 32;
}

/*
 * No processor divides vectors of integers, so the narrower types divide as floats. A float with
 * more bits than the integers never rounds a quotient across a whole number. A divisor of 0 or -1
 * could trap, so it is replaced by 1.
 */
#define DEFINE_INTEGER_FUNCTIONS(suffix, exact)                                                 \
	VECTOR_CALL v##suffix quotient_##suffix(v##suffix a, v##suffix b)                       \
	{                                                                                       \
		v##suffix negates = (v##suffix)((b < lit(0)) & (b == lit(-1)));                 \
		v##suffix divisor = pick((v##suffix)(b == lit(0)) | negates, lit(1), b), q = a; \
                                                                                                \
		for (int i = 0; i < LANES(v##suffix); i++)                                      \
			q[i] = (ELEMENT(v##suffix))((exact)a[i] / (exact)divisor[i]);           \
		return pick(b == lit(0), lit(0), pick(negates, -q, q));                         \
	}                                                                                       \
                                                                                                \
	VECTOR_CALL v##suffix power_##suffix(v##suffix a, v##suffix b)                          \
	{                                                                                       \
		v##suffix power = lit(1), square = a, bits = pick(b < lit(0), b & 1, b);        \
                                                                                                \
		for (; vany(bits); bits >>= 1, square *= square)                                \
			power = pick((bits & 1) != lit(0), power * square, power);              \
		return pick((b < lit(0)) & (a != lit(1)) & (a != lit(-1)), lit(0), power);      \
	}

DEFINE_INTEGER_FUNCTIONS(i8, float)
DEFINE_INTEGER_FUNCTIONS(u8, float)
DEFINE_INTEGER_FUNCTIONS(i16, float)
DEFINE_INTEGER_FUNCTIONS(u16, float)
DEFINE_INTEGER_FUNCTIONS(i32, double)
DEFINE_INTEGER_FUNCTIONS(u32, double)
DEFINE_INTEGER_FUNCTIONS(i64, int64_t)
DEFINE_INTEGER_FUNCTIONS(u64, uint64_t)

#endif
