/* SPDX-License-Identifier: MIT */
/* Replacing a file so that its path always holds the old contents or the whole new ones. */
#ifndef LT_FORMATS_ATOMIC_FILE_H
#define LT_FORMATS_ATOMIC_FILE_H

#include <limits.h>

#include <libtensor/error.h>

struct atomic_file {
	const char *op;
	int folder, fd;
	char name[NAME_MAX + 1];
	char temporary_name[32]; /* "" while the new file has none */
};

/*
 * Creates a file of `bytes` beside the file at `path`, or beside the target of a symbolic link
 * there. The new file gets the old file's mode. After success, atomic_file_close() must follow.
 */
lt_status atomic_file_open(struct atomic_file *file, const char *op, const char *path,
			   int64_t bytes);

lt_status atomic_file_write(struct atomic_file *file, const void *data, size_t bytes);

/* If `status` is LT_OK, makes the new file durable and puts it in place; otherwise discards it. */
lt_status atomic_file_close(struct atomic_file *file, lt_status status);

#endif
