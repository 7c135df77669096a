/* SPDX-License-Identifier: MIT */
/* What the loaders of named tensors share. */
#ifndef LT_FORMATS_LOAD_H
#define LT_FORMATS_LOAD_H

#include <jansson.h>

#include "formats/input_file.h"

struct load {
	const char *verb; /* the public function */
	const lt_placement *place;
	enum load_mode mode;
	json_t *names; /* an object whose keys are the tensors to load, or NULL for all */
	lt_dict *dict; /* receives the tensors */
};

static inline bool is_wanted(const struct load *load, const char *name)
{
	return !load->names || json_object_get(load->names, name);
}

/* Each adds the wanted tensors that the file has. It closes the file. */
lt_status load_safetensors(const struct load *load, struct input_file *file);
lt_status load_npz(const struct load *load, struct input_file *file);
lt_status load_shards(const struct load *load, struct input_file *index, const char *path);

/* Fails unless the dict has each of the wanted names. */
lt_status check_all_found(const char *op, const struct load *load);

#endif
