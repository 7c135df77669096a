/* SPDX-License-Identifier: MIT */
/* The same values in another dtype, layout or place. */
#ifndef LIBTENSOR_CONVERT_H
#define LIBTENSOR_CONVERT_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>

LT_BEGIN_DECLS

/*
 * Conversion rounds to nearest, with ties to even. A float that becomes an integer is truncated and
 * saturates, and NaN becomes 0. A conversion between integers wraps. In a conversion to bool,
 * anything but zero is true.
 *
 * These give a view if nothing has to change, and a copy otherwise. lt_to() takes a placement as
 * the functions in create.h do: NULL is the current stream.
 */
LT_API lt_tensor *lt_cast(const lt_tensor *x, lt_dtype dtype);
LT_API lt_tensor *lt_to_device(const lt_tensor *x, const char *device);
LT_API lt_tensor *lt_to(const lt_tensor *x, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_contiguous(const lt_tensor *x);

/* Copies `x` to host memory that is pinned for `device`, or gives a view if it is there already. */
LT_API lt_tensor *lt_pin_memory(const lt_tensor *x, const char *device);

/* Returns a row-major copy, and never a view. */
LT_API lt_tensor *lt_clone(const lt_tensor *x);

/* Overwrites `x` with `source`, broadcast and converted, from any device. */
LT_API lt_status lt_copy_(lt_tensor *x, const lt_tensor *source);

LT_END_DECLS

#endif
