/* SPDX-License-Identifier: MIT */
/* Reading weights: from raw bytes, from lists of numbers, or from external data. */
#include <errno.h>
#include <stdlib.h>

#include "onnx/operators/table.h"
#include "onnx/read/reader.h"

enum { ONNX_UINT4 = 21, ONNX_INT4 = 22 };

lt_status read_dtype(struct reader *reader, int64_t type, lt_dtype *dtype)
{
	static const char *const lacking[] = {
		[8] = "string",	  [14] = "complex64", "complex128",	[17] = "float8e4m3fn",
		"float8e4m3fnuz", "float8e5m2",	      "float8e5m2fnuz", "uint4",
		"int4",		  "float4e2m1",	      "float8e8m0",	"uint2",
		"int2",		  "float6e2m3",	      "float6e3m2",
	};

	*dtype = dtype_from_onnx(type);
	if (*dtype)
		return LT_OK;
	if ((uint64_t)type < ARRAY_SIZE(lacking) && lacking[type])
		return note_missing(reader, "the dtype %s", lacking[type]);
	return note_missing(reader, "the dtype numbered %" PRId64, type);
}

/* Where a tensor's bytes are: in a source, or else in a list of items, each as wide as `stride`. */
struct contents {
	struct source *source;
	struct span span;
	const struct list *list;
	size_t stride;
};

static lt_status parse_size(const char *key, const char *text, size_t *size)
{
	char *end;

	errno = 0;
	*size = strtoull(text, &end, 10);
	if (*text < '0' || *text > '9' || *end || errno)
		return fail(LT_ERR_FORMAT, "its external data has the %s \"%s\"", key, text);
	return LT_OK;
}

/* Most models keep all their external data in one file, so the last one stays open. */
static lt_status open_location(struct reader *reader, const char *location)
{
	if (reader->location && same_text(reader->location, location))
		return LT_OK;
	if (reader->location) {
		TRY(source_finish(&reader->external));
		source_close(&reader->external);
	}
	reader->location = NULL;
	if (source_open_external(&reader->external, reader->folders, location))
		return explain_error("its external data \"%s\"", location);
	reader->location = location;
	return LT_OK;
}

static lt_status find_external(struct reader *reader, const onnx_Tensor *message, struct span *span)
{
	const char *location = NULL;

	for (size_t i = 0; i < message->external.count; i++) {
		const char *key, *value;
		onnx_Entry entry;

		TRY(READ(reader, span_at(&message->external, i), Entry, &entry));
		key = decode_text(reader->source, &reader->scratch, span_of(&entry.key));
		value = decode_text(reader->source, &reader->scratch, span_of(&entry.value));
		if (!key || !value)
			return failed();
		if (same_text(key, "location"))
			location = value;
		else if (same_text(key, "offset"))
			TRY(parse_size(key, value, &span->start));
		else if (same_text(key, "length"))
			TRY(parse_size(key, value, &span->bytes));
	}
	if (!location)
		return fail(LT_ERR_FORMAT, "its external data has no location");
	TRY(open_location(reader, location));
	if (span->start > reader->external.bytes ||
	    span->bytes > reader->external.bytes - span->start)
		return fail(
			LT_ERR_FORMAT,
			"its external data \"%s\" is cut off: it has %zu bytes, and the weight is "
			"%zu from byte %zu",
			location, reader->external.bytes, span->bytes, span->start);
	return LT_OK;
}

/* On entry, the span of `contents` has the number of bytes that the tensor needs. */
static lt_status find_contents(struct reader *reader, const onnx_Tensor *message, lt_dtype dtype,
			       struct contents *contents)
{
	if (integer_in(&message->is_external)) {
		contents->source = &reader->external;
		return find_external(reader, message, &contents->span);
	}
	if (message->raw.count) {
		*contents = (struct contents){ reader->source, span_of(&message->raw) };
		return LT_OK;
	}
	contents->stride = dtype == LT_F32 ? sizeof(float) : sizeof(int64_t);
	contents->list = dtype == LT_F32		    ? &message->floats :
			 dtype == LT_F64		    ? &message->doubles :
			 dtype == LT_I64		    ? &message->integers :
			 dtype == LT_U32 || dtype == LT_U64 ? &message->unsigned_integers :
							      &message->narrow_integers;
	contents->span.bytes = contents->list->count * lt_dtype_size(dtype);
	return LT_OK;
}

