/* SPDX-License-Identifier: MIT */
/* Elementwise comparisons, logic, bits and selection. elementwise.h describes the three forms. */
#ifndef LIBTENSOR_LOGIC_H
#define LIBTENSOR_LOGIC_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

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

/*
 * Gives true where a == b, or where both are finite and |a - b| <= atol + rtol * |b|. With
 * `equal_nan` it also gives true where both are NaN. The tolerances must not be negative; an rtol
 * of 1e-5 and an atol of 1e-8 are usual.
 */
LT_API lt_tensor *lt_isclose(const lt_tensor *a, const lt_tensor *b, double rtol, double atol,
			     bool equal_nan);
LT_API lt_status lt_isclose_(lt_tensor *a, const lt_tensor *b, double rtol, double atol,
			     bool equal_nan);
LT_API lt_status lt_isclose_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b,
				 double rtol, double atol, bool equal_nan);

/*
 * These classify numbers, and give bool. lt_isinf() is true for both signs, and lt_signbit() is
 * true for -0.
 */
LT_API lt_tensor *lt_isnan(const lt_tensor *a);
LT_API lt_status lt_isnan_(lt_tensor *a);
LT_API lt_status lt_isnan_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_isinf(const lt_tensor *a);
LT_API lt_status lt_isinf_(lt_tensor *a);
LT_API lt_status lt_isinf_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_isposinf(const lt_tensor *a);
LT_API lt_status lt_isposinf_(lt_tensor *a);
LT_API lt_status lt_isposinf_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_isneginf(const lt_tensor *a);
LT_API lt_status lt_isneginf_(lt_tensor *a);
LT_API lt_status lt_isneginf_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_isfinite(const lt_tensor *a);
LT_API lt_status lt_isfinite_(lt_tensor *a);
LT_API lt_status lt_isfinite_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_signbit(const lt_tensor *a);
LT_API lt_status lt_signbit_(lt_tensor *a);
LT_API lt_status lt_signbit_into(lt_tensor *out, const lt_tensor *a);

/* The operands are cast to bool, and the result is bool. */
LT_API lt_tensor *lt_logical_and(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logical_and_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logical_and_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_logical_or(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logical_or_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logical_or_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_logical_xor(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logical_xor_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_logical_xor_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_logical_not(const lt_tensor *a);
LT_API lt_status lt_logical_not_(lt_tensor *a);
LT_API lt_status lt_logical_not_into(lt_tensor *out, const lt_tensor *a);

/* The bitwise ops take integers and bool. */
LT_API lt_tensor *lt_bitwise_and(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_and_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_and_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_bitwise_or(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_or_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_or_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_bitwise_xor(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_xor_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_bitwise_xor_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_bitwise_not(const lt_tensor *a);
LT_API lt_status lt_bitwise_not_(lt_tensor *a);
LT_API lt_status lt_bitwise_not_into(lt_tensor *out, const lt_tensor *a);

/*
 * The shifts take integers. A count that is negative or past the width shifts every bit out. A
 * right shift fills with the sign bit.
 */
LT_API lt_tensor *lt_left_shift(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_left_shift_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_left_shift_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_right_shift(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_right_shift_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_right_shift_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/*
 * Computes Threefry-2x32 with 20 rounds, from u64 counters `a` and keys `b`. The low half of each
 * u64 is word 0.
 */
LT_API lt_tensor *lt_threefry(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_threefry_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_threefry_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/* Gives `b` where `a` is true, and else `c`. The condition `a` takes no part in promotion. */
LT_API lt_tensor *lt_where(const lt_tensor *a, const lt_tensor *b, const lt_tensor *c);
LT_API lt_status lt_where_(lt_tensor *a, const lt_tensor *b, const lt_tensor *c);
LT_API lt_status lt_where_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b,
			       const lt_tensor *c);

/* Gives `value` where `mask` is true, and else `a`. The mask takes no part in promotion. */
LT_API lt_tensor *lt_masked_fill(const lt_tensor *a, const lt_tensor *mask, const lt_tensor *value);
LT_API lt_status lt_masked_fill_(lt_tensor *a, const lt_tensor *mask, const lt_tensor *value);
LT_API lt_status lt_masked_fill_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *mask,
				     const lt_tensor *value);

/* In maximum, minimum and the clamp functions, a NaN operand gives NaN. */
LT_API lt_tensor *lt_maximum(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_maximum_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_maximum_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_minimum(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_minimum_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_minimum_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

/*
 * lt_clamp() computes minimum(maximum(a, min), max), and lt_clip() is another name for it. One
 * bound may be LT_NONE.
 */
LT_API lt_tensor *lt_clamp(const lt_tensor *a, const lt_tensor *min, const lt_tensor *max);
LT_API lt_status lt_clamp_(lt_tensor *a, const lt_tensor *min, const lt_tensor *max);
LT_API lt_status lt_clamp_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *min,
			       const lt_tensor *max);
LT_API lt_tensor *lt_clip(const lt_tensor *a, const lt_tensor *min, const lt_tensor *max);
LT_API lt_status lt_clip_(lt_tensor *a, const lt_tensor *min, const lt_tensor *max);
LT_API lt_status lt_clip_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *min,
			      const lt_tensor *max);
LT_API lt_tensor *lt_clamp_min(const lt_tensor *a, const lt_tensor *min);
LT_API lt_status lt_clamp_min_(lt_tensor *a, const lt_tensor *min);
LT_API lt_status lt_clamp_min_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *min);
LT_API lt_tensor *lt_clamp_max(const lt_tensor *a, const lt_tensor *max);
LT_API lt_status lt_clamp_max_(lt_tensor *a, const lt_tensor *max);
LT_API lt_status lt_clamp_max_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *max);

LT_END_DECLS

#endif
