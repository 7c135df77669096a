/* SPDX-License-Identifier: MIT */
/* Random tensors: Threefry of a running counter, so any element can be made on its own. */
#include <libtensor/random.h>
#include <libtensor/reduce.h>
#include <math.h>
#include <stdlib.h>

#include "ops/map.h"
#include "ops/place.h"

struct lt_generator {
	uint64_t key;
	_Atomic uint64_t counter;
};

lt_generator *lt_generator_new(uint64_t seed)
{
	lt_generator *generator = calloc(1, sizeof(*generator));

	if (!generator)
		return fail_null(LT_ERR_MEMORY, "generator_new: out of memory");
	generator->key = seed;
	return generator;
}

void lt_generator_free(lt_generator *generator)
{
	free(generator);
}

/* Starts a map with 64 random bits for each element of `result`. */
static struct reg draw(struct map *map, const char *op, lt_generator *generator,
		       const lt_tensor *result)
{
	uint64_t first = atomic_fetch_add(&generator->counter, view_numel(result->view));

	map_start(map, op);
	return THREEFRY(ADD(map_position(map), map_u64(map, first)), map_u64(map, generator->key));
}

lt_tensor *lt_rand(lt_generator *generator, lt_shape shape, lt_dtype dtype,
		   const lt_placement *place)
{
	const char *op = "rand";
	lt_tensor *result;
	struct reg bits;
	struct map map;
	int precision;

	if (ABSENT(op, generator) || check_dtype(op, dtype))
		return NULL;
	if (!is_float(dtype))
		return fail_null(LT_ERR_DTYPE, "%s: not defined for %s", op, dtypes[dtype].name);
	result = new_checked(op, &shape, dtype, place);
	if (!result)
		return NULL;
	/* As many of the top bits as the dtype holds, so that nothing is rounded, least of all up
	 * to 1. */
	precision = dtypes[dtype].precision;
	bits = draw(&map, op, generator, result);
	bits = map_cast(RIGHT_SHIFT(bits, map_u64(&map, 64 - precision)), compute_dtype(dtype));
	return map_into(result,
			MUL(bits, map_real(&map, ldexp(1, -precision), compute_dtype(dtype))));
}

/* Threefry is a permutation of the counters, so no two keys tie. */
lt_tensor *lt_randperm(lt_generator *generator, int64_t count, const lt_placement *place)
{
	const char *op = "randperm";
	lt_tensor *keys, *order, *result;
	struct map map;

	result = ABSENT(op, generator) ? NULL : new_checked(op, &LT_SHAPE(count), LT_I64, place);
	if (!result)
		return NULL;
	keys = new_result_like(device_of(result), result->view, LT_U64);
	if (keys)
		keys = map_into(keys, draw(&map, op, generator, keys));
	order = lt_argsort(keys, 0, false);
	result = unless_failed(result, order ? copy_view(op, result->view, order->view) : failed());
	lt_release(order);
	lt_release(keys);
	return result;
}
