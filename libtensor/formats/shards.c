/* SPDX-License-Identifier: MIT */
/*
 * Loading safetensors in shards. Their index is a JSON object, whose "weight_map" gives each
 * tensor's file in the index's folder.
 */
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "formats/json_text.h"
#include "formats/load.h"
#include "formats/safetensors.h"

static json_t *read_index(const struct input_file *file)
{
	size_t skipped = strncmp(file->start, "\xef\xbb\xbf", 3) ? 0 : 3;
	size_t bytes = file->bytes - skipped;
	char *text = safetensors_check_header(file->op, bytes, 0) ?
			     NULL :
			     input_file_read(file, skipped, bytes);
	json_t *index = text ? parse_json_object(file->op, "index", text, bytes) : NULL;

	free(text);
	return index;
}

/* Sets a member of `shards` for each file that has a wanted tensor, with those tensors' names. */
static lt_status group_by_file(const char *op, const struct load *load, json_t *map, json_t *shards)
{
	const char *name;
	json_t *value;

	if (!json_is_object(map))
		return fail(LT_ERR_FORMAT, op, "not an index of shards: it has no \"weight_map\"");
	json_object_foreach(map, name, value) {
		const char *file = json_string_value(value);

		if (!file || strlen(file) != json_string_length(value) || strchr(file, '/'))
			return fail(LT_ERR_FORMAT, op,
				    "the shard of \"%.200s\" is not a file's name in the index's "
				    "folder",
				    name);
		if (!is_wanted(load, name))
			continue;
		if ((!json_object_get(shards, file) &&
		     json_object_set_new(shards, file, json_object())) ||
		    json_object_set(json_object_get(shards, file), name, json_true()))
			return fail(LT_ERR_MEMORY, op, "out of memory");
	}
	return LT_OK;
}

static lt_status load_shard(const struct load *load, const char *index_path, const char *name)
{
	const char *slash = strrchr(index_path, '/');
	struct input_file file;
	lt_status status;
	char *path;

	if (asprintf(&path, "%.*s%s", slash ? (int)(slash + 1 - index_path) : 0, index_path, name) <
	    0)
		return fail(LT_ERR_MEMORY, load->verb, "out of memory");
	status = input_file_open(&file, load->verb, path, load->place, load->mode);
	free(path);
	return status ?: load_safetensors(load, &file) ?: check_all_found(file.op, load);
}

lt_status load_shards(const struct load *load, struct input_file *index, const char *path)
{
	json_t *root = read_index(index), *shards = json_object();
	lt_status status = input_file_close(index, root ? LT_OK : failed());
	struct load part = *load;
	const char *name;

	if (!status)
		status =
			group_by_file(index->op, load, json_object_get(root, "weight_map"), shards);
	json_object_foreach(shards, name, part.names)
		status = status ?: load_shard(&part, path, name);
	json_decref(shards);
	json_decref(root);
	return status;
}