/* Spreads 4-bit integers, two to a byte, over whole bytes in place. */
static void widen_four_bits(uint8_t *data, int64_t count, bool is_signed)
{
	for (int64_t i = count; i--;) {
		int bits = data[i / 2] >> i % 2 * 4 & 15;

		data[i] = (uint8_t)(is_signed ? (bits ^ 8) - 8 : bits);
	}
}

static lt_status fill_constant(struct reader *reader, struct value *value,
			       const struct contents *contents)
{
	lt_dtype dtype = lt_dtype_of(value->constant);
	size_t size = lt_dtype_size(dtype);
	char *data;

	if (!contents->span.bytes)
		return LT_OK;
	if (contents->source && !value->has_four_bits)
		return source_fill(contents->source, &reader->scratch, contents->span.start,
				   value->constant);
	data = lt_mutable_data(value->constant);
	if (!data)
		return failed();
	if (contents->source)
		TRY(source_read(contents->source, contents->span, data));
	/* A narrow number, or the bits of a half type, are the low bytes of a wider integer. */
	for (size_t i = 0; contents->list && i < contents->list->count; i++)
		memcpy(data + i * size, (const char *)contents->list->items + i * contents->stride,
		       size);
	if (value->has_four_bits)
		widen_four_bits((uint8_t *)data, lt_numel(value->constant), dtype == LT_I8);
	return LT_OK;
}

static lt_status read_values(struct reader *reader, const onnx_Tensor *message, struct value *value)
{
	int64_t type = integer_in(&message->type), count;
	lt_shape shape = { (int)message->dims.count };
	struct contents contents = { 0 };
	lt_dtype dtype = type == ONNX_INT4 ? LT_I8 : LT_U8;
	size_t bytes;

	value->has_four_bits = type == ONNX_INT4 || type == ONNX_UINT4;
	if (!value->has_four_bits)
		TRY(read_dtype(reader, type, &dtype));
	value->stored_dtype = dtype;
	value->is_fixed = true;
	if (message->dims.count > LT_MAX_RANK)
		return note_missing(reader, "tensors of over %d axes", LT_MAX_RANK);
	if (message->segment.count)
		return note_missing(reader, "tensors in segments");
	for (int i = 0; i < shape.ndim; i++)
		shape.dims[i] = ((const int64_t *)message->dims.items)[i];
	count = lt_shape_numel(shape);
	if (count < 0 || __builtin_mul_overflow(count, lt_dtype_size(dtype), &bytes))
		return fail(LT_ERR_FORMAT, "its shape has a negative extent, or is too large");
	contents.span.bytes = bytes = value->has_four_bits ? bytes - bytes / 2 : bytes;
	reader->model->info.weight_count++;
	reader->model->info.weight_bytes += bytes;
	if (reader->missing.count || reader->model->options.inspect_only)
		return LT_OK;
	TRY(find_contents(reader, message, dtype, &contents));
	if (contents.span.bytes != bytes)
		return fail(LT_ERR_FORMAT, "it has %zu bytes, and %s %s needs %zu",
			    contents.span.bytes, lt_dtype_name(dtype), describe(shape).text, bytes);
	value->constant = lt_keep(lt_empty(shape, dtype, NULL));
	return value->constant ? fill_constant(reader, value, &contents) : failed();
}

struct value *read_constant(struct reader *reader, struct graph *graph, struct span span)
{
	struct arena lists = { 0 }; /* they may be as large as the weight, so they go at once */
	struct value *value = NULL;
	onnx_Tensor message;
	const char *name;

	if (!count_size(reader, 1) && !DECODE(reader->source, &lists, span, Tensor, &message)) {
		name = read_text(reader, &message.name);
		value = name ? value_new(reader->model, graph, name) : NULL;
	}
	if (value && read_values(reader, &message, value)) {
		explain_error("the weight \"%s\"", value->name);
		value = NULL;
	}
	arena_free(&lists);
	return value;
}
