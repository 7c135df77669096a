/* SPDX-License-Identifier: MIT */
#include "onnx/operators/call.h"

/* An empty list has this address, since NULL means a failure. */
static const int64_t nothing[1];

const struct attribute *find_attribute(const struct node *node, const char *name)
{
	const struct attribute *attributes = node->attributes.items;

	for (size_t i = 0; i < node->attributes.count; i++)
		if (same_text(attributes[i].name, name))
			return &attributes[i];
	return NULL;
}

int64_t integer_attribute(const struct node *node, const char *name, int64_t otherwise)
{
	const struct attribute *attribute = find_attribute(node, name);

	return attribute ? attribute->integers[0] : otherwise;
}

double real_attribute(const struct node *node, const char *name, double otherwise)
{
	const struct attribute *attribute = find_attribute(node, name);

	return attribute ? attribute->reals[0] : otherwise;
}

const char *text_attribute(const struct node *node, const char *name, const char *otherwise)
{
	const struct attribute *attribute = find_attribute(node, name);

	return attribute ? attribute->texts[0] : otherwise;
}

lt_dtype dtype_attribute(const struct node *node, const char *name, lt_dtype otherwise)
{
	return dtype_from_onnx(integer_attribute(node, name, 0)) ?: otherwise;
}

struct integers integers_attribute(const struct node *node, const char *name)
{
	const struct attribute *attribute = find_attribute(node, name);

	return attribute ? (struct integers){ attribute->integers, (int64_t)attribute->count } :
			   (struct integers){ nothing };
}

const void *host_elements(const lt_tensor *x, lt_dtype dtype)
{
	const void *data;
	bool was_paused;

	if (x == LT_NONE || (x && !lt_numel(x)))
		return nothing;
	was_paused = lt_set_capture_paused(true);
	if (lt_dtype_of(x) != dtype || !lt_is_contiguous(x))
		x = lt_contiguous(lt_to(x, dtype, LT_PLACE(.device = "cpu")));
	data = lt_data(x);
	lt_set_capture_paused(was_paused);
	return data;
}

struct integers integers_of(const lt_tensor *x)
{
	const int64_t *at = host_elements(x, LT_I64);

	return (struct integers){ at, at && x != LT_NONE ? lt_numel(x) : 0 };
}

struct reals reals_of(const lt_tensor *x)
{
	const double *at = host_elements(x, LT_F64);

	return (struct reals){ at, at && x != LT_NONE ? lt_numel(x) : 0 };
}

struct integers integers_from(const struct call *call, const char *name, size_t input)
{
	return find_attribute(call->node, name) ? integers_attribute(call->node, name) :
						  integers_of(call->in[input]);
}

static lt_status read_single(const struct call *call, size_t input, lt_dtype dtype, void *value)
{
	const void *data;

	if (!has_elements(call, input))
		return LT_OK;
	if (lt_numel(call->in[input]) != 1)
		return fail(LT_ERR_SHAPE, "its input %zu is %s, not a single number", input,
			    describe(lt_shape_of(call->in[input])).text);
	data = host_elements(call->in[input], dtype);
	if (!data)
		return failed();
	memcpy(value, data, lt_dtype_size(dtype));
	return LT_OK;
}

lt_status read_integer(const struct call *call, size_t input, int64_t *value)
{
	return read_single(call, input, LT_I64, value);
}

lt_status read_real(const struct call *call, size_t input, double *value)
{
	return read_single(call, input, LT_F64, value);
}

bool is_known_real(const struct call *call, size_t input, double *value)
{
	return call->known >> input & 1 && lt_numel(call->in[input]) == 1 &&
	       is_float(lt_dtype_of(call->in[input])) && !read_real(call, input, value);
}

static lt_status check_count(struct integers list)
{
	if (!list.at)
		return failed();
	if (list.count > LT_MAX_RANK)
		return fail(LT_ERR_LIMIT, "%" PRId64 " axes are over the limit of %d", list.count,
			    LT_MAX_RANK);
	return LT_OK;
}

