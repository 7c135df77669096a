/* SPDX-License-Identifier: MIT */
/* Picking elements by index tensors. */
#ifndef LIBTENSOR_INDEX_H
#define LIBTENSOR_INDEX_H

#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * An index tensor is i32 or i64. A negative index counts from the end, and an index out of range is
 * an error.
 */

/* Picks whole slices along `axis`. In the result, the shape of `index` replaces that axis. */
LT_API lt_tensor *lt_take(const lt_tensor *x, int axis, const lt_tensor *index);

/*
 * Picks single elements: for axis 1 of a matrix, result[i][j] = x[i][index[i][j]]. `index` has the
 * rank of `x` and is no larger on the other axes. The result has the shape of `index`.
 */
LT_API lt_tensor *lt_gather(const lt_tensor *x, int axis, const lt_tensor *index);

/* Works like lt_gather(), but `x` and `index` broadcast on the other axes, as in NumPy. */
LT_API lt_tensor *lt_take_along_axis(const lt_tensor *x, int axis, const lt_tensor *index);

/*
 * These reverse lt_gather(), on a copy of `x` or in place: x[i][index[i][j]] = source[i][j], or +=
 * for scatter_add. `source` is 0-d, or at least as large as `index` on every axis; it is converted
 * to the dtype of `x`. If scatter sends several elements to one place, the last one wins. A call
 * that fails changes nothing.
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
	bool has_padding_index; /* must be true if `padding_index` is given */
	int64_t padding_index;	/* a row that gets no gradient; it may count from the end */
} lt_embedding_options;

#define LT_EMBEDDING(...) LT_OPTIONS(lt_embedding_options, __VA_ARGS__)

/*
 * Looks up a row of weight [rows, width] for each element of `index`. A negative index is an error.
 * A quantized weight gives f32 rows, and a packed one of plain elements gives those.
 */
LT_API lt_tensor *lt_embedding(const lt_tensor *index, const lt_tensor *weight,
			       const lt_embedding_options *options);

/*
 * lt_masked_select() broadcasts `x` and a bool `mask`, and gives the elements where the mask is
 * true. lt_nonzero() gives the i64 positions [count, ndim] of the elements that are not zero. Both
 * results are in row-major order. Their shapes depend on the values, so these calls wait for the
 * values, and refuse fake tensors.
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

/* An entry is one of the comma-separated parts of NumPy's x[1, 2:8:2, ..., None, index, mask]. */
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
 * Computes NumPy's x[entries]. The result is a view if no entry is a tensor, and else a copy. Index
 * tensors broadcast, and a mask stands for its lt_nonzero(). If the index tensors and any integers
 * are next to each other, their broadcast axes replace the axes that they index; if not, the
 * broadcast axes come first.
 */
LT_API lt_tensor *lt_index(const lt_tensor *x, const lt_entry *entries, size_t count);

/*
 * These do x[entries] = value, on a copy of `x` or in place; `value` is broadcast and converted. If
 * several values go to one element the last one wins, or with `accumulate` all are added to the
 * element. `value` may overlap `x`. The tape records the in-place write as history of `x` itself. A
 * call that fails changes nothing.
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
