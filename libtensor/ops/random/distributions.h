/* SPDX-License-Identifier: MIT */
/* From 64 random bits to a number, by steps that every back end rounds alike. */
#ifndef LT_OPS_RANDOM_DISTRIBUTIONS_H
#define LT_OPS_RANDOM_DISTRIBUTIONS_H

#include "lower/map.h"

/* It is in the compute dtype of `dtype`, a float. */
struct reg uniform_from(struct reg bits, lt_dtype dtype);

/* Their product is normal, by Box and Muller's transform. `dtype` is f32 or f64. */
struct reg normal_radius(struct reg bits, lt_dtype dtype);
struct reg normal_sine(struct reg bits, lt_dtype dtype);

/* A u64 below `range`. */
struct reg integer_from(struct reg bits, uint64_t range);

#endif
