/* SPDX-License-Identifier: MIT */
/* From 64 random bits to a number, by steps that every back end rounds alike. */
#include "ops/random/distributions.h"

#include <math.h>

#include "core/util.h"

/* These macros add a constant to the map that `bits` is in. */
#define U64(number) map_u64(bits.map, number)
#define REAL(number) map_real(bits.map, number, dtype)

/*
 * Uses only as many of the top bits as the dtype can hold, so that no value is rounded, and none
 * reaches 1.
 */
struct reg uniform_from(struct reg bits, lt_dtype dtype)
{
	int precision = dtypes[dtype].precision;
	struct reg top = map_cast(RIGHT_SHIFT(bits, U64(64 - precision)), compute_dtype(dtype));

	return MUL(top, map_real(bits.map, ldexp(1, -precision), compute_dtype(dtype)));
}

/* Returns 64 more random bits, by using `bits` as another counter for Threefry. */
static struct reg more_bits(struct reg bits)
{
	return THREEFRY(bits, U64(0));
}

/* Returns the sum of terms[n] * x^(2n + 1). */
static struct reg odd_series(struct reg x, const double *terms, int count)
{
	struct reg square = SQUARE(x), sum = map_real(x.map, terms[count - 1], reg_dtype(x));

	for (int n = count - 2; n >= 0; n--)
		sum = ADD(MUL(sum, square), map_real(x.map, terms[n], reg_dtype(x)));
	return MUL(sum, x);
}

/*
 * Returns sqrt(-2 log(u)), where u in (0, 1] comes from the top 40 bits, or from all 64 in f64.
 * With u = m / 2^k and m in (1/2, 1], -2 log(u) is 2k log(2) + 4 atanh((1 - m) / (1 + m)). LOG may
 * differ between back ends in its last bit, but it is only used to find the whole number k.
 */
struct reg normal_radius(struct reg bits, lt_dtype dtype)
{
	static const double four_atanh[] = { 4,	      4. / 3,  4. / 5,	4. / 7,	 4. / 9,  4. / 11,
					     4. / 13, 4. / 15, 4. / 17, 4. / 19, 4. / 21, 4. / 23,
					     4. / 25, 4. / 27, 4. / 29, 4. / 31 };
	int used = dtype == LT_F64 ? 64 : 40, terms = dtype == LT_F64 ? ARRAY_SIZE(four_atanh) : 7;
	struct reg odd = BITWISE_OR(RIGHT_SHIFT(bits, U64(64 - used)), U64(1)), one = REAL(1);
	struct reg u = MUL(map_cast(odd, dtype), REAL(ldexp(1, -used)));
	struct reg power =
		MUL(SUB(u, NEXTAFTER(u, REAL(0))), REAL(ldexp(1, dtypes[dtype].precision)));
	struct reg m = DIV(u, power), k = ROUND(MUL(LOG(power), REAL(-M_LOG2E)));

	return SQRT(ADD(MUL(k, REAL(2 * M_LN2)),
			odd_series(DIV(SUB(one, m), ADD(one, m)), four_atanh, terms)));
}

/*
 * Returns the sine of an angle in (-pi/2, pi/2). The angle takes the 24 bits that the radius did
 * not use, or 53 new bits in f64.
 */
struct reg normal_sine(struct reg bits, lt_dtype dtype)
{
	static const double sine[] = { 1,
				       -1. / 6,
				       1. / 120,
				       -1. / 5040,
				       1. / 362880,
				       -1. / 39916800,
				       1. / 6227020800,
				       -1. / 1307674368000,
				       1. / 355687428096000,
				       -1. / 121645100408832000.,
				       1. / 51090942171709440000. };
	double range = ldexp(1, dtypes[dtype].precision);
	struct reg turn = dtype == LT_F64 ? RIGHT_SHIFT(more_bits(bits), U64(11)) :
					    map_cast(BITWISE_AND(bits, U64(0xffffff)), LT_I32);

	return odd_series(
		MUL(SUB(map_cast(turn, dtype), REAL(range / 2 - 0.5)), REAL(M_PI / range)), sine,
		dtype == LT_F64 ? ARRAY_SIZE(sine) : 6);
}

/* Returns the top half of the 128-bit product. */
static struct reg high_product(struct reg bits, uint64_t factor)
{
	struct reg half = U64(32), mask = U64(UINT32_MAX), small = U64(factor & UINT32_MAX), large,
		   other;
	struct reg high = RIGHT_SHIFT(bits, half), low = BITWISE_AND(bits, mask);
	struct reg middle = ADD(MUL(high, small), RIGHT_SHIFT(MUL(low, small), half));

	if (factor <= UINT32_MAX)
		return RIGHT_SHIFT(middle, half);
	large = U64(factor >> 32);
	other = ADD(MUL(low, large), BITWISE_AND(middle, mask));
	return ADD(ADD(MUL(high, large), RIGHT_SHIFT(middle, half)), RIGHT_SHIFT(other, half));
}

/*
 * Multiplies `range` by a random fraction. The fraction has 64 bits, or 128 for a range so large
 * that 64 would favour some values noticeably.
 */
struct reg integer_from(struct reg bits, uint64_t range)
{
	struct reg whole = high_product(bits, range), part;

	if (range <= UINT32_MAX)
		return whole;
	part = MUL(bits, U64(range));
	return ADD(whole, LT(ADD(part, high_product(more_bits(bits), range)), part));
}
