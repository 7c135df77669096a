/* SPDX-License-Identifier: MIT */
/* Making quantized tensors, and taking them apart. */
#include <inttypes.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/logic.h>
#include <stdio.h>
#include <strings.h>

#include "core/options.h"
#include "ops/encoding/parts.h"
#include "ops/shape/view.h"

static lt_status find_encoding(const char *op, const char *encoding, enum encoding_id *id)
{
	char list[ENCODING_COUNT * 16], *end = list;

	if (INVALID_ARG(op, encoding))
		return failed();
	for (*id = 0; *id < ENCODING_COUNT; ++*id) {
		if (encodings[*id].scaling == SCALING_NONE)
			continue;
		if (!strcasecmp(encoding, encodings[*id].name))
			return LT_OK;
		end += sprintf(end, ", %s", encodings[*id].name);
	}
	return fail(LT_ERR_ARGUMENT, op, "`encoding` is \"%.40s\", not one of %s", encoding,
		    list + 2);
}

/* Sets the encoding and the block of `parts`, if they suit a tensor of `shape`. */
static lt_status read_encoding(const char *op, const char *name, const lt_shape *shape,
			       const lt_encoding_options *options, struct quantization *parts)
{
	const struct encoding *encoding;

	TRY(find_encoding(op, name, &parts->encoding));
	encoding = &encodings[parts->encoding];
	parts->block = options->block;
	if (options->block < 0 || (options->block && (options->by_tensor || !shape->ndim)))
		return fail(LT_ERR_ARGUMENT, op, "`block` is %" PRId64 ", and must be %s",
			    options->block,
			    options->block < 0 ? "at least 0" :
						 "0 where one scale serves the tensor");
	if (!has_scales_inside(encoding))
		return LT_OK;
	if (options->block || options->axis || options->by_tensor)
		return fail(LT_ERR_ARGUMENT, op,
			    "%s has blocks of its own, and takes no `block`, `axis` or `by_tensor`",
			    encoding->name);
	if (row_length(shape) % encoding->elements)
		return fail(LT_ERR_SHAPE, op,
			    "a row of %" PRId64 " is no multiple of %s's block of %d",
			    row_length(shape), encoding->name, encoding->elements);
	return LT_OK;
}

static lt_status check_floats(const char *op, const lt_tensor *x)
{
	if (INVALID_ARG(op, x))
		return failed();
	if (!is_float(x->view->dtype))
		return fail_on("x", LT_ERR_DTYPE, op, "not defined for %s",
			       dtypes[x->view->dtype].name);
	return LT_OK;
}

lt_tensor *lt_quantize(const lt_tensor *x, const lt_tensor *scale, const lt_tensor *zero_point,
		       int axis)
{
	const char *op = "quantize";
	struct quantization parts = { ENCODING_affine_i8 };
	lt_scope scope;

	if (check_floats(op, x))
		return NULL;
	scope = op_scope_open(op);
	if (!affine_parameters(op, x, &x->view->shape, scale, zero_point, axis, &parts))
		parts.values = affine_values(op, x, &parts);
	return lt_scope_return(scope, quantized_new(&x->view->shape, &parts));
}

lt_tensor *lt_encode(const lt_tensor *x, const char *encoding, const lt_encoding_options *options)
{
	const char *op = "encode";
	lt_encoding_options known = { 0 };
	struct quantization parts = { 0 };
	lt_scope scope;

	if (check_floats(op, x) || READ_OPTIONS(op, &known, options) ||
	    WITH_ARG_NAMES("x", read_encoding(op, encoding, &x->view->shape, &known, &parts)))
		return NULL;
	scope = op_scope_open(op);
	x = lt_detach(x);
	if (check_none(op, lt_logical_not(lt_isfinite(x)), "`x` holds NaN or an infinity"))
		return lt_scope_return(scope, NULL);
	if (has_scales_inside(&encodings[parts.encoding]))
		parts.values = gguf_values(op, x, &encodings[parts.encoding]);
	else if (!choose_parameters(op, x, &known, &parts))
		parts.values = affine_values(op, x, &parts);
	return lt_scope_return(scope, quantized_new(&x->view->shape, &parts));
}

static lt_tensor *joined(const char *op, const lt_tensor *values, const lt_shape *shape,
			 const lt_tensor *scale, const lt_tensor *zero_point, int axis,
			 struct quantization parts)
{
	const struct encoding *encoding = &encodings[parts.encoding];
	lt_shape wanted = values_shape(encoding, shape);
	lt_scope scope;

