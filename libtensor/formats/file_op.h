/* SPDX-License-Identifier: MIT */
/* How the errors of a call on a file begin. */
#ifndef LT_FORMATS_FILE_OP_H
#define LT_FORMATS_FILE_OP_H

#include <limits.h>
#include <stdio.h>

/*
 * This is the `op` that the functions in this folder put in their errors, such as `load_safetensors
 * "weights.safetensors"`.
 */
struct file_op {
	char text[PATH_MAX + 32];
};

static inline void name_file_op(struct file_op *op, const char *verb, const char *path)
{
	snprintf(op->text, sizeof(op->text), "%s \"%.*s\"", verb, PATH_MAX, path);
}

#endif
