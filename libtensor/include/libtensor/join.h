/* SPDX-License-Identifier: MIT */
/* New tensors that are put together from others, or from parts of one. */
#ifndef LIBTENSOR_JOIN_H
#define LIBTENSOR_JOIN_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * lt_cat() joins one or more tensors end to end along `axis`. lt_stack() joins tensors of one shape
 * along a new axis, whose number in the result is `axis`. Dtypes promote.
 */
LT_API lt_tensor *lt_cat(lt_tensor *const *tensors, size_t count, int axis);
LT_API lt_tensor *lt_stack(lt_tensor *const *tensors, size_t count, int axis);

/* Each mode's comment shows the two elements that it adds to the right of 1 2 3. */
typedef enum lt_pad_mode {
	LT_PAD_CONSTANT = 0,  /* 0 0 */
	LT_PAD_REFLECT = 1,   /* 2 1; the padding must be less than the extent */
	LT_PAD_REPLICATE = 2, /* 3 3 */
	LT_PAD_CIRCULAR = 3   /* 1 2; the padding may be at most the extent */
} lt_pad_mode;

/*
 * Adds before[i] and after[i] elements at the ends of axes[i]. A negative amount removes elements,
 * before any are added. `value` is LT_NONE, or the 0-d tensor that LT_PAD_CONSTANT pads with in
 * place of 0.
 */
LT_API lt_tensor *lt_pad(const lt_tensor *x, lt_axes axes, const int64_t *before,
			 const int64_t *after, lt_pad_mode mode, const lt_tensor *value);

/*
 * Repeats the whole of `x`, times.dims[i] times along each axis. The two shapes are aligned at
 * their last axes.
 */
LT_API lt_tensor *lt_tile(const lt_tensor *x, lt_shape times);

/*
 * Repeats each slice along `axis` several times in a row, as NumPy does. `times` holds one integer,
 * which may be a weak scalar, or an integer for each slice.
 */
LT_API lt_tensor *lt_repeat(const lt_tensor *x, int axis, const lt_tensor *times);

/* Moves the elements shifts[i] places along axes[i], wrapping round. An axis may come twice. */
LT_API lt_tensor *lt_roll(const lt_tensor *x, lt_axes axes, const int64_t *shifts);

LT_END_DECLS

#endif
