/* SPDX-License-Identifier: MIT */
/* Mapping a file, and making tensors of its parts. */
#include "io/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <libtensor/query.h>
#include <libtensor/scope.h>

#include "core/error.h"
#include "core/options.h"
#include "core/shape.h"
#include "core/util.h"
#include "stream/device.h"

#define PICKLE "a Python pickle, as from torch.save (convert it in Python)"

static const struct {
	const char *start, *kind;
} known_kinds[] = {
	{ "version https://git-lfs",
	  "a Git LFS pointer (fetch the real file with `git lfs pull`)" },
	{ "PK\3\4", "a zip archive, as from torch.save or numpy.savez (convert it in Python)" },
	{ "\x80\2", PICKLE },
	{ "\x80\3", PICKLE },
	{ "\x80\4", PICKLE },
	{ "\x80\5", PICKLE },
	{ "\x1f\x8b", "a gzip file (unpack it with `gunzip`)" },
	{ "\x93NUMPY", "an npy file" },
	{ "GGUF", "a GGUF file" },
	{ "<!DOCTYPE", "a web page (download the raw file)" },
	{ "<!doctype", "a web page (download the raw file)" },
};

/* An empty tensor shows whether the placement is valid, and which device it means. */
static lt_status read_placement(const char *op, const lt_placement *place, bool *can_wrap)
{
	lt_placement options = { 0 };
	lt_tensor *probe;

	TRY(BLAMING("place", READ_OPTIONS(op, &options, place)));
	if ((options.device && !device_named(op, options.device)) ||
	    (options.pinned_for && !BLAMING("pinned_for", device_named(op, options.pinned_for))))
		return failed();
	probe = lt_empty(LT_SHAPE(0), LT_U8, place);
	if (!probe)
		return failed();
	*can_wrap = !options.pinned_for && !strcmp(lt_device_of(probe), "cpu");
	lt_release(probe);
	return LT_OK;
}

static lt_status map(const char *op, int fd, struct mapped_file *file)
{
	struct stat status;

	if (fstat(fd, &status))
		return fail_errno(errno, "%s", op);
	if (S_ISDIR(status.st_mode))
		return fail_errno(EISDIR, "%s: a folder, not a file", op);
	if (!S_ISREG(status.st_mode))
		return fail(LT_ERR_ARGUMENT, "%s: a pipe or device, not a regular file", op);
	if (!status.st_size)
		return fail(LT_ERR_FORMAT, "%s: the file is empty", op);
	file->bytes = status.st_size;
	/* Nothing is reserved for writes, so that a file larger than the RAM can be read. */
	file->data =
		mmap(NULL, file->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
	if (file->data == MAP_FAILED)
		return fail_errno(errno, "%s: map %s", op, bytes_text(file->bytes).text);
	return LT_OK;
}

static lt_status open_and_map(const char *op, const char *path, struct mapped_file *file)
{
	/* Opening a named pipe would otherwise wait for a writer. */
	int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY, fd = open(path, flags | O_NONBLOCK);
	lt_status status;

	/* But a lease, such as a file server holds, is worth waiting for. */
	if (fd < 0 && errno == EWOULDBLOCK)
		fd = TEMP_FAILURE_RETRY(open(path, flags));
	if (fd < 0)
		return fail_errno(errno, "%s", op);
	status = map(op, fd, file);
	close(fd);
	return status;
}

struct mapped_file *mapped_file_open(const char *op, const char *path, const lt_placement *place)
{
	struct mapped_file *file = malloc(sizeof(*file));

	if (!file)
		return fail_null(LT_ERR_MEMORY, "%s: out of memory", op);
	*file = (struct mapped_file){ .references = 1, .place = place };
	if (!read_placement(op, place, &file->can_wrap) && !open_and_map(op, path, file))
		return file;
	free(file);
	return NULL;
}

void mapped_file_release(struct mapped_file *file)
{
	if (atomic_fetch_sub(&file->references, 1) > 1)
		return;
	munmap(file->data, file->bytes);
	free(file);
}

const char *mapped_file_guess_kind(const struct mapped_file *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_kinds); i++) {
		size_t length = strlen(known_kinds[i].start);

		if (file->bytes >= length && !memcmp(file->data, known_kinds[i].start, length))
			return known_kinds[i].kind;
	}
	return NULL;
}

static void release_after_tensor(void *file)
{
	mapped_file_release(file);
}

lt_tensor *mapped_file_tensor(struct mapped_file *file, size_t offset, const lt_shape *shape,
			      lt_dtype dtype)
{
	size_t bytes = shape_numel(shape) * lt_dtype_size(dtype);
	lt_tensor *tensor;

	if (!file->can_wrap || !bytes || offset % lt_dtype_size(dtype))
		return lt_from_data(file->data + offset, *shape, dtype, file->place);
	tensor = lt_wrap(file->data + offset, bytes, *shape, dtype,
			 LT_WRAP(.deleter = release_after_tensor, .context = file));
	if (tensor)
		file->references++;
	return tensor;
}
