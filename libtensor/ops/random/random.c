/* SPDX-License-Identifier: MIT */
/*
 * Random tensors. Each element is Threefry of its own counter, so elements can be computed
 * independently.
 */
#include <inttypes.h>
#include <libtensor/create.h>
#include <libtensor/random.h>
#include <libtensor/reduce.h>
#include <math.h>
#include <stdlib.h>

#include "core/util.h"
#include "lower/copy.h"
#include "ops/data/convert.h"
#include "ops/elementwise/elementwise.h"
#include "ops/random/distributions.h"
#include "ops/random/generator.h"
#include "placement/place.h"
#include "tape/record.h"
#include "tape/stretch.h"

static void take_counters(struct graph_parameter_source *source, int64_t count, union scalar *first)
{
	first->u = atomic_fetch_add(&container_of(source, lt_generator, source)->counter, count);
}

static void destroy(struct graph_parameter_source *source)
{
	free(container_of(source, lt_generator, source));
}

lt_generator *lt_generator_new(uint64_t seed)
{
	lt_generator *generator = calloc(1, sizeof(*generator));

	if (!generator)
		return fail_null(LT_ERR_MEMORY, "generator_new", "out of memory");
	*generator = (lt_generator){ { 1, take_counters, destroy }, seed };
	return generator;
}

void lt_generator_free(lt_generator *generator)
{
	if (generator)
		graph_parameter_source_release(&generator->source);
}

/* Starts a map with 64 random bits for each element of `result`. */
static lt_status draw(struct map *map, const char *op, lt_generator *generator,
		      const lt_tensor *result, struct reg *bits)
{
	uint64_t key = generator->key;

	map_start(map, op);
	TRY(take_draw(map,
		      &(struct graph_parameter){ &generator->source, view_numel(result->view), 1 },
		      device_of(result), &key));
	*bits = THREEFRY(ADD(map_position(map), map_parameter(map, LT_U64)), map_u64(map, key));
	return LT_OK;
}

static lt_status store_uniform(struct reg bits, const struct view *target)
{
	return map_store(uniform_from(bits, target->dtype), target);
}

/*
 * The series for f64 are too long for one program. So one map stores the radius and the bits, and a
 * second multiplies by the sine.
 */
static lt_status store_normal(struct reg bits, const struct view *target)
{
	struct map *map = bits.map;
	lt_status status;
	lt_tensor *kept;
	struct reg sine;

	if (target->dtype != LT_F64)
		return map_store(MUL(normal_radius(bits, LT_F32), normal_sine(bits, LT_F32)),
				 target);
	kept = new_result_like(target->storage->device, target, LT_U64);
	if (!kept)
		return failed();
	status = map_store_all((struct reg[]){ normal_radius(bits, LT_F64), bits },
			       (const struct view *[]){ target, kept->view }, 2);
	map_start(map, map->op);
	sine = normal_sine(map_load(map, kept->view, LT_U64), LT_F64);
	if (!status)
		status = map_store(MUL(map_load(map, target, LT_F64), sine), target);
	lt_release(kept);
	return status;
}

struct request {
	const char *op;
	lt_generator *generator;
	/* This is NULL for a distribution of whole numbers. */
	lt_status (*store_real)(struct reg bits, const struct view *target);
	int64_t low, high;
};

/* A float holds every whole number up to 2^precision exactly. */
static bool holds(lt_dtype dtype, int64_t value)
{
	int precision = dtypes[dtype].precision;

	if (value < 0)
		return dtypes[dtype].is_signed &&
		       (precision >= 63 || value >= -((int64_t)1 << precision));
	return precision >= 63 || value < ((int64_t)1 << precision) + is_float(dtype);
}

static lt_status check_request(const struct request *request, lt_dtype dtype)
{
	const char *op = request->op;

	TRY(check_dtype(op, dtype));
	if (request->store_real)
		return is_float(dtype) ? LT_OK :
					 fail_on("dtype", LT_ERR_DTYPE, op, "not defined for %s",
						 dtypes[dtype].name);
	if (request->low >= request->high)
		return fail(LT_ERR_ARGUMENT, op, "`low` is %" PRId64 ", not below `high`, %" PRId64,
			    request->low, request->high);
	if (!holds(dtype, request->low) || !holds(dtype, request->high - 1))
		return fail_on("low high", LT_ERR_DTYPE, op,
			       "%s does not hold all of %" PRId64 " to %" PRId64,
			       dtypes[dtype].name, request->low, request->high - 1);
	return LT_OK;
}

static lt_status fill(const struct request *request, const lt_tensor *x)
{
	struct map map;
	struct reg bits, offset;

	TRY(draw(&map, request->op, request->generator, x, &bits));

	if (request->store_real)
		return request->store_real(bits, x->view);
	offset = integer_from(bits, (uint64_t)request->high - (uint64_t)request->low);
	return map_store(map_cast(ADD(offset, map_u64(&map, request->low)), LT_I64), x->view);
}

static lt_tensor *make(struct request request, const lt_shape *shape, lt_dtype dtype,
		       const lt_placement *place)
{
	lt_tensor *result;

	if (invalid_arg(request.op, "generator", request.generator) ||
	    check_request(&request, dtype))
		return NULL;
	result = new_checked(request.op, shape, dtype, place);

	return result ? unless_failed(result, fill(&request, result)) : NULL;
}

static lt_status refill(struct request request, lt_tensor *x)
{
	lt_tensor *values;
	lt_status status;

	if (INVALID_ARG(request.op, x) || invalid_arg(request.op, "generator", request.generator) ||
	    WITH_ARG_NAMES(request.store_real ? "x" : "low high x",
			   check_request(&request, x->view->dtype)) ||
	    check_writable(request.op, x->view))
		return failed();
	if (!tape_follows((const lt_tensor *[]){ x }, 1))
		return fill(&request, x);
	values = new_result_like(device_of(x), x->view, x->view->dtype);
	status = !values || fill(&request, values) ? failed() : overwrite(request.op, x, values);
	lt_release(values);
	return status;
}

