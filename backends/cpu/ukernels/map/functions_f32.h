/* SPDX-License-Identifier: MIT */
/* The most used f32 functions, written here so that they can be inlined. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_F32_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_F32_H

#include "cpu/ukernels/map/functions_sleef.h"

/*
 * `make sweep` checks the bounds in ops.def over all inputs, with and without fused multiply-add.
 * Each polynomial is a minimax fit for relative error on its interval. Its coefficients were
 * rounded to f32 one at a time from the lowest, and the others were fitted again after each.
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

/* Adding this rounds a float to a whole number, which is then in the low bits of the sum. */
#define ROUNDER 0x1.8p23f
#define LOG2_E 0x1.715476p0f

/* These coefficients approximate (exp(r) - 1 - r) / r^2, for |r| up to log(2) / 2. */
#define EXP_COEFFICIENTS \
	0x1.fffffcp-2f, 0x1.555492p-3f, 0x1.5558aep-5f, 0x1.123982p-7f, 0x1.6a4efp-10f

/* Returns a - n * log(2), for a whole number n with |n| < 256. */
VECTOR_INLINE vf32 exp_rest(vf32 a, vf32 n)
{
	return vfma(n, lit(-LN2_LOW), vfma(n, lit(-LN2_HIGH), a));
}

/* Returns exp(a) / 2^n, where n is the whole number nearest to a / log(2). */
VECTOR_INLINE vf32 exp_fraction(vf32 a, vf32 n)
{
	vf32 r = exp_rest(a, n);

	return 1 + vfma(r * r, POLYNOMIAL(r, EXP_COEFFICIENTS), r);
}

/*
 * Returns a y near 1, and sets *power so that exp(a) = y * *power / 2^scale_bits. The caller must
 * make sure that *power is a normal float.
 */
VECTOR_INLINE vf32 exp_parts(vf32 a, int scale_bits, vf32 *power)
{
	vf32 rounder = lit(ROUNDER + 127 + scale_bits), shifted = vfma(a, lit(LOG2_E), rounder);

	*power = (vf32)((vu32)shifted << 23);
	return exp_fraction(a, shifted - rounder);
}

/*
 * Works as exp_parts() does, for exp2(a * factor). It is quicker, and an ulp or two less accurate.
 */
VECTOR_INLINE vf32 rough_exp2_parts(vf32 a, float factor, int scale_bits, vf32 *power)
{
	vf32 rounder = lit(ROUNDER + 127 + scale_bits), slope = lit(factor);
	vf32 shifted = vfma(a, slope, rounder);

	*power = (vf32)((vu32)shifted << 23);
	return POLYNOMIAL(vfma(a, slope, rounder - shifted), 1, 0x1.62e42ap-1f, 0x1.ebf9c2p-3f,
			  0x1.c6b6d8p-5f, 0x1.3ce8b2p-7f, 0x1.5bda8ep-10f);
}

/* Masked attention scores are often -inf. Their zero is selected, since underflowing is slow. */
#define EXP_UNDERFLOWS(a) ((a) < lit(-104))

/*
 * The power of two is applied in two halves. Each is a normal float even where the result is
 * subnormal or infinite.
 */
VECTOR_INLINE vf32 exp_of_any(vf32 a)
{
	vf32 x = pick(EXP_UNDERFLOWS(a), lit(0), vmin(lit(89), a));
	vf32 shifted = vfma(x, lit(LOG2_E), lit(ROUNDER + 2 * 127));
	vf32 y = exp_fraction(x, shifted - (ROUNDER + 2 * 127));
	vu32 half = (vu32)shifted >> 1, rest = (vu32)shifted - half;

	return pick(EXP_UNDERFLOWS(a), lit(0), y * (vf32)(half << 23) * (vf32)(rest << 23));
}

/* Where the result is normal, adding n to its exponent is quicker and gives the same bits. */
VECTOR_INLINE vf32 exp_f32(vf32 a)
{
	vf32 shifted = vfma(a, lit(LOG2_E), lit(ROUNDER));

	if (unlikely(vany((vi32)abs_f32(a) > (vi32)lit(86))))
		return exp_of_any(a);
	return (vf32)((vu32)exp_fraction(a, shifted - ROUNDER) + ((vu32)shifted << 23));
}

#define EXP_SCALE 0x1p25f

/*
 * Returns exp(a) * EXP_SCALE for a <= 0. The result is a normal float wherever exp(a) is nonzero,
 * and is 0 a little beyond that.
 */
VECTOR_INLINE vf32 scaled_exp_f32(vf32 a)
{
	vf32 x = vmax(lit(-106), a), rounder = lit(ROUNDER + 127 + 25);
	vf32 shifted = vmax(vfma(x, lit(LOG2_E), rounder), lit(ROUNDER));
	/*
	 * With a fused multiply-add, one step of reduction is enough. It errs by |n| / 30 ulp,
	 * which is less than the error of the subtraction that made `a`.
	 */
	vf32 n = shifted - rounder, r = VFMA_IS_FUSED ? vfma(n, lit(-M_LN2), x) : exp_rest(x, n);

	return POLYNOMIAL(r, 1, 1, EXP_COEFFICIENTS) * (vf32)((vu32)shifted << 23);
}

