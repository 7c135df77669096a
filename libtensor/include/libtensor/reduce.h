/* SPDX-License-Identifier: MIT */
/* Ops that fold or order elements along axes. */
#ifndef LIBTENSOR_REDUCE_H
#define LIBTENSOR_REDUCE_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * `keepdim` leaves each folded axis in place with extent 1. Sums and products of bool and signed
 * integers are i64, of unsigned integers u64. The mean of integers is f32.
 */
LT_API lt_tensor *lt_sum(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_prod(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_mean(const lt_tensor *x, lt_axes axes, bool keepdim);

/*
 * The squared distances from the mean, summed and divided by their count less `correction`, or by
 * 0 if that is negative; and the root of that. These and logsumexp are f32 for integers.
 */
LT_API lt_tensor *lt_var(const lt_tensor *x, lt_axes axes, double correction, bool keepdim);
LT_API lt_tensor *lt_std(const lt_tensor *x, lt_axes axes, double correction, bool keepdim);

/* log(sum(exp(x))), without overflow on the way. */
LT_API lt_tensor *lt_logsumexp(const lt_tensor *x, lt_axes axes, bool keepdim);

/* Whether all, or any, of the elements are not zero, as bool; and how many are, as i64. */
LT_API lt_tensor *lt_all(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_any(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_count_nonzero(const lt_tensor *x, lt_axes axes, bool keepdim);

/* NaN wins; to fold no elements is an error. */
LT_API lt_tensor *lt_min(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_max(const lt_tensor *x, lt_axes axes, bool keepdim);

/* The i64 position of the first extreme or the first NaN, counted row-major over `axes`. */
LT_API lt_tensor *lt_argmin(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_argmax(const lt_tensor *x, lt_axes axes, bool keepdim);

/* Running sums and products, in lt_sum()'s dtype. `include_initial` puts a 0, or a 1, in front. */
LT_API lt_tensor *lt_cumsum(const lt_tensor *x, int axis, bool include_initial);
LT_API lt_tensor *lt_cumprod(const lt_tensor *x, int axis, bool include_initial);

/*
 * Each element less the one before it (for bool: whether they differ), `order` times over. First
 * `prepend` and `append`, either of which may be LT_NONE, are joined to `x` as by lt_cat().
 */
LT_API lt_tensor *lt_diff(const lt_tensor *x, int axis, int64_t order, const lt_tensor *prepend,
			  const lt_tensor *append);

/* The i64 positions that sort `x` along `axis`. Equal elements keep their order; NaN is largest. */
LT_API lt_tensor *lt_argsort(const lt_tensor *x, int axis, bool descending);

/*
 * The elements in that order: all of them, or the `k` largest or smallest. Here and below, each
 * further result is a new i64 tensor, made if its pointer is not NULL; on failure it is NULL.
 */
LT_API lt_tensor *lt_sort(const lt_tensor *x, int axis, bool descending, lt_tensor **indices);
LT_API lt_tensor *lt_topk(const lt_tensor *x, int axis, int64_t k, bool largest,
			  lt_tensor **indices);

/*
 * The distinct elements as an ascending vector, in which each NaN is distinct. `indices` is the
 * row-major position where each first occurs, `counts` how often it does, and `inverse`, in the
 * shape of `x`, where each element is in the result. It refuses fake tensors, and has no gradient.
 */
LT_API lt_tensor *lt_unique(const lt_tensor *x, lt_tensor **indices, lt_tensor **inverse,
			    lt_tensor **counts);

/*
 * For each of `values`, the i64 position in `sorted` [..., n] before which it belongs: ahead of its
 * equals, or with `right` behind them. Unless `sorted` is a vector, `values` is [..., m]. `sorter`
 * is LT_NONE, or the lt_argsort() of a `sorted` that is not in order itself. Dtypes promote.
 */
LT_API lt_tensor *lt_searchsorted(const lt_tensor *sorted, const lt_tensor *values, bool right,
				  const lt_tensor *sorter);

LT_END_DECLS

#endif
