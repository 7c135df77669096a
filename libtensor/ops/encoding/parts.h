/* SPDX-License-Identifier: MIT */
/*
 * What the files in this folder, and the ops that take a quantized weight, share. The functions
 * leave their results and their temporaries in the scope, and a NULL tensor fails.
 */
#ifndef LT_OPS_ENCODING_PARTS_H
#define LT_OPS_ENCODING_PARTS_H

#include <libtensor/quantize.h>

#include "lower/result.h"

static inline int64_t row_length(const lt_shape *shape)
{
	return shape->ndim ? shape->dims[shape->ndim - 1] : 1;
}

/* Returns the shape with another length of its rows. A 0-d shape is a row of one, and stays. */
static inline lt_shape with_row_length(const lt_shape *shape, int64_t length)
{
	lt_shape changed = *shape;

	if (changed.ndim)
		changed.dims[changed.ndim - 1] = length;
	return changed;
}

/* Returns the shape of the unpacked values that encode a tensor of `shape`. */
static inline lt_shape values_shape(const struct encoding *encoding, const lt_shape *shape)
{
	return with_row_length(shape, encoded_row_bytes(encoding, row_length(shape)) /
					      dtypes[encoding->dtype].size);
}

/* In blocks.c. Returns `x` as [rows, blocks, block], with zeros after the end of each row. */
lt_tensor *in_blocks(const char *op, const lt_tensor *x, int64_t block);
/* Undoes in_blocks(), and gives a row-major result. */
lt_tensor *from_blocks(const char *op, const lt_tensor *blocks, const lt_shape *shape);

/*
 * In affine.c. affine_parameters() checks the caller's scale and zero point for a tensor like `x`
 * of `shape`, and puts copies in `parts`, whose encoding and block are set. choose_parameters()
 * finds them from the floats in `x` instead. affine_values() then encodes `x` with them.
 */
lt_status affine_parameters(const char *op, const lt_tensor *x, const lt_shape *shape,
			    const lt_tensor *scale, const lt_tensor *zero_point, int axis,
			    struct quantization *parts);
lt_status choose_parameters(const char *op, const lt_tensor *x, const lt_encoding_options *options,
			    struct quantization *parts);
lt_tensor *affine_values(const char *op, const lt_tensor *x, const struct quantization *parts);

/* Fails with `complaint` if any element of `wrong` is true. A fake tensor has none. */
lt_status check_none(const char *op, const lt_tensor *wrong, const char *complaint);

/* In gguf_encode.c. Returns the blocks for finite floats, whose rows are whole blocks. */
lt_tensor *gguf_values(const char *op, const lt_tensor *x, const struct encoding *encoding);

/*
 * In pack.c. Returns the unpacked values of a quantized tensor, or of the rows that `index` lists.
 */
lt_tensor *unpacked_values(const char *op, const lt_tensor *x, const lt_tensor *index);

/*
 * In pack_filters.c. The values of a convolution's packed f32 weight are [panels, kernel..., in,
 * width].
 */
lt_tensor *as_panels(const char *op, const lt_tensor *weight);
lt_tensor *from_panels(const char *op, const lt_tensor *panels, const lt_shape *shape);
/* Returns the view that a command takes. */
struct view first_panel(const struct view *panels, const lt_shape *weight);

static inline bool has_packed_filters(const lt_tensor *x)
{
	return x->quantized && quantization_of(x)->is_packed && x->view->shape.ndim > 2;
}

static inline bool has_panels(const lt_tensor *x)
{
	return has_packed_filters(x) && x->view->dtype == LT_F32;
}

static inline int64_t panel_width(const struct view *panels)
{
	return row_length(&panels->shape);
}

/*
 * In decode.c. Returns the numbers of a quantized tensor, or of the rows that the vector `index`
 * lists. They are f32, unless the tensor holds plain elements.
 */
lt_tensor *decoded(const char *op, const lt_tensor *x, const lt_tensor *index);

#endif