/*
 * Writes a positive, normal `a` as (1 + f) * 2^n, with 1 + f between the square roots of 1/2 and of
 * 2. It returns f.
 */
VECTOR_INLINE vf32 log_parts(vf32 a, vf32 *n)
{
	vi32 exponent = ((vi32)a - (vi32)lit(0x1.6a09e6p-1f)) >> 23;

	*n = __builtin_convertvector(exponent, vf32);
	return (vf32)((vu32)a - ((vu32)exponent << 23)) - 1;
}

/* Returns n * LN2_HIGH + log(1 + a) + small. */
VECTOR_INLINE vf32 log_of_parts(vf32 a, vf32 n, vf32 small)
{
	vf32 curve = POLYNOMIAL(a, -0.5f, 0x1.555554p-2f, -0x1.000226p-2f, 0x1.99a01cp-3f,
				-0x1.547288p-3f, 0x1.22d92ap-3f, -0x1.0d825cp-3f, 0x1.055f04p-3f,
				-0x1.38c9eep-4f);

	return vfma(n, lit(LN2_HIGH), a + vfma(a * a, curve, small));
}

VECTOR_INLINE bool all_are_positive_normal(vf32 a)
{
	return !vany((vu32)a - (vu32)lit(FLT_MIN) > (vu32)lit(FLT_MAX) - (vu32)lit(FLT_MIN));
}

/* Returns y where `a` is positive and finite, and the logarithm of `a` elsewhere. */
VECTOR_INLINE vf32 with_special_logs(vf32 a, vf32 y)
{
	y = pick(a < lit(INFINITY), y, a);
	return pick(a <= lit(0), pick(a == lit(0), lit(-INFINITY), lit(NAN)), y);
}

VECTOR_INLINE vf32 log_f32(vf32 a)
{
	vi32 subnormal = a < lit(FLT_MIN);
	vf32 n, f = log_parts(a, &n);

	if (likely(all_are_positive_normal(a)))
		return log_of_parts(f, n, n * LN2_LOW);
	f = log_parts(pick(subnormal, a * 0x1p23f, a), &n);
	n -= pick(subnormal, lit(23), lit(0));
	return with_special_logs(a, log_of_parts(f, n, n * LN2_LOW));
}

/* This adds back what rounding 1 + a has lost. Where n is 0, `a` itself serves as f. */
VECTOR_INLINE vf32 log1p_f32(vf32 a)
{
	vf32 sum = 1 + a, n, f = log_parts(sum, &n);
	vf32 small = vfma(n, lit(LN2_LOW), (a - (sum - 1)) / sum);
	vf32 y = log_of_parts(pick(n == lit(0), a, f), n, pick(n == lit(0), lit(0), small));

	y = copysign_f32(y, a);
	return likely(all_are_positive_normal(sum)) ? y : with_special_logs(sum, y);
}

/*
 * Splits |a| into n * log(2) / 2 and a remainder. The first part has tanh (1 - w) / (1 + w), where
 * w = 2^-n, and the remainder has tanh q. The tanh of their sum is written as 1 - w plus a small
 * correction, so the correction's rounding errors matter little.
 */
VECTOR_INLINE vf32 tanh_f32(vf32 a)
{
	vf32 x = vmin(lit(10), abs_f32(a));
	vi32 minus_n = __builtin_convertvector(x * (-2 * LOG2_E), vi32);
	vf32 r = vfma(__builtin_convertvector(minus_n, vf32), lit(M_LN2 / 2), x), square = r * r;
	vf32 q = vfma(r * square,
		      POLYNOMIAL(square, -0x1.55554ep-2f, 0x1.110c46p-3f, -0x1.b82e44p-5f,
				 0x1.3ef646p-6f),
		      r);
	vf32 w = (vf32)((vu32)(minus_n + 127) << 23), rough = 1 - w;
	vf32 y = vfma(w, vfma(q, 3 - w, -rough) / vfma(q, rough, 1 + w), rough);

	return copysign_f32(y, a);
}

VECTOR_INLINE vf32 sigmoid_f32(vf32 a)
{
	vf32 e = exp_f32(-abs_f32(a));

	return pick(a < lit(0), e, lit(1)) / (1 + e);
}

/*
 * Below 1, a polynomial approximates erf. From 1 to 4, another approximates the logarithm of erfc.
 */
