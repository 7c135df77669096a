/* SPDX-License-Identifier: MIT */
/* Saving npy: version 1.0, row-major, little-endian, with the data aligned to a cache line. */
#include <libtensor/io.h>

#include <inttypes.h>
#include <string.h>

#include <libtensor/query.h>

#include "core/error.h"
#include "core/util.h"
#include "formats/elements.h"
#include "formats/file_op.h"
#include "formats/npy.h"

#define HEADER_OFFSET (NPY_LENGTH_OFFSET + sizeof(uint16_t))

#define APPEND(preamble, ...)                                                \
	((preamble)->bytes += snprintf((preamble)->text + (preamble)->bytes, \
				       sizeof((preamble)->text) - (preamble)->bytes, __VA_ARGS__))

lt_status npy_describe(const char *op, const lt_tensor *x, struct npy_preamble *preamble)
{
	lt_dtype dtype = lt_dtype_of(x);
	lt_shape shape = lt_shape_of(x);
	uint16_t length;

	if (!npy_dtype_codes[dtype])
		return fail(LT_ERR_DTYPE, op, "npy has no %s (cast to f32, or use safetensors)",
			    lt_dtype_name(dtype));
	*preamble = (struct npy_preamble){ NPY_MAGIC "\1", HEADER_OFFSET };
	APPEND(preamble, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
	       dtypes[dtype].size == 1 ? '|' : '<', npy_dtype_codes[dtype]);
	for (int i = 0; i < shape.ndim; i++)
		APPEND(preamble, "%s%" PRId64, i ? ", " : "", shape.dims[i]);
	APPEND(preamble, "%s), }", shape.ndim == 1 ? "," : "");
	APPEND(preamble, "%*s", (int)(CACHE_LINE - preamble->bytes % CACHE_LINE), "\n");
	length = preamble->bytes - HEADER_OFFSET;
	memcpy(preamble->text + NPY_LENGTH_OFFSET, &length, sizeof(length));
	return LT_OK;
}

lt_status lt_save_npy(const char *path, const lt_tensor *x)
{
	struct npy_preamble preamble;
	struct atomic_file file;
	struct file_op op;
	lt_status status;

	if (INVALID_ARG("save_npy", path) || INVALID_ARG("save_npy", x))
		return failed();
	name_file_op(&op, "save_npy", path);
	TRY(WITH_ARG_NAMES("x", npy_describe(op.text, x, &preamble)));
	TRY(atomic_file_open(&file, op.text, path, (int64_t)preamble.bytes + lt_nbytes(x)));
	status = atomic_file_write(&file, preamble.text, preamble.bytes);
	if (!status)
		status = write_elements(&file, x);
	if (status)
		rename_error(op.text);
	return atomic_file_close(&file, status);
}
