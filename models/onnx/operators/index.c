/* SPDX-License-Identifier: MIT */
/* Operators that pick or place elements by index, and those that find indices. */
#include "onnx/operators/shared.h"

lt_tensor *look_up_rows(const lt_tensor *table, const lt_tensor *index)
{
	return lt_embedding(
		lt_where(lt_lt(index, lt_int(0)), lt_add(index, lt_int(lt_dim(table, 0))), index),
		table, NULL);
}

static lt_tensor *gather(struct call *call)
{
	int axis;

	if (lt_is_packed(call->in[0]))
		return look_up_rows(call->in[0], call->in[1]);
	return axis_attribute(call, 0, &axis) ? NULL : lt_take(call->in[0], axis, call->in[1]);
}

static lt_tensor *gather_elements(struct call *call)
{
	int axis;

	return axis_attribute(call, 0, &axis) ? NULL : lt_gather(call->in[0], axis, call->in[1]);
}

/* Turns the tuples in the last axis of the second input into the entries of lt_index(). */
static lt_status read_tuples(const struct call *call, lt_entry *entries, size_t *count)
{
	int64_t batch = integer_attribute(call->node, "batch_dims", 0);
	lt_shape x = lt_shape_of(call->in[0]), tuples = lt_shape_of(call->in[1]);
	int64_t length = tuples.ndim ? tuples.dims[tuples.ndim - 1] : 0;

	if (batch < 0 || batch >= tuples.ndim || length < 1 || length > x.ndim - batch ||
	    memcmp(x.dims, tuples.dims, batch * sizeof(*x.dims)))
		return fail(LT_ERR_SHAPE, "the indices %s do not fit the data %s",
			    describe(tuples).text, describe(x).text);
	for (int i = 0; i < batch; i++)
		entries[i] = LT_BY(along(count_to(x.dims[i]), i, tuples.ndim - 1));
	for (int i = 0; i < length; i++)
		entries[batch + i] = LT_BY(lt_select(call->in[1], -1, i));
	*count = batch + length;
	return LT_OK;
}

static lt_tensor *gather_nd(struct call *call)
{
	lt_entry entries[LT_MAX_RANK];
	size_t count;

	return read_tuples(call, entries, &count) ? NULL : lt_index(call->in[0], entries, count);
}

static lt_tensor *flat(const lt_tensor *x)
{
	return lt_reshape(x, LT_SHAPE(lt_numel(x)));
}

/* Gives each element of `x` its row-major position. */
static lt_tensor *positions_in(const lt_tensor *x)
{
	return lt_reshape(count_to(lt_numel(x)), lt_shape_of(x));
}

static lt_tensor *scatter_mean(const lt_tensor *x, const lt_tensor *places,
			       const lt_tensor *updates)
{
	lt_dtype dtype = lt_dtype_of(x);
	lt_tensor *sums = is_float(dtype) || dtype == LT_U64 ? widened(x) : lt_cast(x, LT_I64);
	lt_tensor *counts =
		lt_scatter_add(lt_ones_like(sums, LT_NO_DTYPE, NULL), 0, places, lt_int(1));

	sums = lt_scatter_add(sums, 0, places, updates);
	return lt_cast((is_float(dtype) ? lt_div : lt_floor_divide)(sums, counts), dtype);
}

/*
 * The updates are sorted by place, and a scan by doubling leaves the total of each place's updates
 * in the last of them. That one wins the scatter.
 */
static lt_tensor *scatter_by(lt_tensor *(*combine)(const lt_tensor *, const lt_tensor *),
			     const lt_tensor *x, const lt_tensor *places, const lt_tensor *updates)
{
	lt_tensor *order;

	places = lt_sort(places, 0, false, &order);
	updates = lt_take(updates, 0, order);
	for (int64_t gap = 1; gap < lt_numel(updates); gap *= 2) {
		lt_tensor *later = lt_slice(updates, 0, gap, INT64_MAX, 1);
		lt_tensor *is_same = lt_eq(lt_slice(places, 0, gap, INT64_MAX, 1),
					   lt_slice(places, 0, 0, -gap, 1));

		later = lt_where(is_same, combine(lt_slice(updates, 0, 0, -gap, 1), later), later);
		updates = lt_cat((lt_tensor *[]){ lt_slice(updates, 0, 0, gap, 1), later }, 2, 0);
	}
	return lt_scatter(x, 0, places, combine(lt_take(x, 0, places), updates));
}

