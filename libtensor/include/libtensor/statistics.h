/* SPDX-License-Identifier: MIT */
/* Describing data: quantiles, counts, distances, and folds that ignore NaN. */
#ifndef LIBTENSOR_STATISTICS_H
#define LIBTENSOR_STATISTICS_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * Each works like the fold in reduce.h on the elements that are not NaN. Where all are NaN, the sum
 * is 0, the product is 1, a position is 0, and the others are NaN.
 */
LT_API lt_tensor *lt_nansum(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_nanprod(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_nanmean(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_nanvar(const lt_tensor *x, lt_axes axes, double correction, bool keepdim);
LT_API lt_tensor *lt_nanstd(const lt_tensor *x, lt_axes axes, double correction, bool keepdim);
LT_API lt_tensor *lt_nanmin(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_nanmax(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_nanargmin(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_nanargmax(const lt_tensor *x, lt_axes axes, bool keepdim);

/* Says what a quantile is when it falls between two elements. The names are NumPy's. */
typedef enum lt_quantile_method {
	LT_QUANTILE_LINEAR = 0,
	LT_QUANTILE_LOWER = 1,
	LT_QUANTILE_HIGHER = 2,
	LT_QUANTILE_NEAREST = 3,
	LT_QUANTILE_MIDPOINT = 4
} lt_quantile_method;

/*
 * A quantile lies the fraction `q`, from 0 to 1, of the way through the sorted elements. The axes
 * of `q` come first in the result, and its values are read at once. The median of an even number of
 * elements is the mean of the middle two.
 *
 * A NaN among the elements gives NaN, unless the function ignores it. For integers the result is
 * f32. It is an error to reduce no elements.
 */
LT_API lt_tensor *lt_quantile(const lt_tensor *x, const lt_tensor *q, lt_axes axes,
			      lt_quantile_method method, bool keepdim);
LT_API lt_tensor *lt_nanquantile(const lt_tensor *x, const lt_tensor *q, lt_axes axes,
				 lt_quantile_method method, bool keepdim);
LT_API lt_tensor *lt_median(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_nanmedian(const lt_tensor *x, lt_axes axes, bool keepdim);

/*
 * These count the elements of `x` in each bin, as i64. Unless `weights` is LT_NONE, it has the
 * shape of `x`, and they add up its elements instead, in the dtype that lt_sum() gives.
 *
 * For lt_bincount(), `x` is a vector of integers that are not negative, and each is its own bin.
 * There are at least `min_length` bins. For lt_histogram(), the bins lie between the ascending
 * `edges`. Each includes its lower edge, and the last its upper one too. Other elements are left
 * out.
 */
LT_API lt_tensor *lt_bincount(const lt_tensor *x, const lt_tensor *weights, int64_t min_length);
LT_API lt_tensor *lt_histogram(const lt_tensor *x, const lt_tensor *edges,
			       const lt_tensor *weights);

/* Gives, as bool, whether each element of `x` equals one of `values`. Dtypes promote. */
LT_API lt_tensor *lt_isin(const lt_tensor *x, const lt_tensor *values);

/*
 * Gives the distance [..., m, n] from each row of a [..., m, d] to each row of b [..., n, d]. It is
 * the norm of their difference, of an order `p` that is not negative. Equal rows are exactly 0
 * apart, and have no gradient there.
 */
LT_API lt_tensor *lt_cdist(const lt_tensor *a, const lt_tensor *b, double p);

LT_END_DECLS

#endif
