/* SPDX-License-Identifier: MIT */
/*
 * The safetensors format: the header's length as a little-endian u64, the header, then the data.
 * The header is a JSON object that gives each tensor's dtype, shape and data_offsets, and may hold
 * text under __metadata__. The tensors cover the data exactly.
 */
#ifndef LT_FORMATS_SAFETENSORS_H
#define LT_FORMATS_SAFETENSORS_H

#include "core/dtype.h"
#include "formats/input_file.h"

#define LENGTH_BYTES sizeof(uint64_t)
#define METADATA_NAME "__metadata__"

/*
 * The limit on bytes is the format's own. The limit on values bounds the parser's memory, and
 * allows about 250,000 tensors.
 */
#define MAX_HEADER_BYTES 100000000
#define MAX_HEADER_VALUES (1 << 21)

extern const char *const safetensors_dtype_names[DTYPE_COUNT];

/*
 * These check both limits without parsing; safetensors_measure_header() counts the values first.
 * Saving checks them too, so that every saved file can be loaded.
 */
lt_status safetensors_measure_header(const char *op, const char *header, uint64_t bytes,
				     size_t *values);
lt_status safetensors_check_header(const char *op, uint64_t bytes, size_t values);

/* Puts the file's and the tensor's names in front of an error that another layer has recorded. */
lt_status safetensors_fail_for_tensor(const char *op, const char *name);

lt_status safetensors_locate(struct input_file *file, const char *name, lt_stored_tensor *stored);

#endif
