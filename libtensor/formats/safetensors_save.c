/* SPDX-License-Identifier: MIT */
/*
 * Saving safetensors. The header keeps the dict's order. The format allows no gaps, so the data
 * goes from the widest dtype to the narrowest, which leaves every tensor aligned.
 */
#include <libtensor/io.h>

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include <libtensor/query.h>

#include "core/error.h"
#include "core/util.h"
#include "formats/elements.h"
#include "formats/file_op.h"
#include "formats/quantized_entries.h"
#include "formats/safetensors.h"
#include "ops/encoding/parts.h"

#define MAX_WIDTH 8
/* A tensor adds these values, and its extents: an object, three members and two offsets. */
#define VALUES_PER_TENSOR 6

/* The layout says where the tensors of each element size begin, and how long the data is. */
struct layout {
	int64_t starts[MAX_WIDTH + 1];
	int64_t bytes;
};

static const lt_tensor *tensor_at(const lt_dict *dict, size_t position)
{
	return lt_dict_get(dict, lt_dict_name(dict, position));
}

/* A quantized tensor is stored as its unpacked values. */
static lt_shape stored_shape(const lt_tensor *x)
{
	if (!x->quantized)
		return x->view->shape;
	return values_shape(&encodings[quantization_of(x)->encoding], &x->view->shape);
}

static int width_of(const lt_tensor *x)
{
	return dtypes[lt_dtype_of(x)].size;
}

static int64_t stored_bytes(const lt_tensor *x)
{
	lt_shape shape = stored_shape(x);

	return shape_numel(&shape) * width_of(x);
}

/*
 * Checks a lower bound on the header's size. Building a header that is past a limit could take
 * seconds, and more memory than there is.
 */
static lt_status check_header_lower_bound(const char *op, const lt_dict *dict)
{
	size_t values = lt_dict_metadata_count(dict);
	uint64_t bytes = 0;

	for (size_t i = 0; i < lt_dict_metadata_count(dict); i++) {
		const char *key = lt_dict_metadata_key(dict, i);

		bytes += strlen(key) + lt_dict_metadata_length(dict, key);
	}
	for (size_t i = 0; i < lt_dict_count(dict) && values <= MAX_HEADER_VALUES; i++) {
		bytes += strlen(lt_dict_name(dict, i));
		values += VALUES_PER_TENSOR + max64(1, lt_ndim(tensor_at(dict, i)));
	}
	return safetensors_check_header(op, bytes, values);
}

static lt_status plan(const char *op, const lt_dict *dict, struct layout *layout)
{
	if (lt_dict_has(dict, METADATA_NAME))
		return fail(LT_ERR_ARGUMENT, op,
			    "the format reserves the name " METADATA_NAME " (rename the tensor)");
	for (size_t i = 0; i < lt_dict_count(dict); i++) {
		const lt_tensor *x = tensor_at(dict, i);

		if (stored_bytes(x) > INT64_MAX / 2 - layout->bytes)
			return fail(LT_ERR_LIMIT, op, "the tensors are past the limit of 4 EiB");
		layout->bytes += stored_bytes(x);
		for (int narrower = 1; narrower < width_of(x); narrower++)
			layout->starts[narrower] += stored_bytes(x);
	}
	return LT_OK;
}

/* Jansson's builders give NULL or -1 when out of memory, and accept NULL values. */
static json_t *describe_metadata(const lt_dict *dict)
{
	json_t *metadata = json_object();

	for (size_t i = 0; i < lt_dict_metadata_count(dict); i++) {
		const char *key = lt_dict_metadata_key(dict, i);
		json_t *value = json_stringn(lt_dict_metadata(dict, key),
					     lt_dict_metadata_length(dict, key));

		if (json_object_set_new(metadata, key, value)) {
			json_decref(metadata);
			return NULL;
		}
	}
	return metadata;
}

