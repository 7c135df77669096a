/* SPDX-License-Identifier: MIT */
/* Elementwise arithmetic and rounding. elementwise.h describes the three forms. */
#ifndef LIBTENSOR_ARITHMETIC_H
#define LIBTENSOR_ARITHMETIC_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/* Integers wrap. On bool, add is "or", mul is "and", neg is "not", and sub is an error. */
LT_API lt_tensor *lt_add(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_add_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_add_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_sub(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_sub_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_sub_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_mul(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_mul_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_mul_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_neg(const lt_tensor *a);
LT_API lt_status lt_neg_(lt_tensor *a);
LT_API lt_status lt_neg_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_abs(const lt_tensor *a);
LT_API lt_status lt_abs_(lt_tensor *a);
LT_API lt_status lt_abs_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_square(const lt_tensor *a);
LT_API lt_status lt_square_(lt_tensor *a);
LT_API lt_status lt_square_into(lt_tensor *out, const lt_tensor *a);

/* A copy of a number. */
LT_API lt_tensor *lt_positive(const lt_tensor *a);
LT_API lt_status lt_positive_(lt_tensor *a);
LT_API lt_status lt_positive_into(lt_tensor *out, const lt_tensor *a);

/* neg for floats, and the complement for integers and bool. */
LT_API lt_tensor *lt_inverse(const lt_tensor *a);
LT_API lt_status lt_inverse_(lt_tensor *a);
LT_API lt_status lt_inverse_into(lt_tensor *out, const lt_tensor *a);

/* -1, 0 or 1, in the operand's dtype; NaN stays. */
LT_API lt_tensor *lt_sign(const lt_tensor *a);
LT_API lt_status lt_sign_(lt_tensor *a);
LT_API lt_status lt_sign_into(lt_tensor *out, const lt_tensor *a);

/*
 * The sum and the product of one or more tensors, from the left; on bool, "or" and "and". In place,
 * `a` comes first. The result is never a weak scalar.
 */
LT_API lt_tensor *lt_add_n(lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_add_n_(lt_tensor *a, lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_add_n_into(lt_tensor *out, lt_tensor *const *tensors, size_t count);
LT_API lt_tensor *lt_mul_n(lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_mul_n_(lt_tensor *a, lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_mul_n_into(lt_tensor *out, lt_tensor *const *tensors, size_t count);

/* True division: integers become f32. */
LT_API lt_tensor *lt_div(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_div_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_div_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_reciprocal(const lt_tensor *a);
LT_API lt_status lt_reciprocal_(lt_tensor *a);
LT_API lt_status lt_reciprocal_into(lt_tensor *out, const lt_tensor *a);

/*
 * Division that keeps the dtype, and what it leaves: rounded down, with a remainder that has the
 * sign of `b`; or rounded towards zero, with one that has the sign of `a`. For integers, all four
 * give 0 if `b` is 0, and the least integer divided by -1 wraps to itself and leaves 0. With an
 * infinite operand, floor_divide is floor(a / b).
 */
LT_API lt_tensor *lt_floor_divide(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_floor_divide_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_floor_divide_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_remainder(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_remainder_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_remainder_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_trunc_divide(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_trunc_divide_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_trunc_divide_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_fmod(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_fmod_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_fmod_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Integers wrap. To a negative integer power, 1 and -1 give 1 or -1, and all others give 0. */
LT_API lt_tensor *lt_pow(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/*
 * An integer `a` to any power: computed in f64, rounded to nearest with ties to even, and cast to
 * the dtype of `a`, so that it saturates and NaN becomes 0.
 */
LT_API lt_tensor *lt_pow_rounded(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_rounded_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_rounded_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Integers become f32. The magnitude of `a` with the sign of `b`. */
LT_API lt_tensor *lt_copysign(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_copysign_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_copysign_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* a + weight * (b - a), which is exactly `a` and `b` at weights 0 and 1. */
LT_API lt_tensor *lt_lerp(const lt_tensor *a, const lt_tensor *b, const lt_tensor *weight);
LT_API lt_status lt_lerp_(lt_tensor *a, const lt_tensor *b, const lt_tensor *weight);
LT_API lt_status lt_lerp_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b,
			      const lt_tensor *weight);

/* log(exp(a) + exp(b)) and sqrt(a * a + b * b), with no overflow on the way. */
LT_API lt_tensor *lt_logaddexp(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logaddexp_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logaddexp_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_hypot(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_hypot_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_hypot_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* The next number of the result's dtype after `a`, towards `b`. */
LT_API lt_tensor *lt_nextafter(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_nextafter_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_nextafter_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* To a whole number of the same dtype. lt_round() takes ties to even. */
LT_API lt_tensor *lt_trunc(const lt_tensor *a);
LT_API lt_status lt_trunc_(lt_tensor *a);
LT_API lt_status lt_trunc_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_floor(const lt_tensor *a);
LT_API lt_status lt_floor_(lt_tensor *a);
LT_API lt_status lt_floor_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_ceil(const lt_tensor *a);
LT_API lt_status lt_ceil_(lt_tensor *a);
LT_API lt_status lt_ceil_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_round(const lt_tensor *a);
LT_API lt_status lt_round_(lt_tensor *a);
LT_API lt_status lt_round_into(lt_tensor *out, const lt_tensor *a);

LT_END_DECLS

#endif
