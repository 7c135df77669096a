/* SPDX-License-Identifier: MIT */
/* Picking elements by index tensors: i32 or i64, negative from the end, an error out of range. */
#ifndef LIBTENSOR_INDEX_H
#define LIBTENSOR_INDEX_H

#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/* Whole slices along `axis`: that axis gives way to the shape of `index`. */
LT_API lt_tensor *lt_take(const lt_tensor *x, int axis, const lt_tensor *index);

/*
 * Single elements: for axis 1 of a matrix, result[i][j] = x[i][index[i][j]]. `index` has the rank
 * of `x` and is no larger on the other axes; the result has its shape.
 */
LT_API lt_tensor *lt_gather(const lt_tensor *x, int axis, const lt_tensor *index);

/* The same, but on the other axes `x` and `index` broadcast, as in NumPy. */
LT_API lt_tensor *lt_take_along_axis(const lt_tensor *x, int axis, const lt_tensor *index);

/*
 * The reverse of lt_gather(), on a copy of `x` or in place: x[i][index[i][j]] = source[i][j], or
 * +=. `source` is 0-d, or nowhere smaller than `index`; it is converted to the dtype of `x`. Of
 * several elements for one place the last stays. A call that fails changes nothing.
 */
LT_API lt_tensor *lt_scatter(const lt_tensor *x, int axis, const lt_tensor *index,
			     const lt_tensor *source);
LT_API lt_tensor *lt_scatter_add(const lt_tensor *x, int axis, const lt_tensor *index,
				 const lt_tensor *source);
LT_API lt_status lt_scatter_(lt_tensor *x, int axis, const lt_tensor *index,
			     const lt_tensor *source);
LT_API lt_status lt_scatter_add_(lt_tensor *x, int axis, const lt_tensor *index,
				 const lt_tensor *source);

typedef struct lt_embedding_options {
	size_t size;
	bool has_padding_index; /* a `padding_index` without it is an error */
	int64_t padding_index;	/* a row that gets no gradient; it may count from the end */
} lt_embedding_options;

#define LT_EMBEDDING(...) LT_OPTIONS(lt_embedding_options, __VA_ARGS__)

/* The row of weight [rows, width] for each element of `index`. A negative index is an error. */
LT_API lt_tensor *lt_embedding(const lt_tensor *index, const lt_tensor *weight,
			       const lt_embedding_options *options);

/*
 * In row-major order: the elements where a bool `mask` is true, once the two are broadcast; and the
 * i64 positions [count, ndim] of the elements that are not zero. The shapes depend on the values,
 * so these wait for them, and refuse fake tensors.
 */
LT_API lt_tensor *lt_masked_select(const lt_tensor *x, const lt_tensor *mask);
LT_API lt_tensor *lt_nonzero(const lt_tensor *x);

typedef enum lt_entry_kind {
	LT_ENTRY_INTEGER = 0,
	LT_ENTRY_SLICE = 1,
	LT_ENTRY_ELLIPSIS = 2,
	LT_ENTRY_NEW_AXIS = 3,
	LT_ENTRY_TENSOR = 4
} lt_entry_kind;

/* What stands between two commas in NumPy's x[1, 2:8:2, ..., None, index, mask]. */
typedef struct lt_entry {
	lt_entry_kind kind;
	int64_t start, end, step; /* as for lt_slice(); an integer is `start` */
	const lt_tensor *tensor;  /* indices, or a bool mask over as many axes as it has */
} lt_entry;

/* clang-format off */
#define LT_AT(position) (LT_LITERAL(lt_entry){ LT_ENTRY_INTEGER, (int64_t)(position), 0, 0, NULL })
#define LT_RANGE(start, end, step) \
	(LT_LITERAL(lt_entry){ LT_ENTRY_SLICE, (int64_t)(start), (int64_t)(end), (int64_t)(step), NULL })
#define LT_WHOLE_AXIS LT_RANGE(0, INT64_MAX, 1)
#define LT_ELLIPSIS (LT_LITERAL(lt_entry){ LT_ENTRY_ELLIPSIS, 0, 0, 0, NULL })
#define LT_NEW_AXIS (LT_LITERAL(lt_entry){ LT_ENTRY_NEW_AXIS, 0, 0, 0, NULL })
#define LT_BY(tensor) (LT_LITERAL(lt_entry){ LT_ENTRY_TENSOR, 0, 0, 0, (tensor) })
/* clang-format on */

/*
 * NumPy's x[entries]: a view if no entry is a tensor, and else a copy. Index tensors broadcast, and
 * a mask stands for its lt_nonzero(). Their axes take the place of those that they index if they,
 * and any integers, are next to each other; if not, they come first.
 */
LT_API lt_tensor *lt_index(const lt_tensor *x, const lt_entry *entries, size_t count);

/*
 * x[entries] = value, broadcast and converted, on a copy of `x` or in place. Of several values for
 * one element the last stays; with `accumulate` all are added to it. `value` may overlap `x`, the
 * tape follows the write on `x` itself, and a call that fails changes nothing.
 */
LT_API lt_tensor *lt_index_put(const lt_tensor *x, const lt_entry *entries, size_t count,
			       const lt_tensor *value, bool accumulate);
LT_API lt_status lt_index_put_(lt_tensor *x, const lt_entry *entries, size_t count,
			       const lt_tensor *value, bool accumulate);

/*
 * Reads or writes the element at `position`, such as LT_SHAPE(2, -1). `dtype` says what `value`
 * points to, and the element is converted to it or from it.
 */
LT_API lt_status lt_get_element(const lt_tensor *x, lt_shape position, lt_dtype dtype, void *value);
LT_API lt_status lt_set_element(lt_tensor *x, lt_shape position, lt_dtype dtype, const void *value);

LT_END_DECLS

#endif
