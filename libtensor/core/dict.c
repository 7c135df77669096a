/* SPDX-License-Identifier: MIT */
/* Named tensors and metadata: two tables that keep their order. */
#include "core/dict.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include <libtensor/scope.h>

#include "core/error.h"

struct entry {
	json_t *name;
	void *value;
	/* If a tensor's `value` is NULL, this is the dtype in its file, which we cannot load. */
	json_t *unsupported_dtype;
};

struct table {
	/*
	 * Maps names to positions. Jansson seeds its hash, so a file cannot choose names that
	 * collide.
	 */
	json_t *positions;
	struct entry *entries;
	size_t count, room;
};

struct lt_dict {
	struct table tensors;  /* Its values are tensors. */
	struct table metadata; /* Its values are JSON strings. */
};

static json_t *copy_text(const char *op, const char *what, const char *text, size_t bytes)
{
	json_error_t error;
	json_t *copy = json_pack_ex(&error, 0, "s%", text, bytes);

	if (copy)
		return copy;
	if (json_error_code(&error) == json_error_invalid_utf8)
		return fail_null(LT_ERR_ARGUMENT, op, "`%s` is not UTF-8", what);
	return fail_null(LT_ERR_MEMORY, op, "out of memory");
}

static struct entry *find(const struct table *table, const char *name)
{
	json_t *position = json_object_get(table->positions, name);

	return position ? &table->entries[json_integer_value(position)] : NULL;
}

static bool make_room(struct table *table)
{
	size_t room = table->room ? 2 * table->room : 16;
	struct entry *entries;

	if (table->entries && table->count < table->room)
		return true;
	entries = reallocarray(table->entries, room, sizeof(*entries));
	if (!entries)
		return false;
	table->entries = entries;
	table->room = room;
	return true;
}

/* Returns the entry with that name. One that has to be added has a NULL value. */
static struct entry *find_or_add(const char *op, struct table *table, const char *what,
				 const char *name)
{
	struct entry *entry = find(table, name);
	json_t *copy;

	if (entry)
		return entry;
	copy = copy_text(op, what, name, strlen(name));
	if (!copy)
		return NULL;
	if (!make_room(table) ||
	    json_object_set_new_nocheck(table->positions, name, json_integer(table->count))) {
		json_decref(copy);
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	}
	entry = &table->entries[table->count++];
	*entry = (struct entry){ .name = copy };
	return entry;
}

static const char *name_at(const char *op, const struct table *table, size_t position)
{
	if (position >= table->count)
		return fail_null(LT_ERR_INDEX, op, "`position` %zu is out of range for %zu entries",
				 position, table->count);
	return json_string_value(table->entries[position].name);
}

static void free_entry(const struct entry *entry, bool is_tensor)
{
	if (is_tensor)
		lt_release(entry->value);
	else
		json_decref(entry->value);
	json_decref(entry->name);
	json_decref(entry->unsupported_dtype);
}

static void free_table(struct table *table, bool has_tensors)
{
	for (size_t i = 0; i < table->count; i++)
		free_entry(&table->entries[i], has_tensors);
	free(table->entries);
	json_decref(table->positions);
}

lt_dict *lt_dict_new(void)
{
	lt_dict *dict = calloc(1, sizeof(*dict));

	if (dict) {
		dict->tensors.positions = json_object();
		dict->metadata.positions = json_object();
		if (dict->tensors.positions && dict->metadata.positions)
			return dict;
	}
	lt_dict_free(dict);
	return fail_null(LT_ERR_MEMORY, "dict_new", "out of memory");
}

void lt_dict_free(lt_dict *dict)
{
	if (!dict)
		return;
	free_table(&dict->tensors, true);
	free_table(&dict->metadata, false);
	free(dict);
}

lt_status lt_dict_set(lt_dict *dict, const char *name, const lt_tensor *tensor)
{
	const char *op = "dict_set";
	struct entry *entry;
	lt_tensor *old;

	if (INVALID_ARG(op, dict) || INVALID_ARG(op, name) || INVALID_HANDLE(op, tensor))
		return failed();
	entry = find_or_add(op, &dict->tensors, "name", name);
	if (!entry)
		return failed();
	old = entry->value;
	entry->value = lt_retain(tensor);
	lt_release(old);
	return LT_OK;
}

