/* SPDX-License-Identifier: MIT */
/* A file that tensors are read or mapped from. */
#ifndef LT_FORMATS_INPUT_FILE_H
#define LT_FORMATS_INPUT_FILE_H

#include <time.h>

#include <libtensor/create.h>
#include <libtensor/io.h>

#include "formats/file_op.h"

enum load_mode { LOAD_READ, LOAD_MAP };

struct input_file {
	const char *op;
	size_t bytes;	/* never 0 */
	char start[32]; /* the first bytes, and zeros past the file's end */
	/* If this is set there is no open file, and only input_file_read() may be called. */
	lt_read_function *read;
	void *context;
	int fd;
	struct device *device; /* the one that the placement means */

	/* The remaining fields are private to input_file.c. */
	struct file_op op_text;
	struct timespec modified;
	const lt_placement *place;
	struct mapping *mapping; /* NULL unless tensors are to lie in the file's own pages */
	struct read_request *requests;
	size_t request_count, request_room;
	bool gives_no_advice; /* The size of the pages is left to the tensors' owner. */
};

/*
 * Opens `path` for the public function `verb`. `place` says where the file's tensors are to go.
 * After success, input_file_close() must follow.
 */
lt_status input_file_open(struct input_file *file, const char *verb, const char *path,
			  const lt_placement *place, enum load_mode mode);

/* Guesses the format from the first bytes, and returns a phrase such as "a gzip file", or NULL. */
const char *input_file_guess_kind(const struct input_file *file);

/* Returns a copy of a part of the file, which the caller frees. */
char *input_file_read(const struct input_file *file, size_t offset, size_t bytes);

/*
 * Makes a tensor for the row-major elements at `offset`. Its values may be read as late as
 * input_file_close(), so the tensor must live until then. An error from here does not name the
 * file.
 */
lt_tensor *input_file_tensor(struct input_file *file, size_t offset, const lt_shape *shape,
			     lt_dtype dtype, bool big_endian);

/*
 * If `status` is LT_OK, fills the tensors, and fails if the file has changed since it was opened.
 */
lt_status input_file_close(struct input_file *file, lt_status status);

#endif
