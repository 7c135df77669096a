/* SPDX-License-Identifier: MIT */
/* Loading named tensors: choosing the file in a folder, its format, and the names. */
#include "formats/load.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/error.h"
#include "core/options.h"
#include "core/util.h"
#include "formats/quantized_entries.h"

#define INDEX_SUFFIX ".safetensors.index.json"

lt_status check_all_found(const char *op, const struct load *load)
{
	const char *name;
	json_t *value;

	json_object_foreach(load->names, name, value)
		if (!lt_dict_has(load->dict, name) && !strcmp(name, owner_of_entry(name)))
			return fail(LT_ERR_ARGUMENT, op, "there is no tensor \"%.200s\"", name);
	return LT_OK;
}

static bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text);

	return length >= strlen(suffix) && !strcmp(text + length - strlen(suffix), suffix);
}

/* A header's length can look like a zip archive's mark, but then its upper half is 0. */
static bool is_npz(const struct input_file *file)
{
	return (!memcmp(file->start, "PK\3\4", 4) && file->start[4]) ||
	       !memcmp(file->start, "PK\5\6", 4);
}

/* An index is text, and a header's length has zeros. */
static bool is_index(const struct input_file *file, const char *path)
{
	return ends_with(path, ".json") &&
	       !memchr(file->start, 0, min64(file->bytes, sizeof(uint64_t)));
}

static lt_status load_file(const struct load *load, const char *path, bool is_any_format)
{
	struct input_file file;

	TRY(input_file_open(&file, load->verb, path, load->place, load->mode));
	if (is_any_format && is_index(&file, path))
		TRY(load_shards(load, &file, path));
	else if (is_any_format && is_npz(&file))
		TRY(load_npz(load, &file));
	else
		TRY(load_safetensors(load, &file));
	return check_all_found(file.op, load);
}

/* Returns how many of the folder's names end so, and copies one of them. */
static int find_in_folder(DIR *folder, const char *suffix, char *name)
{
	int count = 0;

	rewinddir(folder);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (*entry->d_name != '.' && ends_with(entry->d_name, suffix)) {
			snprintf(name, NAME_MAX + 1, "%s", entry->d_name);
			count++;
		}
	}
	return count;
}

static lt_status load_folder(const struct load *load, const char *path)
{
	DIR *folder = opendir(path);
	char name[NAME_MAX + 1], *file;
	struct file_op op;
	lt_status status;
	int count;

	name_file_op(&op, load->verb, path);
	if (!folder)
		return fail_errno_only(errno, op.text);
	count = find_in_folder(folder, INDEX_SUFFIX, name) ?:
			find_in_folder(folder, ".safetensors", name);
	closedir(folder);
	if (count != 1)
		return fail_errno(EISDIR, op.text, "the folder has %s",
				  count ? "several sets of safetensors (name one)" :
					  "no safetensors");
	if (asprintf(&file, "%s/%s", path, name) < 0)
		return fail(LT_ERR_MEMORY, op.text, "out of memory");
	status = load_file(load, file, true);
	free(file);
	return status;
}

static lt_status read_names(struct load *load, const lt_load_options *options)
{
	if (!options->names && !options->name_count)
		return LT_OK;
	if (check_length(load->verb, "name_count", options->name_count) ||
	    invalid_pointer(load->verb, "names", options->names))
		return failed();
	load->names = json_object();
	for (size_t i = 0; load->names && i < options->name_count; i++) {
		if (invalid_pointer(load->verb, "names", options->names[i]))
			return failed();
		if (json_object_set_nocheck(load->names, options->names[i], json_true()))
			return fail(LT_ERR_MEMORY, load->verb, "out of memory");
	}
	return load->names ? LT_OK : fail(LT_ERR_MEMORY, load->verb, "out of memory");
}

static lt_dict *finish(const struct load *load, lt_status status)
{
	json_decref(load->names);
	if (!status)
		return load->dict;
	lt_dict_free(load->dict);
	return NULL;
}

lt_dict *lt_load_dict(const char *path, const lt_placement *place, const lt_load_options *options)
{
	struct load load = { "load_dict", place };
	lt_load_options known = { 0 };
	struct stat facts;

	if (INVALID_ARG(load.verb, path) || READ_OPTIONS(load.verb, &known, options))
		return NULL;
	load.mode = known.mmap ? LOAD_MAP : LOAD_READ;
	load.dict = lt_dict_new();
	if (!load.dict || read_names(&load, &known))
		return finish(&load, failed());
	if (!stat(path, &facts) && S_ISDIR(facts.st_mode))
		return finish(&load, load_folder(&load, path));
	return finish(&load, load_file(&load, path, true));
}

static lt_dict *load_whole(struct load load, const char *path)
{
	if (INVALID_ARG(load.verb, path))
		return NULL;
	load.dict = lt_dict_new();
	return finish(&load, load.dict ? load_file(&load, path, false) : failed());
}

lt_dict *lt_load_safetensors(const char *path, const lt_placement *place)
{
	return load_whole((struct load){ "load_safetensors", place, LOAD_READ }, path);
}

lt_dict *lt_mmap_safetensors(const char *path, const lt_placement *place)
{
	return load_whole((struct load){ "mmap_safetensors", place, LOAD_MAP }, path);
}
