/* SPDX-License-Identifier: MIT */
/* What the tests of the file formats share. */
#ifndef LT_TESTS_FILES_H
#define LT_TESTS_FILES_H

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "system.h"

/* The start of a file, as u8. */
static inline lt_tensor *contents_of(const char *path)
{
	static char bytes[4096];
	FILE *file = fopen(path, "r");
	size_t count = fread(bytes, 1, sizeof(bytes), file);

	fclose(file);
	return lt_from_data(bytes, LT_SHAPE(count), LT_U8, NULL);
}

/* Replaces the file with `good`, but for one byte, which becomes one of `alphabet` or NUL. */
static inline void write_damaged(const char *path, const lt_tensor *good, const char *alphabet)
{
	lt_tensor *bad = lt_clone(good);
	char *bytes = lt_mutable_data(bad);

	bytes[random_int(0, lt_numel(bad) - 1)] = alphabet[random_int(0, strlen(alphabet))];
	unlink(path);
	write_file(path, bytes, lt_numel(bad));
}

#endif
