/* SPDX-License-Identifier: MIT */
/*
 * NumPy's npy format: a mark, a major and a minor version, the header's length (a little-endian u16
 * in version 1, and a u32 later), the header, then the elements. The header is a Python literal:
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
 */
#ifndef LT_FORMATS_NPY_H
#define LT_FORMATS_NPY_H

#include "core/dtype.h"
#include "core/shape.h"

#define NPY_MARK "\x93NUMPY"
#define NPY_MARK_BYTES 6
#define NPY_LENGTH_OFFSET 8
#define NPY_MAX_HEADER_BYTES (1 << 20)

struct npy_header {
	lt_dtype dtype;
	bool big_endian, fortran_order;
	lt_shape shape;
};

/* Such as "f4"; NULL for a dtype that NumPy lacks. */
extern const char *const npy_dtype_codes[DTYPE_COUNT];

/* The shape that it gives is valid. */
lt_status npy_parse_header(const char *op, const char *text, size_t bytes,
			   struct npy_header *header);

#endif