VECTOR_INLINE vf32 erf_f32(vf32 a)
{
	vf32 x = vmin(lit(4), abs_f32(a));
	vf32 near =
		vfma(x,
		     POLYNOMIAL(x * x, 0x1.06eba8p-3f, -0x1.81273ep-2f, 0x1.ce2ce6p-4f,
				-0x1.b7f71ap-6f, 0x1.53f224p-8f, -0x1.a3515ep-11f, 0x1.4771fcp-14f),
		     x);
	vf32 power;
	vf32 y = exp_parts(POLYNOMIAL(x - 1, -0x1.d97fcp0f, -0x1.51c98ep1f, -0x1.afb2f2p-1f,
				      -0x1.52624ap-5f, 0x1.3851d8p-7f, -0x1.93c8d6p-10f,
				      0x1.bbba1p-14f),
			   0, &power);

	return copysign_f32(pick(x >= lit(1), vfma(-y, power, lit(1)), near), a);
}

/* At this argument, the power of two in normal_tail() has become 0. */
#define NORMAL_TAIL_END 14.5f

/*
 * Returns the probability that a standard normal variable exceeds `a`, for `a` from 0 to
 * NORMAL_TAIL_END. Computing 1 - erf would lose it to cancellation. This is exp(-a^2 / 2) times a
 * rational function that is accurate to 3e-6, and far better where the probability is large.
 */
VECTOR_INLINE vf32 normal_tail(vf32 a)
{
	vf32 power, y = rough_exp2_parts(a * a, -LOG2_E / 2, 25, &power);
	vf32 above = POLYNOMIAL(a, 0x1p-26f, 0x1.5cb35ap-27f, 0x1.b6d3ecp-29f, 0x1.ce4f98p-32f);
	vf32 below = POLYNOMIAL(a, 1, 0x1.7a9bc2p0f, 0x1.c9e35p-1f, 0x1.129d3p-2f, 0x1.21cb9ep-5f);

	return above / below * (y * power);
}

VECTOR_INLINE vf32 gelu_gate_f32(vf32 a)
{
	vf32 tail = normal_tail(vmin(lit(NORMAL_TAIL_END), abs_f32(a)));

	return pick(a < lit(0), tail, 1 - tail);
}

VECTOR_INLINE vf32 gelu_f32(vf32 a)
{
	vf32 x = vmin(lit(NORMAL_TAIL_END), abs_f32(a));

	return vfma(-x, normal_tail(x), vmax(-lit(0), a));
}

/*
 * These add up to pi / 2. The middle one has 12 bits, so that its product with the number of
 * quarter turns in an angle of up to MAX_NEAR_ANGLE is exact.
 */
#define HALF_PI_HIGH 0x1.921fb6p0f
#define HALF_PI_MIDDLE (-0x1.778p-25f)
#define HALF_PI_LOW 0x1.68c234p-39f
#define MAX_NEAR_ANGLE 6400

/*
 * Returns sin(a + quarters * pi / 2), for `a` from 0 to MAX_NEAR_ANGLE. It takes whole quarter
 * turns off the angle, which leaves r + low. That needs a fused multiply-add.
 */
VECTOR_INLINE vf32 turned_sine(vf32 a, int quarters)
{
	vf32 shifted = vfma(a, lit(M_2_PI), lit(ROUNDER)), n = shifted - ROUNDER;
	vf32 head = vfma(n, lit(-HALF_PI_HIGH), a), r = vfma(n, lit(-HALF_PI_MIDDLE), head);
	vf32 low = vfma(n, lit(-HALF_PI_LOW), vfma(n, lit(-HALF_PI_MIDDLE), head - r));
	vf32 z = r * r, half = -0.5f * r, parabola = vfma(half, r, lit(1));
	vf32 lost = vfma(-r, low, vfma(half, r, 1 - parabola));
	vf32 odd = POLYNOMIAL(z, -0x1.555546p-3f, 0x1.110774p-7f, -0x1.9951e6p-13f);
	vf32 even = POLYNOMIAL(z, 0x1.55554ap-5f, -0x1.6c0c28p-10f, 0x1.99e80cp-16f);
	vf32 sine = r + vfma(r * z, odd, low * parabola),
	     cosine = parabola + vfma(z * z, even, lost);
	vu32 quadrant = (vu32)shifted + quarters;

	return (vf32)((vu32)pick((quadrant & 1) != 0, cosine, sine) ^ quadrant >> 1 << 31);
}

VECTOR_INLINE vf32 sin_f32(vf32 a)
{
	vf32 y = (vf32)((vu32)turned_sine(abs_f32(a), 0) ^ ((vu32)a & (vu32)-lit(0)));
	vi32 is_far = (vi32)abs_f32(a) > (vi32)lit(MAX_NEAR_ANGLE);

	if (!VFMA_IS_FUSED)
		return sleef_sin_f32(a);
	return unlikely(vany(is_far)) ? pick(is_far, sleef_sin_f32(a), y) : y;
}

VECTOR_INLINE vf32 cos_f32(vf32 a)
{
	vf32 y = turned_sine(abs_f32(a), 1);
	vi32 is_far = (vi32)abs_f32(a) > (vi32)lit(MAX_NEAR_ANGLE);

	if (!VFMA_IS_FUSED)
		return sleef_cos_f32(a);
	return unlikely(vany(is_far)) ? pick(is_far, sleef_cos_f32(a), y) : y;
}

#endif
