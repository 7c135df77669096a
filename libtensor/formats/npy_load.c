/* SPDX-License-Identifier: MIT */
/* Loading npy. The header is checked against the file before the tensor is made. */
#include <libtensor/io.h>

#include <stdlib.h>
#include <string.h>

#include <libtensor/scope.h>
#include <libtensor/view.h>

#include "core/error.h"
#include "core/util.h"
#include "formats/input_file.h"
#include "formats/npy.h"

static lt_status check_magic(const char *op, const struct input_file *file)
{
	const char *kind = input_file_guess_kind(file);

	if (!memcmp(file->start, NPY_MAGIC, min64(file->bytes, NPY_MAGIC_BYTES)))
		return LT_OK;
	if (file->bytes >= 2 && !memcmp(file->start, "PK", 2))
		kind = "a zip archive, such as an .npz (use `lt_load_dict()`)";
	if (kind)
		return fail(LT_ERR_FORMAT, op, "not npy, but %s", kind);
	return fail(LT_ERR_FORMAT, op, "not npy: it does not begin with \\x93NUMPY");
}

static lt_status check_reaches(const char *op, const struct input_file *file, size_t end)
{
	if (file->bytes >= end)
		return LT_OK;
	return fail(LT_ERR_FORMAT, op, "the file is cut off: it has %zu bytes, and needs %zu",
		    file->bytes, end);
}

static lt_status read_header(const char *op, const struct input_file *file,
			     struct npy_header *header, size_t *data_start)
{
	const uint8_t *version = (const uint8_t *)file->start + NPY_MAGIC_BYTES;
	uint32_t length = 0;
	lt_status status;
	size_t start;
	char *text;

	TRY(check_magic(op, file));
	TRY(check_reaches(op, file, NPY_LENGTH_OFFSET));
	if (version[0] < 1 || version[0] > 3 || version[1])
		return fail(LT_ERR_FORMAT, op, "npy version %d.%d is unknown (1.0 to 3.0 are read)",
			    version[0], version[1]);
	start = NPY_LENGTH_OFFSET + (version[0] == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
	TRY(check_reaches(op, file, start));
	memcpy(&length, file->start + NPY_LENGTH_OFFSET, start - NPY_LENGTH_OFFSET);
	if (length > NPY_MAX_HEADER_BYTES)
		return fail(LT_ERR_LIMIT, op, "a header of %u bytes is past the limit of %d",
			    length, NPY_MAX_HEADER_BYTES);
	*data_start = start + length;
	TRY(check_reaches(op, file, *data_start));
	text = input_file_read(file, start, length);
	status = text ? npy_parse_header(op, text, length, header) : failed();
	free(text);
	return status;
}

/*
 * Bytes after the array are an error: they are data that would be ignored silently, or a sign that
 * the header is wrong.
 */
static lt_status check_ends_at(const char *op, const struct input_file *file, size_t end)
{
	bool holds_another;
	char *next;

	if (file->bytes == end)
		return LT_OK;
	next = input_file_read(file, end, min64(file->bytes - end, NPY_MAGIC_BYTES));
	if (!next)
		return failed();
	holds_another =
		file->bytes - end > NPY_MAGIC_BYTES && !memcmp(next, NPY_MAGIC, NPY_MAGIC_BYTES);
	free(next);
	if (holds_another)
		return fail(LT_ERR_FORMAT, op, "the file holds several arrays (give each a file)");
	return fail(LT_ERR_FORMAT, op, "%zu stray bytes follow the array", file->bytes - end);
}

lt_status npy_locate(const struct input_file *file, lt_stored_tensor *stored)
{
	struct npy_header header = { 0 };
	size_t start = 0, end;

	TRY(read_header(file->op, file, &header, &start));
	end = start + shape_numel(&header.shape) * dtypes[header.dtype].size;
	stored->dtype = header.dtype;
	stored->shape = header.shape;
	stored->offset = (int64_t)start;
	stored->file_bytes = (int64_t)end;
	stored->big_endian = header.big_endian;
	stored->column_major = header.fortran_order;
	return check_reaches(file->op, file, end);
}

lt_shape npy_stored_shape(const lt_stored_tensor *stored)
{
	lt_shape shape = stored->shape;

	for (int i = 0; stored->column_major && i < shape.ndim; i++)
		shape.dims[i] = stored->shape.dims[shape.ndim - 1 - i];
	return shape;
}

lt_tensor *npy_in_order(const lt_tensor *x, const lt_stored_tensor *stored)
{
	lt_axes order = { stored->shape.ndim };

	for (int i = 0; i < order.count; i++)
		order.axes[i] = stored->column_major ? order.count - 1 - i : i;
	return lt_permute(x, order);
}

static lt_tensor *make_tensor(const char *op, struct input_file *file)
{
	lt_stored_tensor stored = { sizeof(stored) };
	lt_shape shape;
	lt_scope scope;
	lt_tensor *x;

	if (npy_locate(file, &stored) || check_ends_at(op, file, stored.file_bytes))
		return NULL;
	shape = npy_stored_shape(&stored);
	scope = lt_scope_open();
	x = input_file_tensor(file, stored.offset, &shape, stored.dtype, stored.big_endian);
	x = lt_scope_return(scope, npy_in_order(x, &stored));
	if (!x)
		rename_error(op);
	return x;
}

static lt_tensor *load(const char *verb, const char *path, const lt_placement *place,
		       enum load_mode mode)
{
	struct input_file file;
	lt_tensor *x;

	if (input_file_open(&file, verb, path, place, mode))
		return NULL;
	x = make_tensor(file.op, &file);
	if (!input_file_close(&file, x ? LT_OK : failed()))
		return x;
	lt_release(x);
	return NULL;
}

lt_tensor *lt_load_npy(const char *path, const lt_placement *place)
{
	return load("load_npy", path, place, LOAD_READ);
}

lt_tensor *lt_mmap_npy(const char *path, const lt_placement *place)
{
	return load("mmap_npy", path, place, LOAD_MAP);
}
