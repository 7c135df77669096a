/* SPDX-License-Identifier: MIT */
/* New tensors that are put together from others, or from parts of one. */
#ifndef LIBTENSOR_JOIN_H
#define LIBTENSOR_JOIN_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * One or more tensors end to end along `axis`; or, all of one shape, side by side along a new axis,
 * numbered as in the result. Dtypes promote.
 */
LT_API lt_tensor *lt_cat(lt_tensor *const *tensors, size_t count, int axis);
LT_API lt_tensor *lt_stack(lt_tensor *const *tensors, size_t count, int axis);

/* How 1 2 3 goes on to the right. */
typedef enum lt_pad_mode {
	LT_PAD_CONSTANT = 0,  /* 0 0 */
	LT_PAD_REFLECT = 1,   /* 2 1, for less than the extent */
	LT_PAD_REPLICATE = 2, /* 3 3 */
	LT_PAD_CIRCULAR = 3   /* 1 2, for at most the extent */
} lt_pad_mode;

/*
 * Adds before[i] and after[i] elements at the ends of axes[i]. Negative amounts cut, and act first.
 * `value` is LT_NONE, or the 0-d tensor that LT_PAD_CONSTANT pads with in place of 0.
 */
LT_API lt_tensor *lt_pad(const lt_tensor *x, lt_axes axes, const int64_t *before,
			 const int64_t *after, lt_pad_mode mode, const lt_tensor *value);

/* The whole of `x` so many times along each axis. The two shapes line up from the last axis. */
LT_API lt_tensor *lt_tile(const lt_tensor *x, lt_shape times);

/*
 * Each slice along `axis` so many times in a row, as in NumPy. `times` holds one integer, which may
 * be a weak scalar, or one for each slice.
 */
LT_API lt_tensor *lt_repeat(const lt_tensor *x, int axis, const lt_tensor *times);

/* Moves the elements shifts[i] places along axes[i], wrapping round. An axis may come twice. */
LT_API lt_tensor *lt_roll(const lt_tensor *x, lt_axes axes, const int64_t *shifts);

LT_END_DECLS

#endif
