/* SPDX-License-Identifier: MIT */
/* Short ways to write the operands of the ops that move elements about. */
#ifndef LT_TESTS_LISTS_H
#define LT_TESTS_LISTS_H

#include "support.h"

/* LIST and ENTRIES each stand for two arguments: an array and its length. */
#define NUMBERS(...) ((const int64_t[]){ __VA_ARGS__ })
#define LIST(...) (lt_tensor *[]){ __VA_ARGS__ }, ARRAY_SIZE(((lt_tensor *[]){ __VA_ARGS__ }))
#define ENTRIES(...) (lt_entry[]){ __VA_ARGS__ }, ARRAY_SIZE(((lt_entry[]){ __VA_ARGS__ }))

#define VECTOR(dtype, ...) \
	TENSOR(dtype, LT_SHAPE(ARRAY_SIZE(((double[]){ __VA_ARGS__ }))), __VA_ARGS__)
#define INDICES(...) VECTOR(LT_I64, __VA_ARGS__)
#define MASK(...) VECTOR(LT_BOOL, __VA_ARGS__)

/* Returns 0, 1, 2 and so on, as i32. */
static inline lt_tensor *counting(lt_shape shape)
{
	return lt_view(lt_arange(lt_int(0), lt_int(lt_shape_numel(shape)), lt_int(1), LT_I32, NULL),
		       shape);
}

#endif
