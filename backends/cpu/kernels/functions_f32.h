/* SPDX-License-Identifier: MIT */
/* The hot f32 functions, which are inlined. */
#ifndef LT_BACKENDS_CPU_KERNELS_FUNCTIONS_F32_H
#define LT_BACKENDS_CPU_KERNELS_FUNCTIONS_F32_H

#include "cpu/kernels/functions_exact.h"

/*
 * `make sweep` checks the bounds in ops.def over all inputs, with and without fused multiply-add.
 * Each polynomial has the least greatest relative error on its interval, with its coefficients
 * rounded to f32 one at a time from the lowest, and the rest fitted again.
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

	return copysign_f32(pick(x < lit(0.625f), near, far), a);
}

VECTOR_INLINE vf32 sigmoid_f32(vf32 a)
{
	vf32 e = exp_f32(-abs_f32(a));

	return pick(a < lit(0), e, lit(1)) / (1 + e);
}

/* From 1 to 4, the polynomial is the logarithm of erfc. */
VECTOR_INLINE vf32 erf_f32(vf32 a)
{
	vf32 x = pick(abs_f32(a) > lit(4), lit(4), abs_f32(a));
	vf32 near =
		vfma(x,
		     POLYNOMIAL(x * x, 0x1.06eba8p-3f, -0x1.81273ep-2f, 0x1.ce2ce6p-4f,
				-0x1.b7f71ap-6f, 0x1.53f224p-8f, -0x1.a3515ep-11f, 0x1.4771fcp-14f),
		     x);
	vi32 n;
	vf32 y = exp_parts(POLYNOMIAL(x - 1, -0x1.d97fcp0f, -0x1.51c98ep1f, -0x1.afb2f2p-1f,
				      -0x1.52624ap-5f, 0x1.3851d8p-7f, -0x1.93c8d6p-10f,
				      0x1.bbba1p-14f),
			   &n);

	return copysign_f32(pick(x >= lit(1), vfma(-y, power_of_two(n), lit(1)), near), a);
}

/*
 * For gelu, whose tail 1 + erf would lose. Rounding the square costs about a * a / 2 ulp, which is
 * less than rounding the argument has cost already.
 */
VECTOR_INLINE vf32 erfc_f32(vf32 a)
{
	vf32 x = pick(abs_f32(a) > lit(11), lit(11), abs_f32(a));
	vf32 t = 1 / vfma(x, lit(0.4f), lit(1)), rest = x * 0.4f * t;
	vf32 y =
		exp_f32(-(x * x)) * vfma(t * rest,
					 POLYNOMIAL(rest, -0x1.d22a24p0f, 0x1.9bbf1cp0f,
						    -0x1.e1b26p-2f, -0x1.f701eap-3f, 0x1.89748ap-5f,
						    0x1.02a1cp-2f, -0x1.7ea436p-3f, 0x1.4b6b5ep-5f),
					 t);

	return pick(a < lit(0), 2 - y, y);
}

#endif
