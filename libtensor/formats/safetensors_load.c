/* SPDX-License-Identifier: MIT */
/* Loading safetensors. The whole header is checked against the file before any tensor is made. */
#include <libtensor/io.h>

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include <libtensor/scope.h>

#include "core/dict.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/util.h"
#include "formats/fp8.h"
#include "formats/json_text.h"
#include "formats/load.h"
#include "formats/quantized_entries.h"
#include "formats/safetensors.h"

/* A record is one tensor's part of the header. Its offsets count from the start of the data. */
struct record {
	const char *name, *dtype_name;
	lt_dtype dtype;		      /* LT_NO_DTYPE for one that the library lacks, such as C64 */
	const struct fp8_format *fp8; /* if this is set, the dtype is u8 */
	lt_shape shape;
	int64_t begin, end;
};

struct loader {
	const char *op;
	struct input_file *file;
	size_t data_start;
	json_t *header;
	struct record *records;
	size_t count;
	const struct load *load;
};

#define fail_record(status, op, record, format, ...) \
	fail(status, op, "tensor \"%.200s\": " format, (record)->name, ##__VA_ARGS__)

static lt_status read_header_length(const char *op, const struct input_file *file, uint64_t *length)
{
	bool has_length = file->bytes > LENGTH_BYTES;
	const char *kind = input_file_guess_kind(file);

	/* A length can look like another format's magic, so the header's first byte decides. */
	if (!has_length || !file->start[LENGTH_BYTES] ||
	    !strchr("{ \t\r\n", file->start[LENGTH_BYTES])) {
		if (kind)
			return fail(LT_ERR_FORMAT, op, "not safetensors, but %s", kind);
		if (has_length)
			return fail(LT_ERR_FORMAT, op, "not safetensors: no JSON object at byte 8");
		return fail(LT_ERR_FORMAT, op, "the file is cut off: it has only %zu bytes",
			    file->bytes);
	}
	memcpy(length, file->start, LENGTH_BYTES);
	if (*length <= file->bytes - LENGTH_BYTES)
		return LT_OK;
	if (kind && *length > MAX_HEADER_BYTES)
		return fail(LT_ERR_FORMAT, op, "not safetensors, but %s", kind);
	return fail(LT_ERR_FORMAT, op,
		    "the file is cut off, or not safetensors: it has %zu bytes, and claims a "
		    "header of %" PRIu64,
		    file->bytes, *length);
}

static lt_status read_header(struct loader *loader)
{
	uint64_t length = 0;
	char *text;

	TRY(read_header_length(loader->op, loader->file, &length));
	TRY(safetensors_check_header(loader->op, length, 0));
	text = input_file_read(loader->file, LENGTH_BYTES, length);
	loader->header = text ? parse_json_object(loader->op, "header", text, length) : NULL;
	loader->data_start = LENGTH_BYTES + length;
	free(text);
	return loader->header ? LT_OK : failed();
}

static bool read_counts(const json_t *array, int64_t *counts)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		json_t *item = json_array_get(array, i);

		counts[i] = json_integer_value(item);
		if (!json_is_integer(item) || counts[i] < 0)
			return false;
	}
	return json_is_array(array);
}

static lt_status read_dtype(const char *op, const json_t *json, struct record *record)
{
	const char *name = json_string_value(json);

	if (!name || strlen(name) != json_string_length(json))
		return fail_record(LT_ERR_FORMAT, op, record, "\"dtype\" is missing or not text");
	record->dtype_name = name;
	record->fp8 = find_fp8_format(name);
	record->dtype = record->fp8 ? LT_U8 : LT_NO_DTYPE;
	for (lt_dtype dtype = LT_BOOL; dtype < DTYPE_COUNT; dtype++)
		if (!strcmp(name, safetensors_dtype_names[dtype]))
			record->dtype = dtype;
	return LT_OK;
}

static lt_status read_shape(const char *op, const json_t *json, struct record *record)
{
	if (json_array_size(json) > LT_MAX_RANK)
		return fail_record(LT_ERR_LIMIT, op, record, "rank %zu is past the limit of %d",
				   json_array_size(json), LT_MAX_RANK);
	record->shape.ndim = (int)json_array_size(json);
	if (!read_counts(json, record->shape.dims))
		return fail_record(LT_ERR_FORMAT, op, record,
				   "\"shape\" is not a list of whole numbers from 0 up");
	return lt_shape_validate(record->shape) ? safetensors_fail_for_tensor(op, record->name) :
						  LT_OK;
}

