/* SPDX-License-Identifier: MIT */
/* The bytes of a model or of its external data, in a file or in memory. */
#ifndef LT_ONNX_SOURCE_H
#define LT_ONNX_SOURCE_H

#include "onnx/arena.h"

struct span {
	size_t start, bytes;
};

/* A file is read and not mapped, so that another process that truncates it cannot raise SIGBUS. */
struct source {
	const char *memory; /* NULL for a file */
	size_t bytes;
	int fd;
	struct span window; /* the part of the file that `buffer` holds */
	char buffer[4096];
	/* These are the tensors that source_finish() will read, and their offsets in the file. */
	struct list waiting, offsets;
};

/* Opens a regular file. After a failure there is nothing to close. */
lt_status source_open(struct source *source, const char *path);
void source_close(struct source *source);

/* The span must lie inside the source. */
lt_status source_read(struct source *source, struct span span, void *data);

/*
 * Reads a whole tensor, perhaps not until source_finish(), which reads many at once on all the
 * threads. The tensor and the arena must last until then.
 */
lt_status source_fill(struct source *source, struct arena *arena, size_t start, lt_tensor *x);
lt_status source_finish(struct source *source);

/* Fails for an empty source, and for the text that Git LFS leaves in place of a large file. */
lt_status source_check(struct source *source);

/*
 * Opens the external data that a model names `location`. `folders` are the two in which it may lie,
 * with no links in their paths; the second may be NULL.
 */
lt_status source_open_external(struct source *source, char *const folders[2], const char *location);

#endif
