/* SPDX-License-Identifier: MIT */
/* What the loaders need of a dict beyond its public functions. */
#ifndef LT_CORE_DICT_H
#define LT_CORE_DICT_H

#include <libtensor/dict.h>

/* Adds an entry without a tensor: lt_dict_get() fails on it, and names the file's `dtype`. */
lt_status dict_add_unsupported(lt_dict *dict, const char *name, const char *dtype);

/* Removes the tensors and the metadata whose names match. It cannot fail. */
void dict_remove_if(lt_dict *dict, bool (*matches)(const char *name));

#endif
