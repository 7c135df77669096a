/* SPDX-License-Identifier: MIT */
/* Loading npy. The header is checked against the file before the tensor is made. */
#include <libtensor/io.h>

#include <string.h>

#include <libtensor/scope.h>
#include <libtensor/view.h>

#include "core/error.h"
#include "core/util.h"
#include "io/byte_order.h"
#include "io/file_op.h"
#include "io/mapped_file.h"
#include "io/npy.h"

static lt_status check_mark(const char *op, const struct mapped_file *file)
{
	const char *kind = mapped_file_guess_kind(file);

	if (!memcmp(file->data, NPY_MARK, min64(file->bytes, NPY_MARK_BYTES)))
		return LT_OK;
	if (file->bytes >= 2 && !memcmp(file->data, "PK", 2))
		kind = "a zip archive, such as an .npz (unpack its npy files with `unzip`)";
	if (kind)
		return fail(LT_ERR_FORMAT, "%s: not npy, but %s", op, kind);
	return fail(LT_ERR_FORMAT, "%s: not npy: it does not begin with \\x93NUMPY", op);
}

static lt_status check_reaches(const char *op, const struct mapped_file *file, size_t end)
{
	if (file->bytes >= end)
		return LT_OK;
	return fail(LT_ERR_FORMAT, "%s: the file is cut off: it has %zu bytes, and needs %zu", op,
		    file->bytes, end);
}

static lt_status read_header(const char *op, const struct mapped_file *file,
			     struct npy_header *header, size_t *data_start)
{
	const uint8_t *version = (const uint8_t *)file->data + NPY_MARK_BYTES;
	uint32_t length = 0;
	size_t start;

	TRY(check_mark(op, file));
	TRY(check_reaches(op, file, NPY_LENGTH_OFFSET));
	if (version[0] < 1 || version[0] > 3 || version[1])
		return fail(LT_ERR_FORMAT, "%s: npy version %d.%d is unknown (1.0 to 3.0 are read)",
			    op, version[0], version[1]);
	start = NPY_LENGTH_OFFSET + (version[0] == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
	TRY(check_reaches(op, file, start));
	memcpy(&length, file->data + NPY_LENGTH_OFFSET, start - NPY_LENGTH_OFFSET);
	if (length > NPY_MAX_HEADER_BYTES)
		return fail(LT_ERR_LIMIT, "%s: a header of %u bytes is past the limit of %d", op,
			    length, NPY_MAX_HEADER_BYTES);
	*data_start = start + length;
	TRY(check_reaches(op, file, *data_start));
	return npy_parse_header(op, file->data + start, length, header);
}

/* What lies past the array would be lost without a word, or shows that the header is wrong. */
static lt_status check_ends_at(const char *op, const struct mapped_file *file, size_t end)
{
	TRY(check_reaches(op, file, end));
	if (file->bytes == end)
		return LT_OK;
	if (file->bytes - end > NPY_MARK_BYTES &&
	    !memcmp(file->data + end, NPY_MARK, NPY_MARK_BYTES))
		return fail(LT_ERR_FORMAT, "%s: it holds several arrays (give each a file)", op);
	return fail(LT_ERR_FORMAT, "%s: %zu stray bytes follow the array", op, file->bytes - end);
}

/* Column-major elements are the row-major ones of the reversed shape. */
static lt_tensor *column_major(struct mapped_file *file, size_t start,
			       const struct npy_header *header)
{
	lt_shape reversed = { header->shape.ndim };
	lt_axes order = { header->shape.ndim };
	lt_scope scope = lt_scope_open();

	for (int i = 0; i < order.count; i++) {
		order.axes[i] = order.count - 1 - i;
		reversed.dims[i] = header->shape.dims[order.axes[i]];
	}
	return lt_scope_return(
		scope,
		lt_permute(mapped_file_tensor(file, start, &reversed, header->dtype), order));
}

static lt_tensor *load(const char *op, struct mapped_file *file)
{
	struct npy_header header = { 0 };
	size_t start = 0, count, size;
	lt_tensor *x;

	if (read_header(op, file, &header, &start))
		return NULL;
	count = shape_numel(&header.shape);
	size = dtypes[header.dtype].size;
	if (check_ends_at(op, file, start + count * size))
		return NULL;
	if (header.big_endian)
		swap_bytes(file->data + start, count, size); /* the mapping is private */
	x = header.fortran_order ? column_major(file, start, &header) :
				   mapped_file_tensor(file, start, &header.shape, header.dtype);
	if (!x)
		record_error(failed(), 0, "%s: %s", op, lt_error_message());
	return x;
}

lt_tensor *lt_load_npy(const char *path, const lt_placement *place)
{
	struct mapped_file *file;
	struct file_op op;
	lt_tensor *x;

	if (ABSENT("load_npy", path))
		return NULL;
	name_file_op(&op, "load_npy", path);
	file = mapped_file_open(op.text, path, place);
	if (!file)
		return NULL;
	x = load(op.text, file);
	mapped_file_release(file);
	return x;
}
