/* SPDX-License-Identifier: MIT */
/* What loading and saving npz share. */
#ifndef LT_FORMATS_NPZ_H
#define LT_FORMATS_NPZ_H

#include <zip.h>

#include "core/error.h"

#define NPY_SUFFIX ".npy"

static inline lt_status fail_in_zip(const char *op, zip_error_t *error)
{
	if (zip_error_code_zip(error) == ZIP_ER_MEMORY)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	if (zip_error_system_type(error) == ZIP_ET_SYS && zip_error_code_system(error))
		return fail_errno_only(zip_error_code_system(error), op);
	return fail(LT_ERR_FORMAT, op,
		    "the zip archive is damaged, or of a kind that is not read: %s",
		    zip_error_strerror(error));
}

#endif
