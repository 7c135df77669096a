/* SPDX-License-Identifier: MIT */
/*
 * An npy file holds a magic string, a major and a minor version, the header's length (a
 * little-endian u16 in version 1, and a u32 later), the header, and then the elements. The header
 * is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
 */
#ifndef LT_FORMATS_NPY_H
#define LT_FORMATS_NPY_H

#include "core/dtype.h"
#include "core/shape.h"
#include "formats/input_file.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_MAGIC_BYTES 6
#define NPY_LENGTH_OFFSET 8
#define NPY_MAX_HEADER_BYTES (1 << 20)

struct npy_header {
	lt_dtype dtype;
	bool big_endian, fortran_order;
	lt_shape shape;
};

/* This holds NumPy's code for each dtype, such as "f4", or NULL if NumPy lacks the dtype. */
extern const char *const npy_dtype_codes[DTYPE_COUNT];

/* After success, the header's shape is valid. */
lt_status npy_parse_header(const char *op, const char *text, size_t bytes,
			   struct npy_header *header);

lt_status npy_locate(const struct input_file *file, lt_stored_tensor *stored);

/*
 * Column-major elements are the row-major ones of the reversed shape. npy_stored_shape() gives the
 * shape in which to read them, and npy_in_order() then a view with the array's own.
 */
lt_shape npy_stored_shape(const lt_stored_tensor *stored);
lt_tensor *npy_in_order(const lt_tensor *x, const lt_stored_tensor *stored);

/* The preamble is all that precedes the elements. `text` has room for the longest shape. */
struct npy_preamble {
	char text[512];
	size_t bytes;
};

lt_status npy_describe(const char *op, const lt_tensor *x, struct npy_preamble *preamble);

#endif
