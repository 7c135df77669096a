/* SPDX-License-Identifier: MIT */
/* Quantized tensors in a format that has only plain ones. The tensor NAME is stored as its values.
 * The metadata "__encoding__.NAME" has its encoding, the length of its rows, its block and its
 * axis, with spaces between them. An affine encoding adds the tensors "__encoding__.scale.NAME" and
 * "__encoding__.zero_point.NAME". */
#ifndef LT_LIBTENSOR_FORMATS_QUANTIZED_ENTRIES_H
#define LT_LIBTENSOR_FORMATS_QUANTIZED_ENTRIES_H

#include <libtensor/dict.h>

/*
 * Sets `*plain` to a new dict that has the parts in place of each quantized tensor, or to NULL if
 * `dict` needs no change. The caller frees it, even on failure.
 */
lt_status split_quantized_entries(const char *op, const lt_dict *dict, lt_dict **plain);

/* Undoes split_quantized_entries() in place. */
lt_status join_quantized_entries(const char *op, lt_dict *dict);

#endif
