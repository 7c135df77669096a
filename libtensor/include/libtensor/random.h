/* SPDX-License-Identifier: MIT */
/* Random tensors. A seed gives the same bits on every device and with any number of threads. */
#ifndef LIBTENSOR_RANDOM_H
#define LIBTENSOR_RANDOM_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/* The seed is a Threefry key, and each element drawn takes the next counter, starting from 0. */
typedef struct lt_generator lt_generator;

LT_API lt_generator *lt_generator_new(uint64_t seed);
LT_API void lt_generator_free(lt_generator *generator);

/* Floats, uniform in [0, 1). */
LT_API lt_tensor *lt_rand(lt_generator *generator, lt_shape shape, lt_dtype dtype,
			  const lt_placement *place);

/* 0 to count - 1 as i64, shuffled. */
LT_API lt_tensor *lt_randperm(lt_generator *generator, int64_t count, const lt_placement *place);

LT_END_DECLS

#endif
