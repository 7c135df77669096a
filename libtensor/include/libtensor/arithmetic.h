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

/* Copies a numeric tensor, as the unary plus operator does. */
LT_API lt_tensor *lt_positive(const lt_tensor *a);
LT_API lt_status lt_positive_(lt_tensor *a);
LT_API lt_status lt_positive_into(lt_tensor *out, const lt_tensor *a);

/* Negates floats, and gives the bitwise complement of integers and bool. */
LT_API lt_tensor *lt_inverse(const lt_tensor *a);
LT_API lt_status lt_inverse_(lt_tensor *a);
LT_API lt_status lt_inverse_into(lt_tensor *out, const lt_tensor *a);

/* Gives -1, 0 or 1, in the operand's dtype. NaN gives NaN. */
LT_API lt_tensor *lt_sign(const lt_tensor *a);
LT_API lt_status lt_sign_(lt_tensor *a);
LT_API lt_status lt_sign_into(lt_tensor *out, const lt_tensor *a);

/*
 * These add or multiply one or more tensors, from left to right; on bool they are "or" and "and".
 * In the in-place form, `a` is the first operand. The result is never a weak scalar.
 */
LT_API lt_tensor *lt_add_n(lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_add_n_(lt_tensor *a, lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_add_n_into(lt_tensor *out, lt_tensor *const *tensors, size_t count);
LT_API lt_tensor *lt_mul_n(lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_mul_n_(lt_tensor *a, lt_tensor *const *tensors, size_t count);
LT_API lt_status lt_mul_n_into(lt_tensor *out, lt_tensor *const *tensors, size_t count);

/* These are true division, so integers become f32. */
LT_API lt_tensor *lt_div(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_div_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_div_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_reciprocal(const lt_tensor *a);
LT_API lt_status lt_reciprocal_(lt_tensor *a);
LT_API lt_status lt_reciprocal_into(lt_tensor *out, const lt_tensor *a);

/*
 * These divide without changing the dtype. floor_divide rounds down, and `remainder` is what it
 * leaves, with the sign of `b`. trunc_divide rounds towards zero, and fmod is what it leaves, with
 * the sign of `a`. For integers, all four give 0 if `b` is 0, and the least integer divided by -1
 * wraps to itself and leaves 0. With an infinite operand, floor_divide is floor(a / b).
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

/*
 * Raises `a` to the power `b`. Integers wrap. With a negative integer exponent, a base of 1 or -1
 * gives 1 or -1, and any other integer base gives 0.
 */
LT_API lt_tensor *lt_pow(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/*
 * Raises an integer `a` to any power. The power is computed in f64, rounded to nearest with ties to
 * even, and cast to the dtype of `a`, so that it saturates and NaN becomes 0.
 */
LT_API lt_tensor *lt_pow_rounded(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_rounded_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_pow_rounded_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Gives the magnitude of `a` with the sign of `b`. Integers become f32. */
LT_API lt_tensor *lt_copysign(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_copysign_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_copysign_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Computes a + weight * (b - a). The result is exactly `a` at weight 0, and exactly `b` at 1. */
LT_API lt_tensor *lt_lerp(const lt_tensor *a, const lt_tensor *b, const lt_tensor *weight);
LT_API lt_status lt_lerp_(lt_tensor *a, const lt_tensor *b, const lt_tensor *weight);
LT_API lt_status lt_lerp_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b,
			      const lt_tensor *weight);

/*
 * logaddexp is log(exp(a) + exp(b)), and hypot is sqrt(a * a + b * b). Their intermediate values
 * never overflow.
 */
LT_API lt_tensor *lt_logaddexp(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logaddexp_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logaddexp_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_hypot(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_hypot_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_hypot_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Gives the next number of the result's dtype after `a`, in the direction of `b`. */
LT_API lt_tensor *lt_nextafter(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_nextafter_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_nextafter_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* These round to a whole number, and keep the dtype. lt_round() rounds ties to even. */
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
