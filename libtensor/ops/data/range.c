/* SPDX-License-Identifier: MIT */
/* Evenly spaced numbers. */
#include "ops/data/range.h"

#include <libtensor/access.h>
#include <libtensor/create.h>
#include <math.h>

#include "lower/map.h"
#include "placement/place.h"

struct bound {
	bool is_integer;
	__int128 integer;
	double real;
};

static lt_status read_bound(const char *op, const char *name, const lt_tensor *x,
			    struct bound *bound)
{
	lt_status status;
	lt_dtype dtype;
	size_t count = 1;
	uint64_t bits = 0;

	if (invalid_arg(op, name, x))
		return failed();
	if (x->view->shape.ndim)
		return fail(LT_ERR_SHAPE, op, "`%s` is %s, not 0-d", name,
			    SHAPE_TEXT(&x->view->shape));
	TRY(check_has_values(op, x->view));
	dtype = x->view->dtype;
	*bound = (struct bound){ !is_float(dtype) };
	if (is_float(dtype))
		return lt_copy_out(x, LT_F64, &bound->real, &count) ? rename_error(op) : LT_OK;
	status = lt_copy_out(x, LT_U64, &bits, &count);
	bound->integer = dtypes[dtype].is_signed ? (__int128)(int64_t)bits : (__int128)bits;
	bound->real = (double)bound->integer;
	return status ? rename_error(op) : LT_OK;
}

/*
 * Returns start + position * step. The arithmetic is modulo 2^64, which is right for signed and
 * unsigned numbers.
 */
static struct reg integer_steps(struct map *map, uint64_t start, uint64_t step)
{
	struct reg value = map_position(map);

	if (step != 1)
		value = MUL(value, map_u64(map, step));
	return start ? ADD(value, map_u64(map, start)) : value;
}

static struct reg real_steps(struct reg steps, double start, double step)
{
	return ADD(MUL(steps, map_real(steps.map, step, reg_dtype(steps))),
		   map_real(steps.map, start, reg_dtype(steps)));
}

static struct reg real_position(struct map *map, const lt_tensor *result)
{
	return map_cast(map_position(map), widest_float(device_of(result), result->view->dtype));
}

lt_tensor *iota(const char *op, struct device *device, int64_t count, int64_t step)
{
	struct map map;

	map_start(&map, op);
	return map_into(new_result(device, &LT_SHAPE(count), LT_I64, NULL),
			integer_steps(&map, 0, step));
}

static bool holds_both(lt_dtype dtype, __int128 a, __int128 b)
{
	__int128 limit = (__int128)1 << dtypes[dtype].precision;
	__int128 low = dtypes[dtype].is_signed ? -limit : 0;

	return a >= low && a < limit && b >= low && b < limit;
}

/*
 * Returns (end - start) / divisor. It divides the ends separately if their difference would
 * overflow.
 */
static double distance_over(double start, double end, double divisor)
{
	return isinf(end - start) ? end / divisor - start / divisor : (end - start) / divisor;
}