/* `places` has the position in the data of each element of the updates. */
static lt_tensor *scatter_reduced(const struct call *call, const char *reduction,
				  const lt_tensor *places)
{
	lt_tensor *x = flat(call->in[0]), *updates = flat(call->in[2]);

	if (places && !lt_shape_equal(lt_shape_of(places), lt_shape_of(call->in[2])))
		return fail_null(LT_ERR_SHAPE, "the updates are %s, and the indices need %s",
				 describe(lt_shape_of(call->in[2])).text,
				 describe(lt_shape_of(places)).text);
	if (same_text(reduction, "mean"))
		x = scatter_mean(x, flat(places), updates);
	else
		x = scatter_by(same_text(reduction, "mul") ? lt_mul :
			       same_text(reduction, "max") ? lt_maximum :
							     lt_minimum,
			       x, flat(places), updates);
	return lt_reshape(x, lt_shape_of(call->in[0]));
}

static lt_tensor *scatter_elements(struct call *call)
{
	const char *reduction = text_attribute(call->node, "reduction", "none");
	int axis;

	if (axis_attribute(call, 0, &axis))
		return NULL;
	if (same_text(reduction, "none"))
		return lt_scatter(call->in[0], axis, call->in[1], call->in[2]);
	if (same_text(reduction, "add"))
		return lt_scatter_add(call->in[0], axis, call->in[1], call->in[2]);
	return scatter_reduced(call, reduction,
			       lt_gather(positions_in(call->in[0]), axis, call->in[1]));
}

static lt_tensor *scatter_nd(struct call *call)
{
	const char *reduction = text_attribute(call->node, "reduction", "none");
	lt_entry entries[LT_MAX_RANK];
	size_t count;

	if (read_tuples(call, entries, &count))
		return NULL;
	if (same_text(reduction, "none") || same_text(reduction, "add"))
		return lt_index_put(call->in[0], entries, count, call->in[2],
				    same_text(reduction, "add"));
	return scatter_reduced(call, reduction,
			       lt_index(positions_in(call->in[0]), entries, count));
}

static lt_tensor *tensor_scatter(struct call *call)
{
	lt_tensor *cache = call->in[0], *update = call->in[1], *places;
	int rank = lt_ndim(cache), axis;

	if (axis_attribute(call, -2, &axis) || check_rank_of(update, "the update", rank, rank))
		return NULL;
	places = along(count_to(lt_dim(update, axis)), axis, rank);
	if (has(call, 2))
		places = lt_add(places, along(call->in[2], 0, rank));
	if (same_text(text_attribute(call->node, "mode", ""), "circular"))
		places = lt_remainder(places, lt_int(lt_dim(cache, axis)));
	return lt_scatter(cache, axis, lt_expand(places, lt_shape_of(update)), update);
}

static lt_tensor *reverse_sequence(struct call *call)
{
	int time = (int)integer_attribute(call->node, "time_axis", 0);
	int batch = (int)integer_attribute(call->node, "batch_axis", 1),
	    rank = lt_ndim(call->in[0]);
	lt_tensor *steps, *lengths;

	if (check_rank_of(call->in[0], "the input", 2, LT_MAX_RANK))
		return NULL;
	steps = along(count_to(lt_dim(call->in[0], time)), time, rank);
	lengths = along(call->in[1], batch, rank);
	steps = lt_where(lt_lt(steps, lengths), lt_sub(lt_sub(lengths, lt_int(1)), steps), steps);
	return lt_gather(call->in[0], time, lt_expand(steps, lt_shape_of(call->in[0])));
}

