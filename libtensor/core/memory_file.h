/* SPDX-License-Identifier: MIT */
/* Printing into the heap. glibc's open_memstream() drops what it has no room for, with no error. */
#ifndef LT_CORE_MEMORY_FILE_H
#define LT_CORE_MEMORY_FILE_H

#include <stdio.h>

struct memory_file {
	char *data;
	size_t bytes, room;
};

/* NULL if memory ran out. */
FILE *memory_file_open(struct memory_file *file);

/* All that was written and a NUL, for the caller to free; or NULL if memory ran out. */
char *memory_file_close(struct memory_file *file, FILE *out);

#endif
