/* SPDX-License-Identifier: MIT */
/* A build without libzip has this in place of npz_load.c and npz_save.c. */
#include "core/error.h"
#include "formats/load.h"

static lt_status refuse(const char *op)
{
	return fail(LT_ERR_UNAVAILABLE, op,
		    "this build has no npz (install libzip-dev, and build again)");
}

lt_status load_npz(const struct load *load, struct input_file *file)
{
	return input_file_close(file, refuse(file->op));
}

lt_status lt_save_npz(const char *path, const lt_dict *dict, bool compressed)
{
	return refuse("save_npz");
}