static lt_status read_offsets(const char *op, const json_t *json, struct record *record)
{
	int64_t needed = shape_numel(&record->shape) * dtypes[record->dtype].size,
		offsets[2] = { 0 };

	if (json_array_size(json) != 2 || !read_counts(json, offsets) || offsets[0] > offsets[1])
		return fail_record(LT_ERR_FORMAT, op, record,
				   "\"data_offsets\" is not [begin, end] with 0 <= begin <= end");
	record->begin = offsets[0];
	record->end = offsets[1];
	if (record->dtype && record->end - record->begin != needed)
		return fail_record(LT_ERR_FORMAT, op, record,
				   "%s %s needs %" PRId64 " bytes, but its offsets give %" PRId64,
				   record->fp8 ? "fp8" : dtypes[record->dtype].name,
				   SHAPE_TEXT(&record->shape), needed, record->end - record->begin);
	return LT_OK;
}

static lt_status read_metadata(struct loader *loader, json_t *metadata)
{
	const char *key;
	json_t *value;

	if (!json_is_object(metadata) && !json_is_null(metadata))
		return fail(LT_ERR_FORMAT, loader->op, METADATA_NAME " is not a JSON object");
	json_object_foreach(metadata, key, value) {
		if (!json_is_string(value))
			return fail(LT_ERR_FORMAT, loader->op,
				    "the metadata \"%.200s\" is not text", key);
		if (owner_of_metadata(key) && !is_wanted(loader->load, owner_of_metadata(key)))
			continue;
		TRY(lt_dict_set_metadata_bytes(loader->load->dict, key, json_string_value(value),
					       json_string_length(value)));
	}
	return LT_OK;
}

static lt_status read_records(struct loader *loader)
{
	const char *op = loader->op, *name;
	json_t *json;

	loader->records = calloc(json_object_size(loader->header) + 1, sizeof(struct record));
	if (!loader->records)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	json_object_foreach(loader->header, name, json) {
		struct record *record = &loader->records[loader->count];

		if (!strcmp(name, METADATA_NAME)) {
			TRY(read_metadata(loader, json));
			continue;
		}
		record->name = name;
		TRY(read_dtype(op, json_object_get(json, "dtype"), record));
		TRY(read_shape(op, json_object_get(json, "shape"), record));
		TRY(read_offsets(op, json_object_get(json, "data_offsets"), record));
		loader->count++;
	}
	return LT_OK;
}

static int compare_offsets(const void *left, const void *right)
{
	const struct record *a = *(struct record *const *)left, *b = *(struct record *const *)right;

	if (a->begin != b->begin)
		return a->begin < b->begin ? -1 : 1;
	return (a->end > b->end) - (a->end < b->end);
}

static lt_status check_sorted_coverage(const struct loader *loader, struct record **sorted)
{
	int64_t covered = 0, data_bytes = (int64_t)(loader->file->bytes - loader->data_start);
	const char *op = loader->op;

	for (size_t i = 0; i < loader->count; covered = sorted[i++]->end) {
		if (i && sorted[i]->begin < covered)
			return fail_record(LT_ERR_FORMAT, op, sorted[i],
					   "its data overlaps that of \"%.200s\"",
					   sorted[i - 1]->name);
		if (sorted[i]->begin > covered)
			return fail_record(LT_ERR_FORMAT, op, sorted[i],
					   "a hole of %" PRId64 " bytes lies before its data",
					   sorted[i]->begin - covered);
	}
	if (covered > data_bytes)
		return fail(LT_ERR_FORMAT, op,
			    "the file is cut off: it has %" PRId64 " of its %" PRId64
			    " bytes of data",
			    data_bytes, covered);
	/* The caller of lt_locate_tensor() may have a disk that goes on after the file. */
	if (covered < data_bytes && !loader->file->read)
		return fail(LT_ERR_FORMAT, op, "%" PRId64 " stray bytes follow the last tensor",
			    data_bytes - covered);
	return LT_OK;
}

static lt_status check_coverage(const struct loader *loader)
{
	struct record **sorted = calloc(loader->count + 1, sizeof(struct record *));
	lt_status status;

	if (!sorted)
		return fail(LT_ERR_MEMORY, loader->op, "out of memory");
	for (size_t i = 0; i < loader->count; i++)
		sorted[i] = &loader->records[i];
	qsort(sorted, loader->count, sizeof(struct record *), compare_offsets);
	status = check_sorted_coverage(loader, sorted);
	free(sorted);
	return status;
}

