/* SPDX-License-Identifier: MIT */
/* Reading and filling the public structs whose first field is their size. */
#ifndef LT_CORE_OPTIONS_H
#define LT_CORE_OPTIONS_H

#include <libtensor/error.h>

/*
 * Copies the caller's struct, `given`, over `options`, which holds the defaults. NULL changes
 * nothing. A larger struct, from a later release's header, is accepted if its extra fields are 0.
 */
#define READ_OPTIONS(op, options, given) \
	read_options(op, options, sizeof(*(options)), 1 ? (given) : (options))

lt_status read_options(const char *op, void *options, size_t size, const void *given);

/*
 * Fills the caller's struct, `answer`, with as much of `known` as it has room for, and sets its
 * `size` to the number of bytes copied.
 */
#define WRITE_ANSWER(op, answer, known) \
	write_answer(op, #answer, answer, 1 ? (known) : (answer), sizeof(*(known)))

lt_status check_answer(const char *op, const char *name, const void *answer);
lt_status write_answer(const char *op, const char *name, void *answer, const void *known,
		       size_t size);

#endif
