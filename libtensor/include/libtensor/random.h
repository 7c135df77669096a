/* SPDX-License-Identifier: MIT */
/* Random tensors. A seed gives the same bits on every device and with any number of threads. */
#ifndef LIBTENSOR_RANDOM_H
#define LIBTENSOR_RANDOM_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * A generator's seed is a Threefry key, and each element that is drawn takes the next counter,
 * starting from 0. Threads may share a generator: no two draws get the same counters. A forked
 * child has a copy, which draws the same numbers as the parent's; for other numbers, give the child
 * a seed of its own.
 */
typedef struct lt_generator lt_generator;

LT_API lt_generator *lt_generator_new(uint64_t seed);
LT_API void lt_generator_free(lt_generator *generator);

/* Draws floats that are uniform in [0, 1). */
LT_API lt_tensor *lt_rand(lt_generator *generator, lt_shape shape, lt_dtype dtype,
			  const lt_placement *place);

/*
 * Draws floats from the normal distribution with mean 0 and variance 1. f64 values have full
 * precision, and a magnitude of at most 9.4. Other dtypes are computed in f32, and reach at most
 * 7.4.
 */
LT_API lt_tensor *lt_randn(lt_generator *generator, lt_shape shape, lt_dtype dtype,
			   const lt_placement *place);

/*
 * Draws whole numbers from `low` to `high` - 1, all of which the dtype must hold. Their
 * probabilities differ by less than one part in 2^32.
 */
LT_API lt_tensor *lt_randint(lt_generator *generator, int64_t low, int64_t high, lt_shape shape,
			     lt_dtype dtype, const lt_placement *place);

/* These draw as lt_rand(), lt_randn() and lt_randint() do, into `x` in row-major order. */
LT_API lt_status lt_rand_(lt_generator *generator, lt_tensor *x);
LT_API lt_status lt_randn_(lt_generator *generator, lt_tensor *x);
LT_API lt_status lt_randint_(lt_generator *generator, int64_t low, int64_t high, lt_tensor *x);

/*
 * These set each element of a float tensor to 0 with the given probability, and divide the others
 * by 1 - probability. elementwise.h describes the three forms.
 */
LT_API lt_tensor *lt_dropout(lt_generator *generator, const lt_tensor *x, double probability);
LT_API lt_status lt_dropout_(lt_generator *generator, lt_tensor *x, double probability);
LT_API lt_status lt_dropout_into(lt_tensor *out, lt_generator *generator, const lt_tensor *x,
				 double probability);

/* Returns the numbers 0 to count - 1 in a random order, as i64. */
LT_API lt_tensor *lt_randperm(lt_generator *generator, int64_t count, const lt_placement *place);

/*
 * Draws `count` positions, as i64, along the last axis of the floats in `weights`, each with a
 * probability in proportion to its weight. The call fails with LT_ERR_INDEX if a weight is negative
 * or not finite, or if a row has too few above 0: none, or without `replacement` under `count`.
 */
LT_API lt_tensor *lt_multinomial(lt_generator *generator, const lt_tensor *weights, int64_t count,
				 bool replacement);

LT_END_DECLS

#endif
