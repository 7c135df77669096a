/* SPDX-License-Identifier: MIT */
/* Compiled kernels on disk. A file holds a header, the source and the binary. */
#include "gpu/disk_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/hash.h"

#define MAX_BINARY_BYTES (64 * MiB)
#define TEMPORARY_SUFFIX ".XXXXXX"

struct header {
	uint64_t source_bytes, binary_bytes, binary_hash;
};

static bool find_path(const char *source, char path[PATH_MAX])
{
	static const struct {
		const char *variable, *below;
	} roots[] = {
		{ "LT_CACHE_DIR", "" },
		{ "XDG_CACHE_HOME", "/libtensor" },
		{ "HOME", "/.cache/libtensor" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		const char *root = secure_getenv(roots[i].variable);

		if (root && *root)
			return snprintf(path, PATH_MAX, "%s%s/gpu/%016" PRIx64, root,
					roots[i].below,
					hash_bytes(source, strlen(source))) < PATH_MAX;
	}
	return false;
}

static bool read_entry(int fd, const char *source, struct binary *binary)
{
	size_t length = strlen(source);
	struct header header;
	struct stat file;
	char *data;

	/* A binary is code, so it is trusted only if this user or root owns the file. */
	if (fstat(fd, &file) || (file.st_uid && file.st_uid != geteuid()) ||
	    read(fd, &header, sizeof(header)) != sizeof(header) || header.source_bytes != length ||
	    header.binary_bytes > MAX_BINARY_BYTES)
		return false;
	data = malloc(length + header.binary_bytes);
	if (!data || read(fd, data, length) != (ssize_t)length ||
	    memcmp(data, source, length) != 0 ||
	    read(fd, data, header.binary_bytes) != (ssize_t)header.binary_bytes ||
	    hash_bytes(data, header.binary_bytes) != header.binary_hash) {
		free(data);
		return false;
	}
	*binary = (struct binary){ data, header.binary_bytes };
	return true;
}

bool disk_cache_read(const char *source, struct binary *binary)
{
	char path[PATH_MAX];
	int fd = find_path(source, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	bool is_whole;

	if (fd < 0)
		return false;
	is_whole = read_entry(fd, source, binary);
	close(fd);
	return is_whole;
}

static void make_folders_for(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
}

/* No fsync() is needed: a file that a crash has damaged fails its checks, and is compiled again. */
void disk_cache_write(const char *source, const struct binary *binary)
{
	struct header header = { strlen(source), binary->bytes,
				 hash_bytes(binary->data, binary->bytes) };
	const struct iovec parts[] = { { &header, sizeof(header) },
				       { (void *)source, header.source_bytes },
				       { binary->data, binary->bytes } };
	char path[PATH_MAX], temporary[PATH_MAX + sizeof(TEMPORARY_SUFFIX)];
	bool is_whole;
	int fd;

	if (!find_path(source, path))
		return;
	make_folders_for(path);
	snprintf(temporary, sizeof(temporary), "%s" TEMPORARY_SUFFIX, path);
	fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return;
	is_whole = writev(fd, parts, ARRAY_SIZE(parts)) ==
		   (ssize_t)(sizeof(header) + header.source_bytes + binary->bytes);
	if (close(fd) || !is_whole || rename(temporary, path))
		unlink(temporary);
}
