/* SPDX-License-Identifier: MIT */
/* Ops that order elements, or rely on their order. */
#include "ops/index/sort.h"

#include <inttypes.h>
#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "lower/results.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/index/index.h"
#include "ops/shape/join.h"
#include "ops/shape/slice.h"
#include "ops/shape/view.h"
#include "tape/record.h"

lt_tensor *sorted_positions(const char *op, const lt_tensor *x, int axis, bool descending,
			    int64_t count)
{
	lt_tensor *keys = x ? as_operand(op, x, x->view->dtype, device_of(x)) : NULL, *result;
	lt_shape shape;

	if (!keys)
		return NULL;
	shape = keys->view->shape;
	shape.dims[axis] = count;
	result = submit_into(new_result(device_of(keys), &shape, LT_I64, NULL),
			     &(struct command){ COMMAND_SORT, op, 1, .in = { keys->view },
						.sort = { axis, descending } });
	lt_release(keys);
	return result;
}

/* Sorts without the positions where the device can, and where no gradient needs them. */
static lt_tensor *sorted_whole(const char *op, const lt_tensor *x, int axis, bool descending)
{
	struct command command;
	lt_tensor *positions, *result;

	if (!x)
		return NULL;
	command = (struct command){ COMMAND_SORT, op, 1, .in = { x->view },
				    .sort = { axis, descending, .gives_elements = true } };
	if (!view_is_weak(x->view) && !tape_follows(&x, 1) &&
	    device_supports(device_of(x), &command))
		return submit_into(new_result(device_of(x), &x->view->shape, x->view->dtype, NULL),
				   &command);
	positions = sorted_positions(op, x, axis, descending, x->view->shape.dims[axis]);
	result = gather(op, x, axis, positions, false);
	lt_release(positions);
	return result;
}

