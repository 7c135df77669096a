/* SPDX-License-Identifier: MIT */
/*
 * The safetensors format: the header's length as a little-endian u64, the header, then the data.
 * The header is a JSON object that gives each tensor's dtype, shape and data_offsets, and may hold
 * text under __metadata__. The tensors cover the data exactly.
 */
#ifndef LT_FORMATS_SAFETENSORS_H
#define LT_FORMATS_SAFETENSORS_H

#include "core/dtype.h"

#define LENGTH_BYTES sizeof(uint64_t)
#define METADATA_NAME "__metadata__"

/* The format's limit; and one on the parser's memory, which allows about 250,000 tensors. */
#define MAX_HEADER_BYTES 100000000
#define MAX_HEADER_VALUES (1 << 21)

extern const char *const safetensors_dtype_names[DTYPE_COUNT];

/* Checks both limits without parsing. Saving does too, so that what is saved can be loaded. */
lt_status safetensors_measure_header(const char *op, const char *header, uint64_t bytes,
				     size_t *values);
lt_status safetensors_check_header(const char *op, uint64_t bytes, size_t values);

/* Puts the file and the tensor in front of an error that another layer has recorded. */
lt_status safetensors_blame(const char *op, const char *name);

#endif
