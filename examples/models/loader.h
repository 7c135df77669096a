/* SPDX-License-Identifier: MIT */
/* A loader gives a model its weights. A failure ends the program with a message. */
#ifndef EXAMPLES_LOADER_H
#define EXAMPLES_LOADER_H

#include "model.h"

struct loader {
	const char *path, *device;
	enum weights weights;
	lt_dict *file, *seen, *kept;
};

/* Formats a name as printf() does. The string is valid until the end of the enclosing block. */
#define NAMED(...) format_name((char[MAX_NAME]){ 0 }, __VA_ARGS__)
#define MAX_NAME 128
__attribute__((format(printf, 2, 3))) const char *format_name(char *name, const char *format, ...);

/*
 * Returns the file's float tensor `name` as f32 on the host. It must have that shape, in which an
 * extent of -1 matches any extent but 0.
 */
lt_tensor *read_weight(struct loader *loader, const char *name, lt_shape shape);

/* Lets the file have a tensor that the model has no use for. */
void skip_weight(struct loader *loader, const char *name);

/*
 * Returns `x` as a contiguous f32 tensor on the model's device, which lasts as long as the model.
 */
lt_tensor *keep_weight(struct loader *loader, const lt_tensor *x);

struct model *load_minilm(struct loader *loader);
struct model *load_resnet18(struct loader *loader);

#endif
