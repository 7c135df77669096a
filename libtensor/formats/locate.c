/* SPDX-License-Identifier: MIT */
/* Finding a tensor in a file that the caller reads. */
#include <libtensor/io.h>

#include <inttypes.h>
#include <string.h>

#include "core/error.h"
#include "core/options.h"
#include "core/util.h"
#include "formats/npy.h"
#include "formats/safetensors.h"

static lt_status locate(struct input_file *file, const char *name, lt_stored_tensor *stored)
{
	const char *kind = input_file_guess_kind(file);
	char first = file->start[LENGTH_BYTES];

	if (!memcmp(file->start, NPY_MAGIC, NPY_MAGIC_BYTES))
		return npy_locate(file, stored);
	if (first && strchr("{ \t\r\n", first))
		return safetensors_locate(file, name, stored);
	if (kind)
		return fail(LT_ERR_FORMAT, file->op, "neither npy nor safetensors, but %s", kind);
	return fail(LT_ERR_FORMAT, file->op,
		    "neither npy nor safetensors (raw data needs a dtype and a shape)");
}

lt_status lt_locate_tensor(lt_read_function *read, void *context, int64_t bytes, const char *name,
			   lt_stored_tensor *stored)
{
	const char *op = "locate_tensor";
	struct input_file file = { op, bytes, .read = read, .context = context };
	lt_stored_tensor found = { 0 };

	if (invalid_arg(op, "read", (void *)read) || check_answer(op, "stored", stored))
		return failed();
	if (bytes < 0)
		return fail(LT_ERR_ARGUMENT, op, "`bytes` is %" PRId64 ", which is negative",
			    bytes);
	if (!bytes)
		return fail(LT_ERR_FORMAT, op, "the file is empty");
	TRY(read(file.start, min64(bytes, sizeof(file.start)), 0, context));
	TRY(locate(&file, name, &found));
	return write_answer(op, "stored", stored, &found, sizeof(found));
}
