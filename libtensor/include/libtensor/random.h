/* SPDX-License-Identifier: MIT */
/* Random tensors. A seed gives the same bits on every device and with any number of threads. */
#ifndef LIBTENSOR_RANDOM_H
#define LIBTENSOR_RANDOM_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * The seed is a Threefry key, and each element drawn takes the next counter, starting from 0.
 * Threads may share a generator: no two draws get the same counters. A forked child has a copy,
 * which draws what the parent's does; for other numbers, give the child a seed of its own.
 */
typedef struct lt_generator lt_generator;

LT_API lt_generator *lt_generator_new(uint64_t seed);
LT_API void lt_generator_free(lt_generator *generator);

/* Floats, uniform in [0, 1). */
LT_API lt_tensor *lt_rand(lt_generator *generator, lt_shape shape, lt_dtype dtype,
			  const lt_placement *place);

/*
 * Floats from the normal distribution with mean 0 and variance 1. In f64 they have its full
 * precision, and reach 9.4 at most. The others are worked out in f32, and reach 7.4.
 */
LT_API lt_tensor *lt_randn(lt_generator *generator, lt_shape shape, lt_dtype dtype,
			   const lt_placement *place);

/*
 * Whole numbers from `low` to `high` - 1, all of which the dtype must hold. Their probabilities
 * differ by less than one part in 2^32.
 */
LT_API lt_tensor *lt_randint(lt_generator *generator, int64_t low, int64_t high, lt_shape shape,
			     lt_dtype dtype, const lt_placement *place);

/* The same three, over the elements of `x` in row-major order. */
LT_API lt_status lt_rand_(lt_generator *generator, lt_tensor *x);
LT_API lt_status lt_randn_(lt_generator *generator, lt_tensor *x);
LT_API lt_status lt_randint_(lt_generator *generator, int64_t low, int64_t high, lt_tensor *x);

/*
 * Makes each element of a float tensor 0 with that probability, and divides the others by
 * 1 - probability. The forms are those of elementwise.h.
 */
LT_API lt_tensor *lt_dropout(lt_generator *generator, const lt_tensor *x, double probability);
LT_API lt_status lt_dropout_(lt_generator *generator, lt_tensor *x, double probability);
LT_API lt_status lt_dropout_into(lt_tensor *out, lt_generator *generator, const lt_tensor *x,
				 double probability);

/* 0 to count - 1 as i64, shuffled. */
LT_API lt_tensor *lt_randperm(lt_generator *generator, int64_t count, const lt_placement *place);

LT_END_DECLS

#endif