static lt_tensor *compress(struct call *call)
{
	lt_tensor *kept = flat(lt_nonzero(flat(call->in[1])));
	int axis;

	if (!find_attribute(call->node, "axis"))
		return lt_take(flat(call->in[0]), 0, kept);
	return axis_attribute(call, 0, &axis) ? NULL : lt_take(call->in[0], axis, kept);
}

static lt_tensor *nonzero(struct call *call)
{
	return lt_t(lt_nonzero(call->in[0]));
}

static lt_tensor *top_k(struct call *call)
{
	int64_t k = integer_attribute(call->node, "k", -1);
	int axis;

	if (read_integer(call, 1, &k) || axis_attribute(call, -1, &axis))
		return NULL;
	return lt_topk(call->in[0], axis, k, integer_attribute(call->node, "largest", 1),
		       &call->out[1]);
}

/* Numbers the elements of a vector so that their order stays, and all NaNs are one last number. */
static lt_tensor *ranks_of(const lt_tensor *x)
{
	lt_tensor *ranks;

	if (!lt_unique(x, NULL, &ranks, NULL))
		return NULL;
	return is_float(lt_dtype_of(x)) ? lt_where(lt_isnan(x), lt_int(lt_numel(x)), ranks) : ranks;
}

/* Numbers the slices along the first axis in their lexicographic order. */
static lt_tensor *slice_ranks(const lt_tensor *x)
{
	lt_shape shape = lt_shape_of(x);
	int64_t width = extent_between(shape, 1, shape.ndim);
	lt_tensor *ranks = lt_zeros(LT_SHAPE(shape.dims[0]), LT_I64, NULL);

	x = lt_reshape(x, LT_SHAPE(shape.dims[0], width));
	for (int64_t i = 0; ranks && shape.dims[0] && i < width; i++) {
		lt_scope scope = lt_scope_open();

		ranks = lt_mul(i ? ranks_of(ranks) : ranks, lt_int(shape.dims[0] + 1));
		ranks = lt_scope_return(scope, lt_add(ranks, ranks_of(lt_select(x, 1, i))));
	}
	return ranks;
}

static lt_tensor *unique(struct call *call)
{
	bool has_axis = find_attribute(call->node, "axis");
	lt_tensor *x = has_axis ? call->in[0] : flat(call->in[0]), **out = call->out, *order;
	int axis = 0;

	if (has_axis && axis_attribute(call, 0, &axis))
		return NULL;
	order = lt_moveaxis(x, LT_AXES(axis), LT_AXES(0));
	if (!order || !lt_unique(slice_ranks(order), &out[1], &out[2], &out[3]))
		return NULL;
	if (!integer_attribute(call->node, "sorted", 1)) {
		out[1] = lt_sort(out[1], 0, false, &order);
		out[2] = lt_take(lt_argsort(order, 0, false), 0, out[2]);
		out[3] = lt_take(out[3], 0, order);
	}
	return lt_take(x, axis, out[1]);
}

const struct operator_row index_operators[] = {
	{ "Compress", 9, compress, "TT", "axis:i", .traits = IS_EAGER },
	{ "Gather", 1, gather, "TT", "axis:i" },
	{ "GatherElements", 11, gather_elements, "TT", "axis:i" },
	{ "GatherND", 11, gather_nd, "TT", "batch_dims:i" },
	{ "NonZero", 9, nonzero, "T", .traits = IS_EAGER },
	{ "ReverseSequence", 10, reverse_sequence, "TT", "batch_axis:i=0|1 time_axis:i=0|1" },
	{ "Scatter", 9, scatter_elements, "TTT", "axis:i" },
	{ "ScatterElements", 11, scatter_elements, "TTT",
	  "axis:i reduction:s=none|add|mul|max|min|mean" },
	{ "ScatterND", 11, scatter_nd, "TTT", "reduction:s=none|add|mul|max|min|mean" },
	{ "TensorScatter", 24, tensor_scatter, "TTt", "axis:i mode:s=linear|circular" },
	{ "TopK", 1, top_k, "Tv", "axis:i k:i largest:i sorted:i", 2 },
	{ "Unique", 11, unique, "T", "axis:i sorted:i", 4, IS_EAGER },
	{ NULL },
};
