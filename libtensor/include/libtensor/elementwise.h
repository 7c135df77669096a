/* SPDX-License-Identifier: MIT */
/* Ops that work on each element alone. */
#ifndef LIBTENSOR_ELEMENTWISE_H
#define LIBTENSOR_ELEMENTWISE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * Operands broadcast from the last axis and promote as lt_promote() says. Each op has three forms:
 *
 *   lt_add(a, b)            makes the result
 *   lt_add_(a, b)           overwrites `a`, whose shape and dtype stay
 *   lt_add_into(out, a, b)  overwrites `out`, which has the result's shape
 *
 * The last two convert the result within its kind or upwards, never from float to integer or to
 * bool. Operands that overlap the target are read as if they had been copied first.
 */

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

/* True division: integers become f32. */
LT_API lt_tensor *lt_div(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_div_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_div_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Functions: integers become f32. */
LT_API lt_tensor *lt_sqrt(const lt_tensor *a);
LT_API lt_status lt_sqrt_(lt_tensor *a);
LT_API lt_status lt_sqrt_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_exp(const lt_tensor *a);
LT_API lt_status lt_exp_(lt_tensor *a);
LT_API lt_status lt_exp_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_log(const lt_tensor *a);
LT_API lt_status lt_log_(lt_tensor *a);
LT_API lt_status lt_log_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_tanh(const lt_tensor *a);
LT_API lt_status lt_tanh_(lt_tensor *a);
LT_API lt_status lt_tanh_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_sigmoid(const lt_tensor *a);
LT_API lt_status lt_sigmoid_(lt_tensor *a);
LT_API lt_status lt_sigmoid_into(lt_tensor *out, const lt_tensor *a);

/* A NaN operand gives NaN. */
LT_API lt_tensor *lt_relu(const lt_tensor *a);
LT_API lt_status lt_relu_(lt_tensor *a);
LT_API lt_status lt_relu_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_maximum(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_maximum_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_maximum_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_minimum(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_minimum_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_minimum_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Comparisons give bool. */
LT_API lt_tensor *lt_lt(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_lt_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_lt_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_le(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_le_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_le_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_gt(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_gt_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_gt_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_ge(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_ge_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_ge_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_eq(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_eq_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_eq_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_ne(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_ne_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_ne_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* For integers and bool. */
LT_API lt_tensor *lt_bitwise_and(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_and_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_and_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_bitwise_or(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_or_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_or_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_bitwise_xor(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_xor_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_xor_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* For integers. A count that is negative or past the width shifts everything out; the sign fills
 * from the left. */
LT_API lt_tensor *lt_left_shift(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_left_shift_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_left_shift_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_right_shift(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_right_shift_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_right_shift_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Threefry-2x32 with 20 rounds, of u64 counters `a` and keys `b`; the low half is word 0. */
LT_API lt_tensor *lt_threefry(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_threefry_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_threefry_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* `b` where `a` is true, else `c`. The condition `a` takes no part in promotion. */
LT_API lt_tensor *lt_where(const lt_tensor *a, const lt_tensor *b, const lt_tensor *c);
LT_API lt_status lt_where_(lt_tensor *a, const lt_tensor *b, const lt_tensor *c);
LT_API lt_status lt_where_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b,
			       const lt_tensor *c);

LT_END_DECLS

#endif