static json_t *list_of(const int64_t *numbers, int count)
{
	json_t *list = json_array();

	for (int i = 0; i < count; i++) {
		if (json_array_append_new(list, json_integer(numbers[i]))) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}

static json_t *describe_tensor(const lt_tensor *x, int64_t begin)
{
	int64_t offsets[] = { begin, begin + stored_bytes(x) };
	lt_shape shape = stored_shape(x);

	return json_pack("{s:s, s:o, s:o}", "dtype", safetensors_dtype_names[lt_dtype_of(x)],
			 "shape", list_of(shape.dims, shape.ndim), "data_offsets",
			 list_of(offsets, 2));
}

static json_t *describe(const lt_dict *dict, struct layout layout)
{
	json_t *header = json_object();
	int error = 0;

	if (lt_dict_metadata_count(dict))
		error = json_object_set_new(header, METADATA_NAME, describe_metadata(dict));
	for (size_t i = 0; !error && i < lt_dict_count(dict); i++) {
		const lt_tensor *x = tensor_at(dict, i);
		int64_t *next = &layout.starts[width_of(x)];

		error = json_object_set_new(header, lt_dict_name(dict, i),
					    describe_tensor(x, *next));
		*next += stored_bytes(x);
	}
	if (!error)
		return header;
	json_decref(header);
	return NULL;
}

/* Makes all that precedes the data, padded with spaces to a whole number of cache lines. */
static char *make_preamble(const lt_dict *dict, const struct layout *layout, size_t *bytes)
{
	json_t *header = describe(dict, *layout);
	size_t text_bytes = header ? json_dumpb(header, NULL, 0, JSON_COMPACT) : 0;
	uint64_t length = round_up(LENGTH_BYTES + text_bytes, CACHE_LINE) - LENGTH_BYTES;
	char *preamble = text_bytes ? malloc(LENGTH_BYTES + length) : NULL;

	*bytes = LENGTH_BYTES + length;
	if (preamble) {
		memcpy(preamble, &length, LENGTH_BYTES);
		memset(preamble + LENGTH_BYTES, ' ', length);
		if (json_dumpb(header, preamble + LENGTH_BYTES, length, JSON_COMPACT) !=
		    text_bytes) {
			free(preamble);
			preamble = NULL;
		}
	}
	json_decref(header);
	return preamble;
}

/* Packed weights are unpacked one at a time, so that a save never holds a model twice. */
static lt_status write_tensor(struct atomic_file *file, const lt_tensor *x)
{
	lt_scope scope = lt_scope_open();
	const lt_tensor *values = x->quantized ? lt_quantized_values(x) : x;
	lt_status status = values ? write_elements(file, values) : failed();

	lt_scope_close(scope);
	return status;
}

static lt_status write_data(struct atomic_file *file, const lt_dict *dict)
{
	for (int width = MAX_WIDTH; width; width /= 2) {
		for (size_t i = 0; i < lt_dict_count(dict); i++) {
			const lt_tensor *x = tensor_at(dict, i);

			if (width_of(x) != width || !write_tensor(file, x))
				continue;
			/* A failed write names the file already. */
			return lt_error_errno() ?
				       failed() :
				       safetensors_fail_for_tensor(file->op, lt_dict_name(dict, i));
		}
	}
	return LT_OK;
}

static lt_status write_file(const char *op, const char *path, const lt_dict *dict,
			    const char *preamble, size_t preamble_bytes, int64_t data_bytes)
{
	struct atomic_file file;
	lt_status status;
	size_t values;

	TRY(safetensors_measure_header(op, preamble + LENGTH_BYTES, preamble_bytes - LENGTH_BYTES,
				       &values));
	TRY(atomic_file_open(&file, op, path, (int64_t)preamble_bytes + data_bytes));
	status = atomic_file_write(&file, preamble, preamble_bytes);
	if (!status)
		status = write_data(&file, dict);
	return atomic_file_close(&file, status);
}

static lt_status save_entries(const char *op, const char *path, const lt_dict *dict)
{
	struct layout layout = { 0 };
	size_t preamble_bytes;
	lt_status status;
	char *preamble;

	TRY(check_header_lower_bound(op, dict));
	TRY(plan(op, dict, &layout));
	preamble = make_preamble(dict, &layout, &preamble_bytes);
	if (!preamble)
		return fail(LT_ERR_MEMORY, op, "out of memory for the header");
	status = write_file(op, path, dict, preamble, preamble_bytes, layout.bytes);
	free(preamble);
	return status;
}

lt_status lt_save_safetensors(const char *path, const lt_dict *dict)
{
	struct file_op op;
	lt_status status;
	lt_dict *split;

	if (INVALID_ARG("save_safetensors", path) || INVALID_ARG("save_safetensors", dict))
		return failed();
	name_file_op(&op, "save_safetensors", path);
	status = split_quantized_entries(op.text, dict, &split) ?:
			 save_entries(op.text, path, split ?: dict);
	lt_dict_free(split);
	return status;
}
