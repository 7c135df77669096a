/* SPDX-License-Identifier: MIT */
/* Opening a file or a block device for transfers. */
#include "disk/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static lt_status inspect(const char *op, const char *path, int fd, struct stat *facts)
{
	/* With O_NONBLOCK, io_uring would refuse a transfer that has to wait. */
	if (fstat(fd, facts) || fcntl(fd, F_SETFL, 0))
		return disk_fail_errno(errno, op, "open \"%s\"", path);
	if (S_ISDIR(facts->st_mode))
		return disk_fail_errno(EISDIR, op, "open \"%s\"", path);
	if (!S_ISREG(facts->st_mode) && !S_ISBLK(facts->st_mode))
		return fail(LT_ERR_ARGUMENT, op, "\"%s\" is neither a regular file nor a disk",
			    path);
	return LT_OK;
}

int descriptor_open(const char *op, const char *path, int flags, struct stat *facts)
{
	int fd;

	flags |= O_CLOEXEC | O_NOCTTY;
	/* Opening a named pipe would wait for its other end, but a lease is worth waiting for. */
	fd = open(path, flags | O_NONBLOCK, 0666);
	if (fd < 0 && errno == EWOULDBLOCK)
		fd = TEMP_FAILURE_RETRY(open(path, flags, 0666));
	if (fd < 0) {
		disk_fail_errno(errno, op, "open \"%s\"", path);
		return -1;
	}
	if (!inspect(op, path, fd, facts))
		return fd;
	close(fd);
	return -1;
}

bool descriptor_bypass_cache(int fd)
{
	return !fcntl(fd, F_SETFL, O_DIRECT);
}