/* Returns the number of elements in the range, or INT64_MAX if there are more than that. */
static int64_t count_steps(const struct bound *start, const struct bound *end,
			   const struct bound *step, bool exact)
{
	__int128 count;
	double steps;

	if (step->real < 0 ? end->real > start->real : end->real < start->real)
		return 0;
	if (!exact) {
		steps = ceil(distance_over(start->real, end->real, step->real));
		return steps >= 0x1p63 ? INT64_MAX : (int64_t)fmax(steps, start->real != end->real);
	}
	count = (end->integer - start->integer + step->integer - (step->integer < 0 ? -1 : 1)) /
		step->integer;
	return count < 0 ? 0 : count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

lt_tensor *lt_arange(const lt_tensor *start, const lt_tensor *end, const lt_tensor *step,
		     lt_dtype dtype, const lt_placement *place)
{
	const char *op = "arange";
	struct bound first, stop, by;
	lt_tensor *result;
	struct reg value;
	struct map map;
	lt_shape shape;
	__int128 last;
	lt_dtype wide;
	bool exact;

	if (read_bound(op, "start", start, &first) || read_bound(op, "end", end, &stop) ||
	    read_bound(op, "step", step, &by))
		return NULL;
	if (!isfinite(first.real) || !isfinite(stop.real) || !isfinite(by.real) || !by.real)
		return fail_null_on("start end step", LT_ERR_ARGUMENT, op,
				    "there is no range from %g to %g by %g", first.real, stop.real,
				    by.real);
	exact = first.is_integer && stop.is_integer && by.is_integer;
	if (!dtype)
		dtype = exact ? LT_I64 : LT_F32;
	shape = LT_SHAPE(count_steps(&first, &stop, &by, exact));
	if (check_dtype(op, dtype) ||
	    WITH_ARG_NAMES("start end step", check_result_shape(op, &shape)))
		return NULL;
	last = first.integer + (shape.dims[0] - 1) * by.integer;
	if (exact && shape.dims[0] && is_integer(dtype) && !holds_both(dtype, first.integer, last))
		return fail_null_on("dtype", LT_ERR_DTYPE, op,
				    "the range from %.0f to %.0f does not fit %s", first.real,
				    (double)last, dtypes[dtype].name);
	wide = holds_both(LT_I64, first.integer, last) ? LT_I64 : LT_U64;
	result = new_checked(op, &shape, dtype, place);
	if (!result)
		return NULL;
	map_start(&map, op);
	if (exact && holds_both(wide, first.integer, last))
		value = map_cast(integer_steps(&map, first.integer, by.integer), wide);
	else
		value = real_steps(real_position(&map, result), first.real, by.real);
	return map_into(result, value);
}

/*
 * Stores an end of the range exactly. An integer does not pass through f64, which would round a
 * large one.
 */
static lt_status set_end(const char *op, const lt_tensor *vector, int64_t position,
			 const struct bound *bound)
{
	struct view element = *vector->view;
	struct map map;

	if (bound->is_integer && is_integer(element.dtype) &&
	    !holds_both(element.dtype, bound->integer, bound->integer))
		return fail_on("dtype", LT_ERR_DTYPE, op, "%.0f does not fit %s", bound->real,
			       dtypes[element.dtype].name);
	view_narrow(&element, 0, position, 1, 1);
	map_start(&map, op);
	if (!bound->is_integer)
		return map_store(map_real(&map, bound->real, element.dtype), &element);
	return map_store(
		map_cast(map_u64(&map, bound->integer), bound->integer < 0 ? LT_I64 : LT_U64),
		&element);
}

lt_tensor *lt_linspace(const lt_tensor *start, const lt_tensor *end, int64_t count, bool endpoint,
		       lt_dtype dtype, const lt_placement *place)
{
	const char *op = "linspace";
	double steps = fmax((double)count - endpoint, 1), step;
	struct reg done, left;
	struct bound first, last;
	lt_tensor *result;
	struct map map;

	if (read_bound(op, "start", start, &first) || read_bound(op, "end", end, &last) ||
	    WITH_ARG_NAMES("count", check_shape(op, &LT_SHAPE(count))))
		return NULL;
	/* Each half counts from its own end, so that opposite ends give opposite values. */
	step = distance_over(first.real, last.real, steps);
	result = new_checked(op, &LT_SHAPE(count), dtype ? dtype : LT_F32, place);
	if (!result)
		return NULL;
	map_start(&map, op);
	done = real_position(&map, result);
	left = SUB(map_real(&map, steps, reg_dtype(done)), done);
	result = map_into(result, WHERE(LE(done, left), real_steps(done, first.real, step),
					real_steps(left, last.real, -step)));
	if (result && count)
		result = unless_failed(result, set_end(op, result, 0, &first));
	if (result && count > 1 && endpoint)
		result = unless_failed(result, set_end(op, result, count - 1, &last));
	return result;
}
