/* SPDX-License-Identifier: MIT */
/* Operands for the tests of ops that compare elements with each other. */
#ifndef LT_TESTS_TIES_H
#define LT_TESTS_TIES_H

#include "compare.h"

/* Ties are common, and so are rows with and without a NaN. */
static inline lt_tensor *random_with_ties(lt_shape shape, lt_dtype dtype)
{
	lt_tensor *x = random_tensor(shape, random_int(0, 1) ? dtype : LT_I8);

	if (is_float(dtype) && random_int(0, 1))
		x = lt_where(lt_lt(random_tensor(shape, LT_U16), lt_int(1 << random_int(2, 14))),
			     lt_float(NAN), x);
	return lt_cast(x, dtype);
}

#endif