lt_status to_shape(struct integers extents, lt_shape *shape)
{
	TRY(check_count(extents));
	*shape = (lt_shape){ (int)extents.count };
	memcpy(shape->dims, extents.at, extents.count * sizeof(*extents.at));
	return LT_OK;
}

lt_status to_axis(int64_t given, int rank, int *axis)
{
	if (given < -rank || given >= rank)
		return fail(LT_ERR_INDEX, "axis %" PRId64 " is out of range for rank %d", given,
			    rank);
	*axis = (int)(given < 0 ? given + rank : given);
	return LT_OK;
}

lt_status to_axes(struct integers list, int rank, lt_axes *axes)
{
	TRY(check_count(list));
	*axes = (lt_axes){ (int)list.count };
	for (int i = 0; i < axes->count; i++)
		TRY(to_axis(list.at[i], rank, &axes->axes[i]));
	return LT_OK;
}

lt_status axis_attribute(const struct call *call, int64_t otherwise, int *axis)
{
	return to_axis(integer_attribute(call->node, "axis", otherwise), lt_ndim(call->in[0]),
		       axis);
}

lt_status check_rank_of(const lt_tensor *x, const char *name, int least, int most)
{
	int rank = lt_ndim(x);

	if (rank < 0)
		return failed();
	if (rank < least || rank > most)
		return fail(LT_ERR_SHAPE, "%s is %s, and needs %s%d axes", name,
			    describe(lt_shape_of(x)).text,
			    least == most ? "" :
			    rank < least  ? "at least " :
					    "at most ",
			    rank < least ? least : most);
	return LT_OK;
}

lt_status check_extent(const char *name, int64_t value, int64_t least)
{
	if (value < least || value > MAX_EXTENT)
		return fail(LT_ERR_ARGUMENT, "%s is %" PRId64 ", not from %" PRId64 " to %d", name,
			    value, least, MAX_EXTENT);
	return LT_OK;
}

int64_t extent_between(lt_shape shape, int first, int end)
{
	int64_t product = 1;

	for (int i = first; i < end; i++)
		product *= shape.dims[i];
	return product;
}

lt_axes axes_between(int first, int end)
{
	lt_axes axes = { 0 };

	while (first < end)
		axes.axes[axes.count++] = first++;
	return axes;
}

lt_tensor *along(const lt_tensor *vector, int axis, int rank)
{
	lt_shape shape = { rank - axis, { lt_numel(vector) } };

	for (int i = 1; i < shape.ndim; i++)
		shape.dims[i] = 1;
	return lt_reshape(vector, shape);
}

lt_tensor *count_to(int64_t count)
{
	return lt_arange(lt_int(0), lt_int(count), lt_int(1), LT_I64, NULL);
}

lt_tensor *widened(const lt_tensor *x)
{
	lt_dtype dtype = x == LT_NONE ? LT_NO_DTYPE : lt_dtype_of(x);

	return dtype == LT_F16 || dtype == LT_BF16 ? lt_cast(x, LT_F32) : (lt_tensor *)x;
}

lt_tensor *cast_like(const lt_tensor *x, const lt_tensor *like)
{
	return lt_cast(x, lt_dtype_of(like));
}

lt_tensor *plus(const lt_tensor *x, const lt_tensor *bias)
{
	return bias == LT_NONE ? (lt_tensor *)x : lt_add(x, bias);
}

lt_tensor *host_tensor(lt_shape shape, lt_dtype dtype, void *data)
{
	bool was_paused = lt_set_capture_paused(true);
	lt_tensor *x = lt_empty(shape, dtype, LT_PLACE(.stream = lt_default_stream("cpu")));
	void *elements = x && !lt_numel(x) ? (void *)nothing : lt_mutable_data(x);

	lt_set_capture_paused(was_paused);
	memcpy(data, &elements, sizeof(elements));
	return elements ? x : NULL;
}

lt_tensor *upload(const lt_tensor *x)
{
	bool was_paused = lt_set_capture_paused(true);
	lt_tensor *moved = lt_to_device(x, lt_stream_device(lt_current_stream()));

	lt_set_capture_paused(was_paused);
	return moved;
}
