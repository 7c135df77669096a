/* SPDX-License-Identifier: MIT */
/* Single elements, held in types that represent every dtype's values exactly. */
#ifndef LT_BACKENDS_REFERENCE_ELEMENT_H
#define LT_BACKENDS_REFERENCE_ELEMENT_H

#include "core/view.h"

struct number {
	long double real; /* for the float dtypes */
	__int128 integer; /* for the rest */
};

/* These convert a value to a dtype, by the rules of convert.h. */
struct number from_integer(lt_dtype dtype, __int128 value);
struct number convert_number(lt_dtype to, lt_dtype from, struct number value);

struct number load(const struct view *view, const int64_t *position);

/* Stores `real` or `integer`, whichever suits the view's dtype, and rounds or wraps it. */
void store(const struct view *view, const int64_t *position, struct number value);

/*
 * Advances `position` in row-major order. After the last one it wraps to the first and returns
 * false.
 */
bool next_position(const lt_shape *shape, int64_t *position);

#define FOR_EACH_POSITION(position, shape)                                           \
	for (int64_t position[LT_MAX_RANK] = { 0 }, more = shape_numel(shape); more; \
	     more = next_position(shape, position))

#endif
