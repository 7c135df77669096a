/* SPDX-License-Identifier: MIT */
/* A pair of IDX files is refused by name, or gives a label in range for each image. */
#include <err.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "../../examples/idx.h"
#include "fuzz.h"

#define SEPARATOR "LABELS"

static int images, labels;
static jmp_buf refused;
static gzFile left_open;

/* The reader ends the program at a bad file. Here it comes back, and its file is closed for it. */
/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(errx) __wrap_errx;
__typeof__(gzopen) __real_gzopen, __wrap_gzopen;
__typeof__(gzclose) __real_gzclose, __wrap_gzclose;

void __wrap_errx(int status, const char *format, ...)
{
	char message[2 * PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	REQUIRE(status && strstr(message, "-ubyte"));
	longjmp(refused, 1);
}

gzFile __wrap_gzopen(const char *path, const char *mode)
{
	return left_open = __real_gzopen(path, mode);
}

int __wrap_gzclose(gzFile file)
{
	left_open = NULL;
	return __real_gzclose(file);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int link_to_memory(const char *name)
{
	char path[PATH_MAX], target[32];
	int fd = memfd_create(name, 0);

	snprintf(target, sizeof(target), "/proc/self/fd/%d", fd);
	snprintf(path, sizeof(path), "fuzz-%s-ubyte", name);
	unlink(path);
	REQUIRE(!symlink(target, path));
	return fd;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	images = link_to_memory("images-idx3");
	labels = link_to_memory("labels-idx1");
	return 0;
}

static void rewrite(int fd, const uint8_t *data, size_t size)
{
	REQUIRE(!ftruncate(fd, 0) && pwrite(fd, data, size, 0) == (ssize_t)size);
}

static void check(struct dataset set)
{
	const uint8_t *values = lt_data(set.labels);
	int64_t count = lt_numel(set.labels);

	REQUIRE(count > 0 && lt_shape_equal(lt_shape_of(set.images), LT_SHAPE(count, SIDE, SIDE)));
	for (int64_t i = 0; i < count; i++)
		REQUIRE(values[i] < CLASSES);
}

/* The input is the images' file, SEPARATOR, and the labels' file. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = data + size,
		      *middle = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
	const uint8_t *second = middle ? middle + strlen(SEPARATOR) : end;
	lt_scope scope = lt_scope_open();

	rewrite(images, data, (middle ?: end) - data);
	rewrite(labels, second, end - second);
	if (!setjmp(refused))
		check(read_dataset(".", "fuzz"));
	if (left_open)
		gzclose(left_open);
	lt_scope_close(scope);
	return 0;
}
