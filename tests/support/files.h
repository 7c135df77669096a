/* SPDX-License-Identifier: MIT */
/* What the tests of the file formats share. */
#ifndef LT_TESTS_FILES_H
#define LT_TESTS_FILES_H

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "system.h"

/* Returns the first 4096 bytes of a file, as u8. */
static inline lt_tensor *contents_of(const char *path)
{
	static char bytes[4096];
	FILE *file = fopen(path, "r");
	size_t count = fread(bytes, 1, sizeof(bytes), file);

	fclose(file);
	return lt_from_data(bytes, LT_SHAPE(count), LT_U8, NULL);
}

/* Each program defines this as the path that its tests use. */
extern const char *file_name;

static inline bool is_npy(const char *path)
{
	return strstr(path, ".npy");
}

/* Saves one tensor: as npy if the path says so, and otherwise as safetensors under the name "x". */
static inline lt_status save_x(const char *path, const lt_tensor *x)
{
	lt_dict *dict = lt_dict_new();
	lt_status status = is_npy(path)		     ? lt_save_npy(path, x) :
			   lt_dict_set(dict, "x", x) ?:
						       lt_save_safetensors(path, dict);

	lt_dict_free(dict);
	return status;
}

/* Loads what save_x() saves. The tensor belongs to the caller's scope, and outlives its dict. */
static inline lt_tensor *load_x(const char *path, const lt_placement *place)
{
	lt_dict *dict;
	lt_tensor *x;

	if (is_npy(path))
		return lt_load_npy(path, place);
	dict = lt_load_safetensors(path, place);
	x = lt_detach(lt_dict_get(dict, "x"));
	lt_dict_free(dict);
	return x;
}

static inline bool is_mapped(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096];
	bool found = false;

	while (fgets(line, sizeof(line), maps))
		found |= strstr(line, file_name) != NULL;
	fclose(maps);
	return found;
}

static inline void assert_load_fails(lt_status status, const char *cause)
{
	assert_null(load_x(file_name, NULL));
	assert_non_null(strstr(lt_error_message(), file_name));
	assert_refused(NULL, status, cause);
	assert_false(is_mapped());
}

/*
 * Changes one byte of the file to one of `alphabet` or to NUL, in many ways. Each load must fail
 * with an error, or give a readable tensor of `bytes` bytes.
 */
static inline void assert_damage_is_survived(const char *alphabet, int64_t bytes)
{
	lt_tensor *good = contents_of(file_name);

	for (int i = 0; i < 1000; i++) {
		lt_tensor *bad = lt_clone(good), *x;
		char *text = lt_mutable_data(bad);

		text[random_int(0, lt_numel(bad) - 1)] = alphabet[random_int(0, strlen(alphabet))];
		unlink(file_name);
		write_file(file_name, text, lt_numel(bad));
		lt_error_clear();
		x = load_x(file_name, NULL);
		if (x)
			assert_int_equal(lt_nbytes(lt_clone(x)), bytes);
		else
			assert_int_not_equal(lt_error_status(), LT_OK);
	}
}

#endif
