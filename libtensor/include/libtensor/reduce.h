/* SPDX-License-Identifier: MIT */
/* Ops that reduce or sort elements along axes. */
#ifndef LIBTENSOR_REDUCE_H
#define LIBTENSOR_REDUCE_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * `keepdim` leaves each reduced axis in place, with extent 1. Sums and products of bool and signed
 * integers are i64, and those of unsigned integers are u64. The mean of integers is f32.
 */
LT_API lt_tensor *lt_sum(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_prod(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_mean(const lt_tensor *x, lt_axes axes, bool keepdim);

/*
 * lt_var() sums the squared distances from the mean, and divides by their count minus `correction`,
 * or by 0 if that is negative. lt_std() is the square root of lt_var(). For integers the result is
 * f32.
 */
LT_API lt_tensor *lt_var(const lt_tensor *x, lt_axes axes, double correction, bool keepdim);
LT_API lt_tensor *lt_std(const lt_tensor *x, lt_axes axes, double correction, bool keepdim);

/* Computes log(sum(exp(x))), with no overflow in between. For integers the result is f32. */
LT_API lt_tensor *lt_logsumexp(const lt_tensor *x, lt_axes axes, bool keepdim);

/*
 * lt_all() and lt_any() give, as bool, whether all or any of the elements are not zero.
 * lt_count_nonzero() gives how many are not zero, as i64.
 */
LT_API lt_tensor *lt_all(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_any(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_count_nonzero(const lt_tensor *x, lt_axes axes, bool keepdim);

/* The result is NaN if any element is NaN. It is an error to reduce no elements. */
LT_API lt_tensor *lt_min(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_max(const lt_tensor *x, lt_axes axes, bool keepdim);

/*
 * These give the i64 position of the first extreme or the first NaN, counted in row-major order
 * over `axes`.
 */
LT_API lt_tensor *lt_argmin(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_argmax(const lt_tensor *x, lt_axes axes, bool keepdim);

/*
 * These give running sums and products, in the dtype that lt_sum() gives. `include_initial` puts a
 * 0 in front of the sums, or a 1 in front of the products.
 */
LT_API lt_tensor *lt_cumsum(const lt_tensor *x, int axis, bool include_initial);
LT_API lt_tensor *lt_cumprod(const lt_tensor *x, int axis, bool include_initial);

/*
 * Subtracts from each element the one before it, and repeats that `order` times. For bool it gives
 * whether the two differ. First `prepend` and `append`, either of which may be LT_NONE, are joined
 * to `x` as by lt_cat().
 */
LT_API lt_tensor *lt_diff(const lt_tensor *x, int axis, int64_t order, const lt_tensor *prepend,
			  const lt_tensor *append);

/*
 * Gives the i64 positions that sort `x` along `axis`. Equal elements keep their order, and NaN
 * counts as the largest.
 */
LT_API lt_tensor *lt_argsort(const lt_tensor *x, int axis, bool descending);

/*
 * lt_sort() gives all the elements in the order of lt_argsort(), and lt_topk() the `k` largest or
 * smallest. Unless `indices` is NULL, *indices is set to a new i64 tensor of their positions, or to
 * NULL on failure.
 */
LT_API lt_tensor *lt_sort(const lt_tensor *x, int axis, bool descending, lt_tensor **indices);
LT_API lt_tensor *lt_topk(const lt_tensor *x, int axis, int64_t k, bool largest,
			  lt_tensor **indices);

/*
 * Gives the distinct elements as an ascending vector, in which each NaN is distinct. Each pointer
 * that is not NULL receives a new i64 tensor, or NULL on failure. `indices` is the row-major
 * position where each distinct element first occurs, and `counts` is how often it occurs. `inverse`
 * has the shape of `x`, and gives each element's position in the result. The op refuses fake
 * tensors, and has no gradient.
 */
LT_API lt_tensor *lt_unique(const lt_tensor *x, lt_tensor **indices, lt_tensor **inverse,
			    lt_tensor **counts);

/*
 * Gives, for each of `values`, the i64 position in `sorted` [..., n] at which it would be inserted:
 * before equal elements, or with `right` after them. Unless `sorted` is a vector, `values` is [...,
 * m]. `sorter` is LT_NONE, or the lt_argsort() of a `sorted` that is not in order itself. Dtypes
 * promote.
 */
LT_API lt_tensor *lt_searchsorted(const lt_tensor *sorted, const lt_tensor *values, bool right,
				  const lt_tensor *sorter);

LT_END_DECLS

#endif