lt_status dict_add_unsupported(lt_dict *dict, const char *name, const char *dtype)
{
	const char *op = "dict_set";
	struct entry *entry = find_or_add(op, &dict->tensors, "name", name);

	if (entry)
		entry->unsupported_dtype = copy_text(op, "dtype", dtype, strlen(dtype));
	return entry && entry->unsupported_dtype ? LT_OK : failed();
}

static void remove_if(struct table *table, bool (*matches)(const char *name), bool has_tensors)
{
	size_t kept = 0;

	for (size_t i = 0; i < table->count; i++) {
		const struct entry *entry = &table->entries[i];
		const char *name = json_string_value(entry->name);

		if (!matches(name)) {
			json_integer_set(json_object_get(table->positions, name), (json_int_t)kept);
			table->entries[kept++] = *entry;
			continue;
		}
		json_object_del(table->positions, name);
		free_entry(entry, has_tensors);
	}
	table->count = kept;
}

void dict_remove_if(lt_dict *dict, bool (*matches)(const char *name))
{
	remove_if(&dict->tensors, matches, true);
	remove_if(&dict->metadata, matches, false);
}

bool lt_dict_has(const lt_dict *dict, const char *name)
{
	return !INVALID_ARG("dict_has", dict) && !INVALID_ARG("dict_has", name) &&
	       find(&dict->tensors, name);
}

lt_tensor *lt_dict_get(const lt_dict *dict, const char *name)
{
	struct entry *entry;

	if (INVALID_ARG("dict_get", dict) || INVALID_ARG("dict_get", name))
		return NULL;
	entry = find(&dict->tensors, name);
	if (!entry)
		return fail_null(LT_ERR_INDEX, "dict_get", "no tensor is named \"%s\"", name);
	if (!entry->value)
		return fail_null(LT_ERR_DTYPE, "dict_get",
				 "tensor \"%.200s\" has the unsupported dtype \"%.40s\"", name,
				 json_string_value(entry->unsupported_dtype));
	return entry->value;
}

size_t lt_dict_count(const lt_dict *dict)
{
	return INVALID_ARG("dict_count", dict) ? 0 : dict->tensors.count;
}

const char *lt_dict_name(const lt_dict *dict, size_t position)
{
	return INVALID_ARG("dict_name", dict) ? NULL :
						name_at("dict_name", &dict->tensors, position);
}

static lt_status set_metadata(const char *op, lt_dict *dict, const char *key, const char *value,
			      size_t bytes)
{
	struct entry *entry;
	json_t *copy;

	if (INVALID_ARG(op, dict) || INVALID_ARG(op, key) || INVALID_ARG(op, value))
		return failed();
	copy = copy_text(op, "value", value, bytes);
	entry = copy ? find_or_add(op, &dict->metadata, "key", key) : NULL;
	if (!entry) {
		json_decref(copy);
		return failed();
	}
	json_decref(entry->value);
	entry->value = copy;
	return LT_OK;
}

lt_status lt_dict_set_metadata(lt_dict *dict, const char *key, const char *value)
{
	return set_metadata("dict_set_metadata", dict, key, value,
			    value && (const void *)value != LT_NONE ? strlen(value) : 0);
}

lt_status lt_dict_set_metadata_bytes(lt_dict *dict, const char *key, const char *value,
				     size_t length)
{
	const char *op = "dict_set_metadata_bytes";

	return CHECK_LENGTH(op, length) ?: set_metadata(op, dict, key, value, length);
}

size_t lt_dict_metadata_length(const lt_dict *dict, const char *key)
{
	struct entry *entry;

	if (INVALID_ARG("dict_metadata_length", dict) || INVALID_ARG("dict_metadata_length", key))
		return 0;
	entry = find(&dict->metadata, key);
	return entry ? json_string_length(entry->value) : 0;
}

const char *lt_dict_metadata(const lt_dict *dict, const char *key)
{
	struct entry *entry;

	if (INVALID_ARG("dict_metadata", dict) || INVALID_ARG("dict_metadata", key))
		return NULL;
	entry = find(&dict->metadata, key);
	return entry ? json_string_value(entry->value) : NULL;
}

size_t lt_dict_metadata_count(const lt_dict *dict)
{
	return INVALID_ARG("dict_metadata_count", dict) ? 0 : dict->metadata.count;
}

const char *lt_dict_metadata_key(const lt_dict *dict, size_t position)
{
	const char *op = "dict_metadata_key";

	return INVALID_ARG(op, dict) ? NULL : name_at(op, &dict->metadata, position);
}
