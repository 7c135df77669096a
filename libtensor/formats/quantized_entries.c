/* SPDX-License-Identifier: MIT */
/* Storing quantized tensors as plain ones, and putting them together again. */
#include "formats/quantized_entries.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/dict.h"
#include "formats/safetensors.h"
#include "ops/encoding/parts.h"

#define PREFIX "__encoding__."

/* These are the names of one tensor's further entries. Each is PREFIX, an infix and its name. */
enum { DESCRIPTION, SCALE, ZERO_POINT, NAME_COUNT };
static const char *const infixes[NAME_COUNT] = { "", "scale.", "zero_point." };

typedef lt_status entry_step(lt_dict *dict, const char *name, const lt_tensor *x,
			     char *const *names);

static bool is_reserved(const char *name)
{
	return !strncmp(name, PREFIX, strlen(PREFIX));
}

const char *owner_of_entry(const char *name)
{
	if (!is_reserved(name))
		return name;
	name += strlen(PREFIX);
	for (int part = SCALE; part < NAME_COUNT; part++)
		if (!strncmp(name, infixes[part], strlen(infixes[part])))
			return name + strlen(infixes[part]);
	return name;
}

/* Runs `step` on one tensor, in a scope of its own. */
static lt_status run_step(const char *op, entry_step *step, lt_dict *dict, const char *name,
			  const lt_tensor *x)
{
	char *names[NAME_COUNT];
	lt_scope scope = lt_scope_open();
	lt_status status;
	int made = 0;

	while (made < NAME_COUNT && asprintf(&names[made], PREFIX "%s%s", infixes[made], name) >= 0)
		made++;
	status = !x		   ? failed() :
		 made < NAME_COUNT ? fail(LT_ERR_MEMORY, NULL, "out of memory") :
				     step(dict, name, x, names);
	while (made)
		free(names[--made]);
	lt_scope_close(scope);
	return status ? safetensors_fail_for_tensor(op, name) : LT_OK;
}

static lt_status add_parts(lt_dict *dict, const char *name, const lt_tensor *x, char *const *names)
{
	const struct quantization *parts = quantization_of(x);
	char description[96];

	TRY(lt_dict_set(dict, name, x));
	if (!x->quantized || encodings[parts->encoding].scaling == SCALING_NONE)
		return LT_OK;
	snprintf(description, sizeof(description), "%s %" PRId64 " %" PRId64 " %d",
		 lt_encoding_of(x), row_length(&x->view->shape), parts->block,
		 (int)max64(lt_quantized_axis(x), 0));
	TRY(lt_dict_set_metadata(dict, names[DESCRIPTION], description));
	if (!parts->scale)
		return LT_OK;
	return lt_dict_set(dict, names[SCALE], lt_quantized_scale(x)) ?:
		       lt_dict_set(dict, names[ZERO_POINT], lt_quantized_zero_point(x));
}

static lt_status check_unreserved(const char *op, const char *name)
{
	if (is_reserved(name))
		return fail(LT_ERR_ARGUMENT, op,
			    "\"%.200s\" begins with " PREFIX ", which is reserved (rename it)",
			    name);
	return LT_OK;
}

lt_status split_quantized_entries(const char *op, const lt_dict *dict, lt_dict **split)
{
	bool has_quantized = false;

	*split = NULL;
	for (size_t i = 0; i < lt_dict_metadata_count(dict); i++)
		TRY(check_unreserved(op, lt_dict_metadata_key(dict, i)));
	for (size_t i = 0; i < lt_dict_count(dict); i++) {
		const lt_tensor *x = lt_dict_get(dict, lt_dict_name(dict, i));

		if (!x)
			return rename_error(op);
		TRY(check_unreserved(op, lt_dict_name(dict, i)));
		has_quantized |= x->quantized;
	}
	if (!has_quantized)
		return LT_OK;
	*split = lt_dict_new();
	for (size_t i = 0; *split && i < lt_dict_metadata_count(dict); i++) {
		const char *key = lt_dict_metadata_key(dict, i);

		if (lt_dict_set_metadata_bytes(*split, key, lt_dict_metadata(dict, key),
					       lt_dict_metadata_length(dict, key)))
			return rename_error(op);
	}
	for (size_t i = 0; *split && i < lt_dict_count(dict); i++) {
		const char *name = lt_dict_name(dict, i);

		TRY(run_step(op, add_parts, *split, name, lt_dict_get(dict, name)));
	}
	return *split ? LT_OK : rename_error(op);
}

static const lt_tensor *part_named(const lt_dict *dict, const char *name)
{
	return lt_dict_has(dict, name) ? lt_dict_get(dict, name) : LT_NONE;
}

static lt_status join_parts(lt_dict *dict, const char *name, const lt_tensor *values,
			    char *const *names)
{
	const char *description = lt_dict_metadata(dict, names[DESCRIPTION]);
	const char *next = strchrnul(description, ' ');
	char encoding[32], *end;
	int64_t numbers[3];

	snprintf(encoding, sizeof(encoding), "%.*s", (int)min64(next - description, 31),
		 description);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++, next = end) {
		numbers[i] = strtoll(next, &end, 10);
		if (end == next || *end != (i + 1 < ARRAY_SIZE(numbers) ? ' ' : '\0'))
			return fail(LT_ERR_FORMAT, NULL, "\"%.40s\" does not describe an encoding",
				    description);
	}
	return lt_dict_set(
		dict, name,
		lt_encoded_from(
			values, with_row_length(&values->view->shape, numbers[0]), encoding,
			part_named(dict, names[SCALE]), part_named(dict, names[ZERO_POINT]),
			LT_ENCODING(.block = numbers[1],
				    .axis = (int)max64(min64(numbers[2], LT_MAX_RANK), 0))));
}

/* Parts that do not fit together are a fault of the file, and not of the caller's arguments. */
static lt_status as_format_error(const char *op)
{
	lt_status status = failed();

	if (status == LT_ERR_ARGUMENT || status == LT_ERR_SHAPE || status == LT_ERR_INDEX)
		return fail(LT_ERR_FORMAT, op, "%s", lt_last_error()->text);
	return status;
}

lt_status join_quantized_entries(const char *op, lt_dict *dict)
{
	bool has_quantized = false;

	for (size_t i = 0; i < lt_dict_metadata_count(dict); i++) {
		const char *name = lt_dict_metadata_key(dict, i);

		if (!is_reserved(name))
			continue;
		name += strlen(PREFIX);
		if (run_step(op, join_parts, dict, name, lt_dict_get(dict, name)))
			return as_format_error(op);
		has_quantized = true;
	}
	if (has_quantized)
		dict_remove_if(dict, is_reserved);
	return LT_OK;
}

const char *owner_of_metadata(const char *key)
{
	return is_reserved(key) ? key + strlen(PREFIX) : NULL;
}

bool is_quantized_entry(const lt_dict *dict, const char *name)
{
	for (size_t i = 0; i < lt_dict_metadata_count(dict); i++) {
		const char *key = lt_dict_metadata_key(dict, i);

		if (is_reserved(key) && !strcmp(key + strlen(PREFIX), name))
			return true;
	}
	return false;
}
