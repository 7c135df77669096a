/* SPDX-License-Identifier: MIT */
/* Copying a weight's values between rows and strips. core/encoding.h describes the strips. */
#include <libtensor/access.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/join.h>
#include <libtensor/view.h>

#include "lower/copy.h"
#include "ops/encoding/parts.h"
#include "ops/index/index.h"
#include "stream/recorder.h"

/* A block's words are one part of it. Its lone half, if it has one, is another. */
enum part { WORDS, LONE_HALF };

/* These are the axes of a part's view. */
enum { STRIP, ROW, BLOCK, WORD, ELEMENT };

static int part_count(const struct encoding *encoding)
{
	return 1 + has_lone_half(encoding);
}

/* Views one part of every block of `values`, which is contiguous, and is whole strips or rows. */
static struct view view_part(const struct view *values, bool is_packed,
			     const struct encoding *encoding, enum part part)
{
	int64_t size = dtypes[values->dtype].size, block = encoding->bytes / size;
	int64_t words = part == WORDS ? encoding->bytes / 4 : 1,
		word = (part == WORDS ? 4 : 2) / size;
	int64_t strips = ceil_div(values->shape.dims[0], is_packed ? 1 : PACKED_ROWS);
	int64_t row = values->shape.dims[1] / (is_packed ? PACKED_ROWS : 1);
	struct view view = { values->storage,
			     values->offset,
			     values->dtype,
			     LT_SHAPE(strips, PACKED_ROWS, row / block, words, word),
			     { PACKED_ROWS * row, row, block, word, 1 } };

	if (!is_packed) {
		view.offset += part == WORDS ? words_start(encoding) : encoding->scale_at;
		return view;
	}
	view.offset += part == WORDS ? 0 : (encoding->bytes - 2) * PACKED_ROWS;
	view.strides[ROW] = word;
	view.strides[BLOCK] *= PACKED_ROWS;
	view.strides[WORD] *= PACKED_ROWS;
	return view;
}

/* Copies `values`, which are rows or strips, to `target`, which is the other of those forms. */
static lt_status rearrange(const char *op, const lt_tensor *target, const lt_tensor *values,
			   bool is_packed, const struct encoding *encoding)
{
	if (!target || !values)
		return failed();
	for (int part = 0; view_numel(target->view) && part < part_count(encoding); part++) {
		struct view to = view_part(target->view, !is_packed, encoding, part);
		struct view from = view_part(values->view, is_packed, encoding, part);

		TRY(copy_view(op, &to, &from));
	}
	return LT_OK;
}

static lt_tensor *as_rows(const char *op, const lt_tensor *strips, const struct encoding *encoding)
{
	const int64_t *dims = strips->view->shape.dims;
	lt_tensor *rows = new_exactly_on(device_of(strips),
					 &LT_SHAPE(dims[0] * PACKED_ROWS, dims[1] / PACKED_ROWS),
					 encoding->dtype, NULL);

	return rearrange(op, rows, strips, true, encoding) ? NULL : rows;
}

/* Gathers whole blocks of some rows from strips. The indices have been checked. */
static lt_tensor *gathered(const char *op, const lt_tensor *strips, const lt_tensor *index,
			   const struct encoding *encoding)
{
	lt_tensor *width = lt_int(PACKED_ROWS), *rows;
	int64_t count = index ? view_numel(index->view) : 0;

	rows = index ? new_result(device_of(strips),
				  &LT_SHAPE(count, strips->view->shape.dims[1] / PACKED_ROWS),
				  encoding->dtype, NULL) :
		       NULL;
	for (int part = 0; rows && view_numel(rows->view) && part < part_count(encoding); part++) {
		struct view from = view_part(strips->view, true, encoding, part);
		struct view to = view_part(rows->view, false, encoding, part);
		int64_t apart = from.strides[STRIP] / from.strides[ROW];
		lt_tensor *picked,
			*places = lt_add(lt_mul(lt_floor_divide(index, width), lt_int(apart)),
					 lt_remainder(index, width));

		/* Every row starts a whole number of words from the first, so one axis finds it. */
		from.shape.dims[ROW] += max64(from.shape.dims[STRIP] - 1, 0) * apart;
		to.shape.dims[ROW] = count;
		view_remove_axis(&from, STRIP);
		view_remove_axis(&to, STRIP);
		picked = take(op, tensor_new(&from), 0, places, false);
		if (!picked || copy_view(op, &to, picked->view))
			return NULL;
	}
	return rows;
}

/* Filters of bytes are packed as a matrix, whose rows are [kernel..., in]. */
static lt_tensor *filters_as_matrix(const lt_tensor *weight)
{
	return lt_flatten(lt_moveaxis(weight, LT_AXES(1), LT_AXES(-1)), 1, -1);
}

static lt_tensor *filters_from_strips(const char *op, const lt_tensor *strips,
				      const struct encoding *encoding, const lt_shape *shape)
{
	lt_shape moved = *shape;
	lt_tensor *rows = lt_slice(as_rows(op, strips, encoding), 0, 0, shape->dims[0], 1);
	int64_t length = 1;

	for (int axis = 1; axis < shape->ndim; axis++) {
		moved.dims[axis] = shape->dims[axis + 1 < shape->ndim ? axis + 1 : 1];
		length *= moved.dims[axis];
	}
	rows = lt_reshape(lt_slice(rows, 1, 0, length, 1), moved);
	return lt_contiguous(lt_moveaxis(rows, LT_AXES(-1), LT_AXES(1)));
}

