/* SPDX-License-Identifier: MIT */
/*
 * An IDX file holds the bytes 0, 0, a type code and a rank, then a big-endian u32 for each extent,
 * and then the elements.
 */
#include "idx.h"

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define TYPE_U8 8
#define MAX_ITEMS 10000000

struct file {
	char path[PATH_MAX];
	gzFile stream; /* zlib passes a file that is not gzipped through as it is */
};

static void open_file(struct file *file, const char *folder, const char *part, const char *kind)
{
	int length =
		snprintf(file->path, sizeof(file->path), "%s/%s-%s-ubyte.gz", folder, part, kind);

	if (length >= PATH_MAX)
		errx(EXIT_FAILURE, "%s: %s", folder, strerror(ENAMETOOLONG));
	if (access(file->path, F_OK))
		file->path[length - strlen(".gz")] = '\0';
	file->stream = gzopen(file->path, "rb");
	if (!file->stream && errno == ENOENT)
		errx(EXIT_FAILURE, "%s[.gz]: %s (on Debian, install dataset-fashion-mnist)",
		     file->path, strerror(errno));
	if (!file->stream)
		err(EXIT_FAILURE, "%s", file->path);
}

/* Returns how many bytes it could read. */
static size_t read_bytes(struct file *file, void *data, size_t bytes)
{
	size_t count = gzfread(data, 1, bytes, file->stream);
	int status;
	const char *message = gzerror(file->stream, &status); /* the message begins with the path */

	if (status == Z_BUF_ERROR)
		errx(EXIT_FAILURE, "%s: cut off in the middle of the gzip data", file->path);
	if (status != Z_OK)
		errx(EXIT_FAILURE, status == Z_DATA_ERROR ? "%s (the gzip data is damaged)" : "%s",
		     message);
	return count;
}

static lt_tensor *read_array(struct file *file, int rank, const char *what)
{
	lt_shape shape = { .ndim = rank };
	uint32_t header[4] = { 0 };
	size_t bytes = (1 + rank) * sizeof(*header), count = read_bytes(file, header, bytes);
	lt_tensor *array;

	if (count >= sizeof(*header) && be32toh(header[0]) != (uint32_t)(TYPE_U8 << 8 | rank))
		errx(EXIT_FAILURE, "%s: not an IDX file of %s", file->path, what);
	if (count < bytes)
		errx(EXIT_FAILURE, "%s: %s", file->path, count ? "cut off in its header" : "empty");
	for (int i = 0; i < rank; i++) {
		shape.dims[i] = be32toh(header[1 + i]);
		if (i && shape.dims[i] != SIDE)
			errx(EXIT_FAILURE, "%s: the images are not %d x %d", file->path, SIDE,
			     SIDE);
	}
	if (!shape.dims[0] || shape.dims[0] > MAX_ITEMS)
		errx(EXIT_FAILURE, "%s: holds %lld %s, not 1 to %d", file->path,
		     (long long)shape.dims[0], what, MAX_ITEMS);

	array = lt_empty(shape, LT_U8, LT_PLACE(.device = "cpu"));
	if (!array)
		errx(EXIT_FAILURE, "%s: %s", file->path, lt_error_message());
	bytes = lt_nbytes(array);
	count = read_bytes(file, lt_mutable_data(array), bytes);
	if (count < bytes)
		errx(EXIT_FAILURE, "%s: cut off after %zu of %zu bytes", file->path, count, bytes);
	/*
	 * Read again, even if zlib has seen the end of the file. Only then does it notice that the
	 * gzip checksum is cut off.
	 */
	gzclearerr(file->stream);
	if (read_bytes(file, header, 1))
		errx(EXIT_FAILURE, "%s: longer than its header says", file->path);
	gzclose(file->stream);
	return array;
}

struct dataset read_dataset(const char *folder, const char *part)
{
	struct file images, labels;
	struct dataset data;
	const uint8_t *values;

	open_file(&images, folder, part, "images-idx3");
	data.images = read_array(&images, 3, "images");
	open_file(&labels, folder, part, "labels-idx1");
	data.labels = read_array(&labels, 1, "labels");
	if (lt_numel(data.labels) != lt_dim(data.images, 0))
		errx(EXIT_FAILURE, "%s: %lld labels for the %lld images of %s", labels.path,
		     (long long)lt_numel(data.labels), (long long)lt_dim(data.images, 0),
		     images.path);
	values = lt_data(data.labels);
	for (int64_t i = 0; i < lt_numel(data.labels); i++)
		if (values[i] >= CLASSES)
			errx(EXIT_FAILURE, "%s: label %lld is %d, not 0 to %d", labels.path,
			     (long long)i, values[i], CLASSES - 1);
	return data;
}
