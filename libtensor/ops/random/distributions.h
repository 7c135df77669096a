/* SPDX-License-Identifier: MIT */
/* From 64 random bits to a number, by steps that every back end rounds alike. */
#ifndef LT_OPS_RANDOM_DISTRIBUTIONS_H
#define LT_OPS_RANDOM_DISTRIBUTIONS_H

#include "lower/map.h"

/* Returns a number in [0, 1) that the float `dtype` can hold, in that dtype's compute dtype. */
struct reg uniform_from(struct reg bits, lt_dtype dtype);

/*
 * The product of the radius and the sine is normally distributed, by the Box-Muller transform.
 * `dtype` is f32 or f64.
 */
struct reg normal_radius(struct reg bits, lt_dtype dtype);
struct reg normal_sine(struct reg bits, lt_dtype dtype);

/* Returns a u64 below `range`. */
struct reg integer_from(struct reg bits, uint64_t range);

#endif
