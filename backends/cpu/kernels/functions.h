/* SPDX-License-Identifier: MIT */
/* What the formulas in ops.def are made of, beyond C's operators and pick(). */
#ifndef LT_BACKENDS_CPU_KERNELS_FUNCTIONS_H
#define LT_BACKENDS_CPU_KERNELS_FUNCTIONS_H

#include <math.h>
#include <sleef.h>

#include "cpu/kernels/vector.h"

/* These take their type from the formula's first operand. */
#define lit(n) vsplat(__typeof__(a), n)
#define truth(comparison) pick(comparison, lit(1), lit(0))

#define fn_abs(x)                              \
	_Generic((x), vf32                     \
		 : abs_f32((vf32)(x)), vf64    \
		 : abs_f64((vf64)(x)), default \
		 : pick((x) < lit(0), -(x), x))

/* No shift reaches the width, where C leaves the result undefined. */
#define TOP_BIT(x) (8 * (int)sizeof((x)[0]) - 1)
#define IS_SHIFT(count) (((count)&TOP_BIT(count)) == (count))
#define fn_left_shift(x, count) pick(IS_SHIFT(count), (x) << ((count)&TOP_BIT(x)), lit(0))
#define fn_right_shift(x, count) \
	pick(IS_SHIFT(count), (x) >> ((count)&TOP_BIT(x)), (x) >> TOP_BIT(x) >> 1)

#define fn_sqrt(x) _Generic((x), vf32 : sqrt_f32, vf64 : sqrt_f64)(x)
#define fn_exp(x) _Generic((x), vf32 : exp_f32, vf64 : exp_f64)(x)
#define fn_log(x) _Generic((x), vf32 : log_f32, vf64 : log_f64)(x)
#define fn_tanh(x) _Generic((x), vf32 : tanh_f32, vf64 : tanh_f64)(x)
#define fn_sigmoid(x) _Generic((x), vf32 : sigmoid_f32, vf64 : sigmoid_f64)(x)

