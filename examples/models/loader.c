/* SPDX-License-Identifier: MIT */
/* Reading a weights file, and checking that it has exactly the model's tensors. */
#include "loader.h"

#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../common.h"

const char *format_name(char *name, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(name, MAX_NAME, format, arguments);
	va_end(arguments);
	return name;
}

lt_tensor *read_weight(struct loader *loader, const char *name, lt_shape shape)
{
	lt_tensor *x;
	lt_dtype dtype;

	if (!lt_dict_has(loader->file, name))
		errx(EXIT_FAILURE, "%s: tensor \"%s\" is missing", loader->path, name);
	x = lt_dict_get(loader->file, name);
	require(x);
	dtype = lt_dtype_of(x);
	if (dtype != LT_F32 && dtype != LT_F16 && dtype != LT_BF16 && dtype != LT_F64)
		errx(EXIT_FAILURE, "%s: tensor \"%s\" is %s, not a float", loader->path, name,
		     lt_dtype_name(dtype));
	if (lt_ndim(x) != shape.ndim || !lt_numel(x))
		errx(EXIT_FAILURE, "%s: tensor \"%s\" must have %d axes, none of them empty",
		     loader->path, name, shape.ndim);
	for (int axis = 0; axis < shape.ndim; axis++)
		if (shape.dims[axis] != -1 && shape.dims[axis] != lt_dim(x, axis))
			errx(EXIT_FAILURE,
			     "%s: axis %d of tensor \"%s\" is %" PRId64 " long, not %" PRId64,
			     loader->path, axis, name, lt_dim(x, axis), shape.dims[axis]);
	skip_weight(loader, name);
	x = lt_cast(x, LT_F32);
	require(x);
	return x;
}

void skip_weight(struct loader *loader, const char *name)
{
	require(!lt_dict_set_metadata(loader->seen, name, ""));
}

lt_tensor *keep_weight(struct loader *loader, const lt_tensor *x)
{
	const char *name = NAMED("%zu", lt_dict_count(loader->kept));
	bool freezes = loader->weights == WEIGHTS_COPIED;
	lt_tensor *kept = lt_to(lt_contiguous(x), LT_F32, LT_PLACE(.device = loader->device));

	require((!freezes || !lt_freeze(kept)) && !lt_dict_set(loader->kept, name, kept));
	return lt_dict_get(loader->kept, name);
}

/*
 * A deeper model of the same family has all the right tensors and more, and would give wrong
 * answers.
 */
static void check_nothing_is_left(const struct loader *loader, const char *model)
{
	for (size_t i = 0; i < lt_dict_count(loader->file); i++)
		if (!lt_dict_metadata(loader->seen, lt_dict_name(loader->file, i)))
			errx(EXIT_FAILURE, "%s: tensor \"%s\" is no part of %s", loader->path,
			     lt_dict_name(loader->file, i), model);
}

struct model *model_load(const char *name, const char *path, const char *device,
			 enum weights weights)
{
	static const struct {
		const char *name;
		struct model *(*load)(struct loader *loader);
	} known[] = { { "minilm", load_minilm }, { "resnet18", load_resnet18 } };
	struct loader loader = { path, device, weights };
	struct model *model;
	lt_scope scope;
	size_t i = 0;

	while (strcmp(name, known[i].name))
		if (++i == sizeof(known) / sizeof(*known))
			errx(EXIT_FAILURE, "there is no model \"%s\" (try " MODEL_NAMES ")", name);
	scope = lt_scope_open();
	loader.file = (weights == WEIGHTS_MAPPED ? lt_mmap_safetensors : lt_load_safetensors)(
		path, LT_PLACE(.device = "cpu"));
	loader.seen = lt_dict_new();
	loader.kept = lt_dict_new();
	require(loader.file && loader.seen && loader.kept);
	model = known[i].load(&loader);
	model->name = known[i].name;
	model->tensors = loader.kept;
	check_nothing_is_left(&loader, name);
	lt_dict_free(loader.seen);
	lt_dict_free(loader.file);
	lt_scope_close(scope);
	lt_memory_trim("cpu"); /* the temporaries were as large as the weights */
	return model;
}

void model_free(struct model *model)
{
	lt_dict_free(model->tensors);
	free(model);
}