	if (values->view->dtype != encoding->dtype)
		return fail_null(LT_ERR_DTYPE, op, "`values` is %s, not %s",
				 dtypes[values->view->dtype].name, dtypes[encoding->dtype].name);
	if (!shape_equal(&values->view->shape, &wanted))
		return fail_null(LT_ERR_SHAPE, op, "`values` is %s, and `shape` %s in %s needs %s",
				 SHAPE_TEXT(&values->view->shape), SHAPE_TEXT(shape),
				 encoding->name, SHAPE_TEXT(&wanted));
	if (INVALID_OPTIONAL(op, scale) || INVALID_OPTIONAL(op, zero_point))
		return NULL;
	if (has_scales_inside(encoding) && (scale != LT_NONE || zero_point != LT_NONE))
		return fail_null(LT_ERR_ARGUMENT, op,
				 "%s holds its own scales, and takes no `scale` or `zero_point`",
				 encoding->name);
	scope = op_scope_open(op);
	if (has_scales_inside(encoding) ||
	    !affine_parameters(op, values, shape, scale, zero_point, axis, &parts))
		parts.values = tensor_new(values->view);
	return lt_scope_return(scope, quantized_new(shape, &parts));
}

lt_tensor *lt_quantized_from(const lt_tensor *values, const lt_tensor *scale,
			     const lt_tensor *zero_point, int axis)
{
	const char *op = "quantized_from";

	if (INVALID_ARG(op, values))
		return NULL;
	return joined(op, values, &values->view->shape, scale, zero_point, axis,
		      (struct quantization){ ENCODING_affine_i8 });
}

lt_tensor *lt_encoded_from(const lt_tensor *values, lt_shape shape, const char *encoding,
			   const lt_tensor *scale, const lt_tensor *zero_point,
			   const lt_encoding_options *options)
{
	const char *op = "encoded_from";
	lt_encoding_options known = { 0 };
	struct quantization parts = { 0 };

	if (INVALID_ARG(op, values) || check_shape(op, &shape) ||
	    READ_OPTIONS(op, &known, options) ||
	    WITH_ARG_NAMES("shape", read_encoding(op, encoding, &shape, &known, &parts)))
		return NULL;
	return joined(op, values, &shape, scale, zero_point, known.axis, parts);
}

bool lt_is_quantized(const lt_tensor *x)
{
	return !INVALID_HANDLE("is_quantized", x) && x->quantized;
}

const char *lt_encoding_of(const lt_tensor *x)
{
	if (INVALID_HANDLE("encoding_of", x))
		return NULL;
	return x->quantized ? encodings[quantization_of(x)->encoding].name :
			      dtypes[x->view->dtype].name;
}

static const struct quantization *parts_of(const char *op, const lt_tensor *x)
{
	if (INVALID_HANDLE(op, x))
		return NULL;
	return x->quantized ? quantization_of(x) :
			      fail_null(LT_ERR_DTYPE, op, "`x` is not quantized");
}

lt_tensor *lt_dequantize(const lt_tensor *x)
{
	const char *op = "dequantize";
	lt_scope scope;

	if (!parts_of(op, x))
		return NULL;
	scope = op_scope_open(op);
	return lt_scope_return(scope, lt_cast(decoded(op, x, NULL), LT_F32));
}

lt_tensor *lt_quantized_values(const lt_tensor *x)
{
	const char *op = "quantized_values";
	lt_scope scope;

	if (!parts_of(op, x))
		return NULL;
	scope = op_scope_open(op);
	return lt_scope_return(scope, unpacked_values(op, x, NULL));
}

/* Returns a parameter in the shape that the caller gave it. */
static lt_tensor *copy_of_parameter(const char *op, const lt_tensor *x, bool is_scale)
{
	const struct quantization *parts = parts_of(op, x);
	lt_shape shape;
	lt_scope scope;

	if (!parts)
		return NULL;
	if (!parts->scale)
		return fail_null(LT_ERR_DTYPE, op, "`x` is %s, which is not an affine encoding",
				 lt_encoding_of(x));
	shape = shape_without(&parts->scale->view->shape, parts->block ? 0 : ~1u);
	scope = op_scope_open(op);
	return lt_scope_return(
		scope, reshape(op, lt_clone(is_scale ? parts->scale : parts->zero_point), &shape));
}

lt_tensor *lt_quantized_scale(const lt_tensor *x)
{
	return copy_of_parameter("quantized_scale", x, true);
}

lt_tensor *lt_quantized_zero_point(const lt_tensor *x)
{
	return copy_of_parameter("quantized_zero_point", x, false);
}

int lt_quantized_axis(const lt_tensor *x)
{
	const struct quantization *parts = parts_of("quantized_axis", x);
	int spanned = parts && parts->scale && !parts->block ? parts->scale->view->shape.ndim : 0;

	return spanned ? x->view->shape.ndim - spanned : -1;
}

int64_t lt_quantized_block(const lt_tensor *x)
{
	const struct quantization *parts = parts_of("quantized_block", x);

	return parts ? parts->block : -1;
}
