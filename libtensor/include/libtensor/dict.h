/* SPDX-License-Identifier: MIT */
/* Named tensors with text metadata: what a weights file holds. */
#ifndef LIBTENSOR_DICT_H
#define LIBTENSOR_DICT_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/* Entries keep the order in which they were first set. Any number of threads may read at once. */
typedef struct lt_dict lt_dict;

LT_API lt_dict *lt_dict_new(void);
LT_API void lt_dict_free(lt_dict *dict);

/* Adds or replaces an entry, and retains the tensor. Names are UTF-8. */
LT_API lt_status lt_dict_set(lt_dict *dict, const char *name, const lt_tensor *tensor);
LT_API bool lt_dict_has(const lt_dict *dict, const char *name);

/*
 * Returns a borrowed tensor, which is valid until the entry is replaced or the dict is freed. An
 * unknown name is an error, and so is a file's tensor whose dtype the library lacks.
 */
LT_API lt_tensor *lt_dict_get(const lt_dict *dict, const char *name);

/* These give the number of entries, and the name at each position. A name is borrowed. */
LT_API size_t lt_dict_count(const lt_dict *dict);
LT_API const char *lt_dict_name(const lt_dict *dict, size_t position);

/*
 * These set, get and list the metadata, which is UTF-8 text. An unknown key gives NULL, and is not
 * an error.
 */
LT_API lt_status lt_dict_set_metadata(lt_dict *dict, const char *key, const char *value);
LT_API const char *lt_dict_metadata(const lt_dict *dict, const char *key);
LT_API size_t lt_dict_metadata_count(const lt_dict *dict);
LT_API const char *lt_dict_metadata_key(const lt_dict *dict, size_t position);

/*
 * Use these for a value that may hold null characters; `length` counts its bytes. The length for an
 * unknown key is 0.
 */
LT_API lt_status lt_dict_set_metadata_bytes(lt_dict *dict, const char *key, const char *value,
					    size_t length);
LT_API size_t lt_dict_metadata_length(const lt_dict *dict, const char *key);

LT_END_DECLS

#endif
