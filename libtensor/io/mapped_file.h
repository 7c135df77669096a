/* SPDX-License-Identifier: MIT */
/* A file in private memory, which lasts as long as the tensors over it. */
#ifndef LT_IO_MAPPED_FILE_H
#define LT_IO_MAPPED_FILE_H

#include <stdatomic.h>

#include <libtensor/create.h>

struct mapped_file {
	atomic_long references;
	char *data;
	size_t bytes;		   /* never 0 */
	const lt_placement *place; /* the loader's; for mapped_file_tensor() */
	bool can_wrap;
};

/* `place` says where the file's tensors are to go. */
struct mapped_file *mapped_file_open(const char *op, const char *path, const lt_placement *place);
void mapped_file_release(struct mapped_file *file);

/* What the first bytes suggest that the file is, such as "a gzip file (unpack it)"; or NULL. */
const char *mapped_file_guess_kind(const struct mapped_file *file);

/* The row-major elements at `offset`: in place if they are aligned and placed right, or a copy. */
lt_tensor *mapped_file_tensor(struct mapped_file *file, size_t offset, const lt_shape *shape,
			      lt_dtype dtype);

#endif
