/* SPDX-License-Identifier: MIT */
/* Quantized tensors as entries of a safetensors file. docs/quantization.md has the format. */
#ifndef LT_LIBTENSOR_FORMATS_QUANTIZED_ENTRIES_H
#define LT_LIBTENSOR_FORMATS_QUANTIZED_ENTRIES_H

#include <libtensor/dict.h>

/*
 * Sets `*split` to a new dict that also has each quantized tensor's further entries, or to NULL if
 * `dict` needs no change. The caller frees it, even on failure.
 */
lt_status split_quantized_entries(const char *op, const lt_dict *dict, lt_dict **split);

/* Undoes split_quantized_entries() in place. */
lt_status join_quantized_entries(const char *op, lt_dict *dict);

/* Returns the name of the tensor of which this entry is a part. That is `name` for most entries. */
const char *owner_of_entry(const char *name);

/* Returns the name of the quantized tensor that this metadata describes, or NULL. */
const char *owner_of_metadata(const char *key);

/* Returns whether the metadata in `dict` says that this entry holds a quantized tensor's codes. */
bool is_quantized_entry(const lt_dict *dict, const char *name);

#endif
