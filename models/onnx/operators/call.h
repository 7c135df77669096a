/* SPDX-License-Identifier: MIT */
/*
 * What an operator's function works with. Like the library's own ops, the functions here accept the
 * NULL of a call that failed, and fail in turn.
 */
#ifndef LT_ONNX_CALL_H
#define LT_ONNX_CALL_H

#include "onnx/operators/table.h"

/* `in` and `out` have at least this many entries, so that a function need not count them. */
#define FIXED_OPERANDS 16

/* No attribute that is an extent, a stride or a count may be larger, so that none overflows. */
#define MAX_EXTENT INT32_MAX

struct call {
	const struct node *node;
	lt_tensor **in; /* LT_NONE for an input that is left out */
	lt_tensor **out;
	uint32_t known; /* a bit for each of the first inputs whose values may be read, even if T */
};

static inline bool has(const struct call *call, size_t input)
{
	return call->in[input] != LT_NONE;
}

/* Some exporters pass an empty tensor for an input that they mean to leave out. */
static inline bool has_elements(const struct call *call, size_t input)
{
	return has(call, input) && lt_numel(call->in[input]);
}

static inline bool wants(const struct call *call, size_t output)
{
	return output < call->node->output_count && call->node->outputs[output];
}

/* These return an attribute, or else NULL or `otherwise`. The loader has checked its type. */
const struct attribute *find_attribute(const struct node *node, const char *name);
int64_t integer_attribute(const struct node *node, const char *name, int64_t otherwise);
double real_attribute(const struct node *node, const char *name, double otherwise);
const char *text_attribute(const struct node *node, const char *name, const char *otherwise);
lt_dtype dtype_attribute(const struct node *node, const char *name, lt_dtype otherwise);

/* A list of numbers on the host, which lasts as long as the scope. `at` is NULL after a failure. */
struct integers {
	const int64_t *at;
	int64_t count;
};

struct reals {
	const double *at;
	int64_t count;
};

/* These read a tensor's elements, even during a capture. LT_NONE has none. */
struct integers integers_of(const lt_tensor *x);
struct reals reals_of(const lt_tensor *x);

/*
 * Returns the attribute `name`, or if the node has none, the input that later opsets have for it.
 */
struct integers integers_from(const struct call *call, const char *name, size_t input);
struct integers integers_attribute(const struct node *node, const char *name);

/* These read an input of one element. If it is left out or empty, `value` stays as it is. */
lt_status read_integer(const struct call *call, size_t input, int64_t *value);
lt_status read_real(const struct call *call, size_t input, double *value);

/* Returns whether an input is a single float whose value is known, and if so sets `value`. */
bool is_known_real(const struct call *call, size_t input, double *value);

/* These check a list, and convert it. The axes are counted from 0, for a tensor of `rank`. */
lt_status to_shape(struct integers extents, lt_shape *shape);
lt_status to_axes(struct integers list, int rank, lt_axes *axes);
lt_status to_axis(int64_t given, int rank, int *axis);

/* Reads the attribute "axis", for the first input. */
lt_status axis_attribute(const struct call *call, int64_t otherwise, int *axis);

/* Fails unless `x` has from `least` to `most` axes. */
lt_status check_rank_of(const lt_tensor *x, const char *name, int least, int most);

/* Fails unless `value` is from `least` to MAX_EXTENT. */
lt_status check_extent(const char *name, int64_t value, int64_t least);

/* Returns the product of the extents from axis `first` up to `end`, of a shape that is valid. */
int64_t extent_between(lt_shape shape, int first, int end);

/* Returns the axes from `first` up to `end`. */
lt_axes axes_between(int first, int end);

/* Reshapes a vector so that it broadcasts along `axis` of a tensor of `rank`. */
lt_tensor *along(const lt_tensor *vector, int axis, int rank);

/* Gives 0 to count - 1, as i64. */
lt_tensor *count_to(int64_t count);

/* Casts a half type to f32, for an operator that must round only once. LT_NONE stays. */
lt_tensor *widened(const lt_tensor *x);

/* Casts `x` to the dtype of `like`. */
lt_tensor *cast_like(const lt_tensor *x, const lt_tensor *like);

/* Adds `bias`, unless that is LT_NONE. */
lt_tensor *plus(const lt_tensor *x, const lt_tensor *bias);

/*
 * Makes a tensor on the host that has memory even during a capture, and sets `data`, a pointer to a
 * pointer, to its elements. Once they are filled in, upload() gives it to the current device.
 */
lt_tensor *host_tensor(lt_shape shape, lt_dtype dtype, void *data);
lt_tensor *upload(const lt_tensor *x);

/* Returns the row-major elements of `x` as `dtype`, on the host, even during a capture. */
const void *host_elements(const lt_tensor *x, lt_dtype dtype);

#endif
