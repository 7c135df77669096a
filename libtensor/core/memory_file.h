/* SPDX-License-Identifier: MIT */
/*
 * A FILE that writes to memory on the heap. We cannot use glibc's open_memstream(), which drops the
 * output and reports no error when memory runs out.
 */
#ifndef LT_CORE_MEMORY_FILE_H
#define LT_CORE_MEMORY_FILE_H

#include <stdio.h>

struct memory_file {
	char *data;
	size_t bytes, room;
};

/* Returns NULL if memory has run out. */
FILE *memory_file_open(struct memory_file *file);

/* Returns all that was written, as a string that the caller frees, or NULL if memory ran out. */
char *memory_file_close(struct memory_file *file, FILE *out);

#endif