static lt_status add_entry(struct loader *loader, const struct record *record)
{
	lt_tensor *tensor;
	lt_status status;

	if (!record->dtype)
		return dict_add_unsupported(loader->load->dict, record->name, record->dtype_name);
	tensor = lt_keep(input_file_tensor(loader->file, loader->data_start + record->begin,
					   &record->shape, record->dtype, false));
	status = lt_dict_set(loader->load->dict, record->name, tensor);
	lt_release(tensor);
	return status;
}

/* The codes are there only once the file has been closed. */
static lt_status widen_entry(struct loader *loader, const struct record *record)
{
	lt_dict *dict = loader->load->dict;
	lt_tensor *numbers;
	lt_status status;

	if (!record->fp8)
		return LT_OK;
	numbers = lt_keep(
		widen_fp8(record->fp8, lt_dict_get(dict, record->name), loader->load->place));
	status = lt_dict_set(dict, record->name, numbers);
	lt_release(numbers);
	return status;
}

static lt_status for_each_wanted(struct loader *loader,
				 lt_status (*step)(struct loader *loader,
						   const struct record *record))
{
	for (size_t i = 0; i < loader->count; i++) {
		const struct record *record = &loader->records[i];

		if (is_wanted(loader->load, owner_of_entry(record->name)) && step(loader, record))
			return safetensors_fail_for_tensor(loader->op, record->name);
	}
	return LT_OK;
}

static lt_status read_checked_records(struct loader *loader)
{
	if (!loader->load->dict || read_header(loader) || read_records(loader) ||
	    check_coverage(loader))
		return failed();
	return LT_OK;
}

static lt_status fill_dict(struct loader *loader)
{
	TRY(read_checked_records(loader));
	return for_each_wanted(loader, add_entry);
}

lt_status load_safetensors(const struct load *load, struct input_file *file)
{
	struct loader loader = { file->op, file, .load = load };
	lt_status status = input_file_close(file, fill_dict(&loader))	 ?:
				   for_each_wanted(&loader, widen_entry) ?:
				   join_quantized_entries(file->op, load->dict);

	free(loader.records);
	json_decref(loader.header);
	return status;
}

static lt_status fail_to_choose(const struct loader *loader, const char *name)
{
	char names[300] = "none";
	size_t used = 0;

	for (size_t i = 0; i < loader->count && used < sizeof(names); i++)
		used += snprintf(names + used, sizeof(names) - used, "%s\"%s\"", i ? ", " : "",
				 loader->records[i].name);
	if (name)
		return fail(LT_ERR_ARGUMENT, loader->op,
			    "no tensor has the `name` \"%.200s\" (the file has %s)", name, names);
	return fail(LT_ERR_ARGUMENT, loader->op, "choose a tensor by `name` (the file has %s)",
		    names);
}

static lt_status locate(struct loader *loader, const char *name, lt_stored_tensor *stored)
{
	const struct record *found = NULL;
	int64_t end = 0;

	TRY(read_checked_records(loader));
	for (size_t i = 0; i < loader->count; i++) {
		if (name ? !strcmp(name, loader->records[i].name) : loader->count == 1)
			found = &loader->records[i];
		end = max64(end, loader->records[i].end);
	}
	if (!found)
		return fail_to_choose(loader, name);
	if (!found->dtype || found->fp8)
		return fail_record(LT_ERR_DTYPE, loader->op, found,
				   "the library lacks its dtype, %.20s", found->dtype_name);
	if (is_quantized_entry(loader->load->dict, found->name))
		return fail_record(LT_ERR_DTYPE, loader->op, found,
				   "it is quantized, and can only be loaded whole");
	stored->dtype = found->dtype;
	stored->shape = found->shape;
	stored->offset = (int64_t)loader->data_start + found->begin;
	stored->file_bytes = (int64_t)loader->data_start + end;
	return LT_OK;
}

lt_status safetensors_locate(struct input_file *file, const char *name, lt_stored_tensor *stored)
{
	struct load load = { .dict = lt_dict_new() };
	struct loader loader = { file->op, file, .load = &load };
	lt_status status = locate(&loader, name, stored);

	lt_dict_free(load.dict);
	free(loader.records);
	json_decref(loader.header);
	return status;
}
