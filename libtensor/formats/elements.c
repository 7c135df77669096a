/* SPDX-License-Identifier: MIT */
/* Writing a tensor piece by piece. */
#include "formats/elements.h"

#include <stdlib.h>

#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/query.h>
#include <libtensor/scope.h>
#include <libtensor/view.h>

#include "core/error.h"
#include "core/util.h"

#define PIECE_BYTES ((int64_t)(4 * MiB))

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are little-endian");

static lt_status write_piece(struct atomic_file *file, const lt_tensor *x, uint8_t *staging)
{
	size_t count = lt_numel(x);

	TRY(lt_copy_out(x, lt_dtype_of(x), staging, &count));
	if (lt_dtype_of(x) == LT_BOOL)
		for (size_t i = 0; i < count; i++)
			staging[i] = staging[i] != 0;
	return atomic_file_write(file, staging, lt_nbytes(x));
}

/* The axes before `axis` have extent 1. */
static lt_status write_pieces(struct atomic_file *file, const lt_tensor *x, int axis,
			      uint8_t *staging)
{
	int64_t extent, rows;

	if (!x)
		return failed();
	if (lt_nbytes(x) <= PIECE_BYTES)
		return write_piece(file, x, staging);
	extent = lt_dim(x, axis);
	rows = max64(1, PIECE_BYTES / (lt_nbytes(x) / extent));
	for (int64_t row = 0; row < extent; row += rows) {
		lt_tensor *part = lt_slice(x, axis, row, row + rows, 1);
		lt_status status = write_pieces(file, part, axis + 1, staging);

		lt_release(part);
		TRY(status);
	}
	return LT_OK;
}

lt_status write_elements(struct atomic_file *file, const lt_tensor *x)
{
	uint8_t *staging = malloc(max64(1, min64(lt_nbytes(x), PIECE_BYTES)));
	lt_tensor *values;
	lt_status status;

	if (!staging)
		return fail(LT_ERR_MEMORY, file->op, "out of memory");
	values = lt_detach(x);
	status = write_pieces(file, values, 0, staging);
	lt_release(values);
	free(staging);
	return status;
}
