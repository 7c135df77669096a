/* SPDX-License-Identifier: MIT */
/* Files in memory for the loaders, mapped so that ASan sees a read past their end. */
#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "fuzz.h"

size_t max_mapping_bytes = SIZE_MAX;

const char *file_holding(struct bytes first, struct bytes second)
{
	static char path[32];
	static int fd = -1;

	if (fd < 0) {
		fd = memfd_create("input", 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	REQUIRE(!ftruncate(fd, 0));
	REQUIRE(pwrite(fd, first.data, first.size, 0) == (ssize_t)first.size);
	REQUIRE(pwrite(fd, second.data, second.size, first.size) == (ssize_t)second.size);
	return path;
}

void require_refusal(const char *path)
{
	lt_status status = lt_error_status();

	REQUIRE(status == LT_ERR_FORMAT || status == LT_ERR_DTYPE || status == LT_ERR_LIMIT);
	REQUIRE(strstr(lt_error_message(), path));
	lt_error_clear();
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

static size_t rest_of_page(size_t length)
{
	return roundup(length, getpagesize()) - length;
}

void *__wrap_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	char *start;

	if (length > max_mapping_bytes) {
		errno = ENOMEM;
		return MAP_FAILED;
	}
	start = __real_mmap(address, length, protection, flags, fd, offset);

	if (start != MAP_FAILED && fd >= 0)
		ASAN_POISON_MEMORY_REGION(start + length, rest_of_page(length));
	return start;
}

int __wrap_munmap(void *address, size_t length)
{
	ASAN_UNPOISON_MEMORY_REGION((char *)address + length, rest_of_page(length));
	return __real_munmap(address, length);
}
/* NOLINTEND(bugprone-reserved-identifier) */