lt_tensor *lt_argsort(const lt_tensor *x, int axis, bool descending)
{
	const char *op = "argsort";

	if (INVALID_ARG(op, x) || resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	return sorted_positions(op, x, axis, descending, x->view->shape.dims[axis]);
}

/* A NULL `k` asks for all the elements. */
static lt_tensor *sorted_elements(const char *op, const lt_tensor *x, int axis, const int64_t *k,
				  bool descending, lt_tensor **indices)
{
	lt_tensor *positions, *result;

	pass_on(NULL, indices);
	if (INVALID_ARG(op, x) || resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	if (k && (*k < 0 || *k > x->view->shape.dims[axis]))
		return fail_null(LT_ERR_ARGUMENT, op, "`k` is %" PRId64 ", for axis %d of `x` %s",
				 *k, axis, SHAPE_TEXT(&x->view->shape));
	if (!k && !indices)
		return sorted_whole(op, x, axis, descending);
	positions = sorted_positions(op, x, axis, descending, k ? *k : x->view->shape.dims[axis]);
	result = gather(op, x, axis, positions, false);
	pass_on(positions, result ? indices : NULL);
	return result;
}

lt_tensor *lt_sort(const lt_tensor *x, int axis, bool descending, lt_tensor **indices)
{
	return sorted_elements("sort", x, axis, NULL, descending, indices);
}

lt_tensor *lt_topk(const lt_tensor *x, int axis, int64_t k, bool largest, lt_tensor **indices)
{
	return sorted_elements("topk", x, axis, &k, largest, indices);
}

enum { VALUES, INDICES, RANKS, COUNTS, UNIQUE_RESULTS };

#define MIN_COUNTED_ELEMENTS 4096

/* Returns a mask of the elements of a sorted vector that begin a run of equal values. */
static lt_tensor *run_starts(const char *op, const lt_tensor *sorted, int64_t count)
{
	const lt_tensor *parts[2];

	if (!count)
		return lt_cast(sorted, LT_BOOL);
	parts[0] = lt_expand(lt_bool(true), LT_SHAPE(1));
	parts[1] = lt_ne(narrow(op, sorted, 0, 1, count - 1, 1),
			 narrow(op, sorted, 0, 0, count - 1, 1));
	return cat(op, parts, 2, 0);
}

/* These functions leave their results and their temporaries in the scope. */
static void unique_by_sorting(const char *op, const lt_tensor *flat, lt_tensor **const *wanted,
			      lt_tensor **results)
{
	int64_t count = view_numel(flat->view);
	bool needs_order = wanted[INDICES] || wanted[RANKS];
	lt_tensor *order = needs_order ? sorted_positions(op, flat, 0, false, count) : NULL;
	lt_tensor *sorted =
		needs_order ? gather(op, flat, 0, order, false) : sorted_whole(op, flat, 0, false);
	lt_tensor *flags = run_starts(op, sorted, count);

	results[VALUES] = compress(op, sorted, flags);
	if (wanted[INDICES])
		results[INDICES] = compress(op, order, flags);
	if (wanted[RANKS])
		results[RANKS] = scatter(op, order, 0, order,
					 lt_sub(lt_cumsum(flags, 0, false), lt_int(1)), false);
	if (wanted[COUNTS])
		results[COUNTS] = lt_diff(true_positions(op, flags), 0, 1, LT_NONE,
					  lt_expand(lt_int(count), LT_SHAPE(1)));
}

/* Counts how often each of the `range` integers from `lowest` on occurs. */
static void unique_by_counting(const char *op, const lt_tensor *flat, int64_t lowest, int64_t range,
			       lt_tensor **const *wanted, lt_tensor **results)
{
	lt_tensor *wide = lt_cast(flat, dtypes[flat->view->dtype].size < 4 ? LT_I32 : LT_I64);
	lt_tensor *bins = lowest ? lt_sub(wide, lt_int(lowest)) : wide;
	lt_tensor *ones = lt_expand(lt_int(1), flat->view->shape);
	lt_tensor *tallies = bins && ones ? scatter_sum(op, &LT_SHAPE(range), 0, bins, ones) : NULL;
	lt_tensor *occurs = lt_cast(tallies, LT_BOOL);

	results[VALUES] =
		lt_cast(lt_add(true_positions(op, occurs), lt_int(lowest)), flat->view->dtype);
	if (wanted[RANKS])
		results[RANKS] = gather(op, lt_cumsum(occurs, 0, true), 0, bins, false);
	if (wanted[COUNTS])
		results[COUNTS] = compress(op, tallies, occurs);
}

/* On the CPU, many integers from a narrow range are counted in less time than they are sorted. */
static void find_unique(const char *op, const lt_tensor *flat, lt_tensor **const *wanted,
			lt_tensor **results)
{
	const int64_t most_bins = view_numel(flat->view) / 2;
	const lt_dtype dtype = flat->view->dtype;
	int64_t lowest, highest;

	if (is_integer(dtype) && dtype != LT_U64 && is_cpu(device_of(flat)) && !wanted[INDICES] &&
	    view_numel(flat->view) >= MIN_COUNTED_ELEMENTS) {
		if (lt_item(lt_cast(lt_min(flat, LT_ALL_AXES, false), LT_I64), LT_I64, &lowest) ||
		    lt_item(lt_cast(lt_max(flat, LT_ALL_AXES, false), LT_I64), LT_I64, &highest))
			return;
		if ((uint64_t)highest - lowest < (uint64_t)most_bins) {
			unique_by_counting(op, flat, lowest, highest - lowest + 1, wanted, results);
			return;
		}
	}
	unique_by_sorting(op, flat, wanted, results);
}

lt_tensor *lt_unique(const lt_tensor *x, lt_tensor **indices, lt_tensor **inverse,
		     lt_tensor **counts)
{
	const char *op = "unique";
	lt_tensor *flat, *values, *results[UNIQUE_RESULTS] = { 0 };
	lt_tensor **const wanted[UNIQUE_RESULTS] = { &values, indices, inverse, counts };
	lt_scope scope;

	for (int i = 0; i < UNIQUE_RESULTS; i++)
		pass_on(NULL, wanted[i]);
	if (INVALID_ARG(op, x) || check_has_values(op, x->view))
		return NULL;
	scope = op_scope_open(op);
	flat = flattened(op, lt_detach(x));
	if (flat)
		find_unique(op, flat, wanted, results);
	if (results[RANKS])
		results[RANKS] = reshape(op, results[RANKS], &x->view->shape);
	scope_return_all(scope, results, wanted, UNIQUE_RESULTS);
	return values;
}

static lt_status check_search(const char *op, const lt_shape *sorted, const lt_shape *values,
			      const lt_tensor *sorter)
{
	bool fits = sorted->ndim == 1 || (sorted->ndim && sorted->ndim == values->ndim);

	for (int axis = 0; fits && axis < sorted->ndim - 1; axis++)
		fits = sorted->dims[axis] == values->dims[axis];
	if (!fits)
		return fail(LT_ERR_SHAPE, op,
			    "`sorted` %s and `values` %s are not [..., n] and [..., m]",
			    SHAPE_TEXT(sorted), SHAPE_TEXT(values));
	if (sorter != LT_NONE)
		TRY(check_index_dtype(op, "sorter", sorter->view));
	if (sorter != LT_NONE && !shape_equal(&sorter->view->shape, sorted))
		return fail(LT_ERR_SHAPE, op, "`sorter` %s does not match `sorted` %s",
			    SHAPE_TEXT(&sorter->view->shape), SHAPE_TEXT(sorted));
	return LT_OK;
}

lt_tensor *lt_searchsorted(const lt_tensor *sorted, const lt_tensor *values, bool right,
			   const lt_tensor *sorter)
{
	const char *op = "searchsorted";
	const lt_tensor *operands[] = { sorted, values, sorter }, *lines, *sought;
	lt_tensor *result = NULL;
	struct device *device;
	lt_dtype dtype;
	lt_scope scope;

	if (INVALID_ARG(op, sorted) || INVALID_ARG(op, values) || INVALID_OPTIONAL(op, sorter) ||
	    check_search(op, &sorted->view->shape, &values->view->shape, sorter) ||
	    WITH_ARG_NAMES("sorted values", common_dtype(op, operands, 2, &dtype)))
		return NULL;
	device = common_device(op, operands, 3);
	scope = op_scope_open(op);
	lines = as_operand(op, sorted, dtype, device);
	if (sorter != LT_NONE)
		lines = gather(op, lines, sorted->view->shape.ndim - 1, sorter, true);
	sought = as_operand(op, values, dtype, device);
	if (sorted->view->shape.ndim == 1)
		sought = flattened(op, sought);
	if (lines && sought)
		result = submit_into(new_result(device, &sought->view->shape, LT_I64, NULL),
				     &(struct command){ COMMAND_SEARCH, op, 2,
							.in = { lines->view, sought->view },
							.search = { right } });
	return lt_scope_return(scope, reshape(op, result, &values->view->shape));
}