lt_tensor *unpacked_values(const char *op, const lt_tensor *x, const lt_tensor *index)
{
	const struct quantization *parts = quantization_of(x);
	const struct encoding *encoding = &encodings[parts->encoding];
	lt_shape shape = values_shape(encoding, &x->view->shape);
	lt_tensor *rows, *zeros;

	if (!parts->is_packed)
		return index ? take(op, parts->values, 0, index, false) :
			       tensor_new(parts->values->view);
	if (has_packed_filters(x)) {
		rows = has_panels(x) ? from_panels(op, parts->values, &shape) :
				       filters_from_strips(op, parts->values, encoding, &shape);
		return rows && index ? take(op, rows, 0, index, false) : rows;
	}
	if (!index || !view_numel(parts->values->view)) {
		rows = lt_slice(as_rows(op, parts->values, encoding), 0, 0, shape.dims[0], 1);
		rows = index ? take(op, rows, 0, index, false) : rows;
	} else {
		/* The padding has rows too, so the indices are checked by picking from zeros. */
		zeros = lt_zeros(LT_SHAPE(1), LT_I64, LT_PLACE(.device = device_of(x)->name));
		zeros = take(op, lt_expand(zeros, LT_SHAPE(shape.dims[0])), 0, index, false);
		rows = gathered(op, parts->values, lt_add(index, zeros), encoding);
	}
	return lt_slice(rows, 1, 0, shape.dims[1], 1);
}

static int64_t padded_length(const lt_tensor *values, const struct encoding *encoding)
{
	return round_up(values->view->shape.dims[1],
			encoding->bytes / dtypes[encoding->dtype].size);
}

/* Returns the values, contiguous, and padded with zeros to whole strips and blocks. */
static lt_tensor *padded(const lt_tensor *values, const struct encoding *encoding)
{
	const int64_t *dims = values->view->shape.dims;
	int64_t after[] = {
		round_up(dims[0], PACKED_ROWS) - dims[0],
		padded_length(values, encoding) - dims[1],
	};

	if (after[0] || after[1])
		values = lt_pad(values, LT_AXES(0, 1), (int64_t[]){ 0, 0 }, after, LT_PAD_CONSTANT,
				LT_NONE);
	return lt_contiguous(values);
}

/*
 * Rows that must first be padded or made contiguous are taken in pieces of about this many
 * elements.
 */
#define PIECE_ELEMENTS (1 << 18)

static lt_tensor *as_strips(const char *op, const lt_tensor *values,
			    const struct encoding *encoding)
{
	int64_t count = ceil_div(values->view->shape.dims[0], PACKED_ROWS);
	int64_t length = padded_length(values, encoding) * PACKED_ROWS;
	int64_t piece = length ? ceil_div(PIECE_ELEMENTS, length) : count;
	lt_tensor *strips =
		new_exactly_on(device_of(values), &LT_SHAPE(count, length), encoding->dtype, NULL);

	for (int64_t first = 0; strips && first < count; first += piece) {
		lt_scope scope = op_scope_open(op);
		lt_tensor *rows =
			lt_slice(values, 0, first * PACKED_ROWS, (first + piece) * PACKED_ROWS, 1);

		if (!rows || rearrange(op, lt_slice(strips, 0, first, first + piece, 1),
				       padded(rows, encoding), false, encoding))
			strips = NULL;
		lt_scope_close(scope);
	}
	return strips;
}

lt_tensor *lt_pack(const lt_tensor *weight)
{
	const char *op = "pack";
	struct quantization parts;
	bool is_matrix, has_strips;
	lt_scope scope;

	if (INVALID_HANDLE(op, weight) || check_outside_capture(op, weight->view->storage))
		return NULL;
	is_matrix = weight->view->shape.ndim == 2;
	if (weight->view->shape.ndim < 2 || weight->view->shape.ndim > 2 + WINDOW_AXES)
		return fail_null(LT_ERR_SHAPE, op,
				 "`weight` %s is not [out, in], with up to 3 more axes",
				 SHAPE_TEXT(&weight->view->shape));
	parts = weight->quantized ? *quantization_of(weight) :
				    (struct quantization){ plain_encoding(weight->view->dtype) };
	if (parts.encoding == ENCODING_COUNT)
		return fail_null_on("weight", LT_ERR_DTYPE, op, "not defined for %s",
				    dtypes[weight->view->dtype].name);
	if (parts.is_packed)
		return tensor_twin(weight);
	if (!is_matrix && parts.encoding != ENCODING_f32 && parts.encoding != ENCODING_i8 &&
	    parts.encoding != ENCODING_u8)
		return fail_null(
			LT_ERR_DTYPE, op,
			"`weight` %s is a convolution's, and so must be plain f32, i8 or u8",
			SHAPE_TEXT(&weight->view->shape));
	scope = op_scope_open(op);
	parts.is_packed = true;
	parts.values = tensor_new((parts.values ?: weight)->view);
	has_strips = is_matrix || parts.encoding != ENCODING_f32;
	if (has_strips && !is_matrix)
		parts.values = filters_as_matrix(parts.values);
	if (parts.values)
		parts.values = has_strips ?
				       as_strips(op, parts.values, &encodings[parts.encoding]) :
				       as_panels(op, parts.values);
	if (!parts.values || lt_freeze(parts.values))
		return lt_scope_return(scope, NULL);
	return lt_scope_return(scope, quantized_new(&weight->view->shape, &parts));
}

bool lt_is_packed(const lt_tensor *x)
{
	return !INVALID_HANDLE("is_packed", x) && x->quantized && quantization_of(x)->is_packed;
}