VECTOR_INLINE vu64 fn_threefry(vu64 counter, vu64 key)
{
	static const int rotations[8] = { 13, 15, 26, 6, 17, 29, 16, 24 };
	/* Each word is the low half of a lane; the high halves come along unused. */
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

VECTOR_INLINE vf32 abs_f32(vf32 x)
{
	return (vf32)((vi32)x & INT32_MAX);
}

VECTOR_INLINE vf64 abs_f64(vf64 x)
{
	return (vf64)((vi64)x & INT64_MAX);
}

#define EACH_LANE(function, x)                                 \
	({                                                     \
		__typeof__(x) lanes = (x);                     \
		for (int i = 0; i < LANES(__typeof__(x)); i++) \
			lanes[i] = function(lanes[i]);         \
		lanes;                                         \
	})

/* SLEEF's functions that are within 1 ulp. */
#if defined(VECTOR_AVX512)
#define SLEEF_F64(name, x) Sleef_##name##d8_u10avx512f(x)
#define SQRT_F32 _mm512_sqrt_ps
#define SQRT_F64 _mm512_sqrt_pd
#elif defined(VECTOR_AVX2)
#define SLEEF_F64(name, x) Sleef_##name##d4_u10avx2(x)
#define SQRT_F32 _mm256_sqrt_ps
#define SQRT_F64 _mm256_sqrt_pd
#elif defined(VECTOR_SSE2)
#define SLEEF_F64(name, x) Sleef_##name##d2_u10sse2(x)
#define SQRT_F32 _mm_sqrt_ps
#define SQRT_F64 _mm_sqrt_pd
#else
#define SLEEF_F64(name, x) EACH_LANE(Sleef_##name##_u10, x)
#define SQRT_F32(x) EACH_LANE(sqrtf, x)
#define SQRT_F64(x) EACH_LANE(sqrt, x)
#endif

VECTOR_INLINE vf32 sqrt_f32(vf32 x)
{
	return SQRT_F32(x);
}

VECTOR_INLINE vf64 sqrt_f64(vf64 x)
{
	return SQRT_F64(x);
}

VECTOR_INLINE vf64 exp_f64(vf64 x)
{
	return SLEEF_F64(exp, x);
}

VECTOR_INLINE vf64 log_f64(vf64 x)
{
	return SLEEF_F64(log, x);
}

VECTOR_INLINE vf64 tanh_f64(vf64 x)
{
	return SLEEF_F64(tanh, x);
}

/* The exponential is at most 1, so nothing overflows and tiny results keep their digits. */
VECTOR_INLINE vf64 sigmoid_f64(vf64 a)
{
	vf64 e = exp_f64(-abs_f64(a));

	return pick(a < lit(0), e, lit(1)) / (1 + e);
}

/*
 * The f32 functions. Over all inputs, with or without fused multiply-add, exp is within 1.1 ulp,
 * log within 1, tanh within 1.5 and sigmoid within 2.5. Each polynomial has the least greatest
 * relative error on its interval, with its coefficients rounded to f32 one at a time from the
 * lowest, and the rest fitted again.
 */

/* The high part has 15 bits, so that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f

#define POLYNOMIAL(x, ...)                            \
	polynomial(x, (const float[]){ __VA_ARGS__ }, \
		   sizeof((float[]){ __VA_ARGS__ }) / sizeof(float))

VECTOR_INLINE vf32 polynomial(vf32 a, const float *lowest_first, int count)
{
	vf32 sum = lit(lowest_first[count - 1]);

#pragma GCC unroll 16
	for (int i = count - 2; i >= 0; i--)
		sum = vfma(sum, a, lit(lowest_first[i]));
	return sum;
}

VECTOR_INLINE vf32 power_of_two(vi32 exponent)
{
	return (vf32)((vu32)(exponent + 127) << 23);
}

/* For |a| < 177: exp(a) is the result, which is near 1, times 2 to the *exponent. */
VECTOR_INLINE vf32 exp_parts(vf32 a, vi32 *exponent)
{
	vf32 rounder = lit(0x1.8p23f); /* a sum with it is a whole number, held in the low bits */
	vf32 shifted = vfma(a, lit(0x1.715476p0f), rounder), n = shifted - rounder;
	vf32 r = vfma(n, lit(-LN2_LOW), vfma(n, lit(-LN2_HIGH), a));
	vf32 curve = POLYNOMIAL(r, 0x1.fffffcp-2f, 0x1.555492p-3f, 0x1.5558aep-5f, 0x1.123982p-7f,
				0x1.6a4efp-10f);

	*exponent = (vi32)shifted - (vi32)rounder;
	return 1 + vfma(r * r, curve, r);
}

VECTOR_INLINE vf32 exp_f32(vf32 a)
{
	/* Masked scores are often -inf, and underflowing to their zero would be slow. */
	vi32 vanishes = a < lit(-104), n;
	vf32 y = exp_parts(pick(vanishes, lit(0), pick(a > lit(89), lit(89), a)), &n);

	/* Each half of the exponent is in range even where the result is subnormal or infinite. */
	return pick(vanishes, lit(0), y * power_of_two(n >> 1) * power_of_two(n - (n >> 1)));
}

VECTOR_INLINE vf32 log_f32(vf32 a)
{
	vi32 subnormal = a < lit(0x1p-126f);
	vi32 bits = (vi32)pick(subnormal, a * 0x1p23f, a);
	/* a = (1 + f) * 2^n, with 1 + f between the square roots of 1/2 and of 2. */
	vi32 exponent = (bits - (vi32)lit(0x1.6a09e6p-1f)) >> 23;
	vf32 f = (vf32)((vu32)bits - ((vu32)exponent << 23)) - 1;
	vf32 n = __builtin_convertvector(exponent - (subnormal & 23), vf32);
	vf32 curve = POLYNOMIAL(f, -0.5f, 0x1.555554p-2f, -0x1.000226p-2f, 0x1.99a01cp-3f,
				-0x1.547288p-3f, 0x1.22d92ap-3f, -0x1.0d825cp-3f, 0x1.055f04p-3f,
				-0x1.38c9eep-4f);
	vf32 y = vfma(n, lit(LN2_HIGH), f + vfma(f * f, curve, n * LN2_LOW));

	y = pick(a < lit(INFINITY), y, a);
	return pick(a <= lit(0), pick(a == lit(0), lit(-INFINITY), lit(NAN)), y);
}

VECTOR_INLINE vf32 tanh_f32(vf32 a)
{
	vf32 x = abs_f32(a), square = x * x;
	vf32 near = vfma(x * square,
			 POLYNOMIAL(square, -0x1.555532p-2f, 0x1.1106f6p-3f, -0x1.b835a4p-5f,
				    0x1.51f8cep-6f, -0x1.750ce2p-8f),
			 x);
	vi32 n;
	vf32 y = exp_parts(pick(x > lit(10), lit(20), x + x), &n);
	vf32 far = 1 - 2 / vfma(y, power_of_two(n), lit(1));

	return (vf32)((vi32)pick(x < lit(0.625f), near, far) | ((vi32)a & INT32_MIN));
}

VECTOR_INLINE vf32 sigmoid_f32(vf32 a)
{
	vf32 e = exp_f32(-abs_f32(a));

	return pick(a < lit(0), e, lit(1)) / (1 + e);
}

#endif