lt_tensor *lt_rand(lt_generator *generator, lt_shape shape, lt_dtype dtype,
		   const lt_placement *place)
{
	return make((struct request){ "rand", generator, store_uniform }, &shape, dtype, place);
}

lt_tensor *lt_randn(lt_generator *generator, lt_shape shape, lt_dtype dtype,
		    const lt_placement *place)
{
	return make((struct request){ "randn", generator, store_normal }, &shape, dtype, place);
}

lt_tensor *lt_randint(lt_generator *generator, int64_t low, int64_t high, lt_shape shape,
		      lt_dtype dtype, const lt_placement *place)
{
	return make((struct request){ "randint", generator, NULL, low, high }, &shape, dtype,
		    place);
}

lt_status lt_rand_(lt_generator *generator, lt_tensor *x)
{
	return refill((struct request){ "rand_", generator, store_uniform }, x);
}

lt_status lt_randn_(lt_generator *generator, lt_tensor *x)
{
	return refill((struct request){ "randn_", generator, store_normal }, x);
}

lt_status lt_randint_(lt_generator *generator, int64_t low, int64_t high, lt_tensor *x)
{
	return refill((struct request){ "randint_", generator, NULL, low, high }, x);
}

static lt_status check_dropout(const char *op, lt_generator *generator, const lt_tensor *x,
			       double probability)
{
	if (INVALID_ARG(op, generator) || INVALID_ARG(op, x))
		return failed();
	if (!is_float(x->view->dtype))
		return fail_on("x", LT_ERR_DTYPE, op, "not defined for %s",
			       dtypes[x->view->dtype].name);
	if (!(probability >= 0 && probability <= 1))
		return fail(LT_ERR_ARGUMENT, op, "`probability` is %g, outside [0, 1]",
			    probability);
	return LT_OK;
}

/* An element is kept where lt_rand() in f64 would give at least `probability`. */
static lt_status drop(const char *op, lt_generator *generator, const lt_tensor *x,
		      double probability, lt_tensor *out)
{
	double scale = probability < 1 ? 1 / (1 - probability) : 0;
	lt_dtype dtype = compute_dtype(x->view->dtype);
	struct reg bits, stays, result;
	lt_tensor *mask, *factor;
	lt_status status;
	struct map map;

	TRY(draw(&map, op, generator, out, &bits));
	stays = map_cast(GE(RIGHT_SHIFT(bits, map_u64(&map, 11)),
			    map_u64(&map, (uint64_t)ceil(probability * 0x1p53))),
			 LT_BOOL);
	if (!tape_follows((const lt_tensor *[]){ x, out }, 2)) {
		result = MASKED_SCALE(map_load(&map, x->view, dtype), map_cast(stays, dtype),
				      map_real(&map, scale, dtype));
		return map_store(map_cast(result, x->view->dtype), out->view);
	}
	mask = map_into(new_result_like(device_of(out), out->view, LT_BOOL), stays);
	factor = lt_float(scale);
	status = elementwise_into(out,
				  &(struct call){ op, OP_MASKED_SCALE, 3, { x, mask, factor } });
	lt_release(factor);
	lt_release(mask);
	return status;
}

static lt_status drop_into(const char *op, lt_generator *generator, const lt_tensor *x,
			   double probability, lt_tensor *out)
{
	if (check_dropout(op, generator, x, probability) || INVALID_ARG(op, out) ||
	    WITH_ARG_NAMES(out == x ? "x" : "out x",
			   check_target(op, out == x ? "x" : "out", out, &x->view->shape,
					x->view->dtype)) ||
	    !common_device(op, (const lt_tensor *[]){ out, x }, 2))
		return failed();
	return drop(op, generator, x, probability, out);
}

lt_tensor *lt_dropout(lt_generator *generator, const lt_tensor *x, double probability)
{
	const char *op = "dropout";
	lt_tensor *result;

	if (check_dropout(op, generator, x, probability))
		return NULL;
	result = new_result_like(device_of(x), x->view, x->view->dtype);
	return result ? unless_failed(result, drop(op, generator, x, probability, result)) : NULL;
}

lt_status lt_dropout_(lt_generator *generator, lt_tensor *x, double probability)
{
	return drop_into("dropout_", generator, x, probability, x);
}

lt_status lt_dropout_into(lt_tensor *out, lt_generator *generator, const lt_tensor *x,
			  double probability)
{
	return drop_into("dropout_into", generator, x, probability, out);
}

/*
 * The permutation sorts random keys. Threefry maps different counters to different keys, so there
 * are no ties.
 */
lt_tensor *lt_randperm(lt_generator *generator, int64_t count, const lt_placement *place)
{
	const char *op = "randperm";
	lt_tensor *keys, *order, *result;
	struct reg bits;
	struct map map;

	if (INVALID_ARG(op, generator) ||
	    WITH_ARG_NAMES("count", check_shape(op, &LT_SHAPE(count))))
		return NULL;
	result = new_checked(op, &LT_SHAPE(count), LT_I64, place);
	if (!result)
		return NULL;
	keys = new_result_like(device_of(result), result->view, LT_U64);
	if (keys)
		keys = unless_failed(keys, draw(&map, op, generator, keys, &bits) ?:
						   map_store(bits, keys->view));
	order = lt_argsort(keys, 0, false);
	result = unless_failed(result, order ? copy_view(op, result->view, order->view) : failed());
	lt_release(order);
	lt_release(keys);
	return result;
}
