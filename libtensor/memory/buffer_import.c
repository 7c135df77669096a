/* SPDX-License-Identifier: MIT */
/* Buffers over the memory of a memfd or a dma-buf. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "core/error.h"
#include "memory/buffer.h"
#include "memory/control.h"

static lt_status map_duplicate(lt_buffer *buffer, int fd, bool hugetlb,
			       const lt_buffer_options *options)
{
	buffer->read_only = options->read_only;
	buffer->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (buffer->fd < 0)
		return fail_errno(errno, NULL, "descriptor %d", fd);
	if (buffer->kind != BUFFER_MEMFD)
		buffer->dmabuf = buffer->fd;
	return buffer_map_file(buffer, hugetlb);
}

/* Only the module can tell where a dma-buf's pages lie, and only for the dma-bufs that it made. */
static lt_status check_pages(lt_buffer *buffer, int fd, bool contiguous)
{
	const char *op = "import a buffer";
	struct tensormem_query query = { .size = sizeof(query), .fd = buffer_dmabuf(op, buffer) };
	int result;

	if (query.fd < 0)
		return failed();
	result = control_call(TENSORMEM_QUERY, &query);
	if (result == -EINVAL)
		return fail(LT_ERR_ARGUMENT, op,
			    "descriptor %d is another driver's, so where its pages lie is unknown "
			    "(leave `device` and `contiguous` out)",
			    fd);
	if (result < 0)
		return control_fail(op, "checking a dma-buf's pages", -result);
	if (buffer->node != ANY_NODE && query.node != buffer->node)
		return fail(LT_ERR_STATE, NULL, "%s on cpu:%d: the pages lie on another node", op,
			    buffer->node);
	if (contiguous && !(query.properties & TENSORMEM_BUFFER_CONTIGUOUS))
		return fail(LT_ERR_STATE, op, "descriptor %d is not physically contiguous", fd);
	return LT_OK;
}

static lt_buffer *import_dmabuf(int fd, int node, const lt_buffer_options *options)
{
	struct tensormem_query query = { .size = sizeof(query), .fd = fd };
	off_t bytes = lseek(fd, 0, SEEK_END); /* a dma-buf has no position for this to move */
	bool needs_check = node != ANY_NODE || options->contiguous;
	lt_buffer *buffer;

	if (bytes < 0) {
		record_error(LT_ERR_SYSTEM, errno, NULL, "descriptor %d", fd);
		return NULL;
	}
	buffer = buffer_start(control_call(TENSORMEM_QUERY, &query) ? BUFFER_FOREIGN_DMABUF :
								      BUFFER_DMABUF,
			      bytes, getpagesize(), node);
	if (!buffer)
		return NULL;
	return buffer_finish(buffer,
			     map_duplicate(buffer, fd, false, options) ||
				     (needs_check && check_pages(buffer, fd, options->contiguous)));
}

static lt_status check_memfd(int fd, struct stat *file)
{
	/* Read the seals first, because only a sealed file's size is final. */
	int seals = fcntl(fd, F_GET_SEALS);

	if (fstat(fd, file))
		return fail_errno(errno, NULL, "descriptor %d", fd);
	if (seals < 0)
		return fail(LT_ERR_ARGUMENT, NULL, "descriptor %d is not a memfd or a dma-buf", fd);
	if (!(seals & F_SEAL_SHRINK))
		return fail(LT_ERR_ARGUMENT, NULL,
			    "descriptor %d could shrink (seal it with F_SEAL_SHRINK)", fd);
	if (!file->st_size)
		return fail(LT_ERR_ARGUMENT, NULL, "descriptor %d is empty", fd);
	return LT_OK;
}

static lt_status place_and_pin(lt_buffer *buffer)
{
	TRY(buffer_place(buffer));
	TRY(buffer_pin(buffer));
	/* mbind() can check existing pages only after pinning has faulted them into the mapping. */
	return buffer_place(buffer);
}

static lt_buffer *import_memfd(int fd, int node, bool hugetlb, const lt_buffer_options *options)
{
	lt_buffer *buffer;
	struct stat file;

	if (check_memfd(fd, &file) || buffer_check_room(file.st_size, node))
		return NULL;
	buffer = buffer_start(BUFFER_MEMFD, file.st_size, hugetlb ? file.st_blksize : getpagesize(),
			      node);
	if (!buffer)
		return NULL;
	return buffer_finish(buffer,
			     map_duplicate(buffer, fd, hugetlb, options) || place_and_pin(buffer) ||
				     (options->contiguous && check_pages(buffer, fd, true)));
}

lt_buffer *buffer_import(int fd, int node, const lt_buffer_options *options)
{
	struct statfs system;

	if (fstatfs(fd, &system)) {
		record_error(LT_ERR_SYSTEM, errno, "buffer_import", "`fd` is %d", fd);
		return NULL;
	}
	if (options->hugetlb && system.f_type != HUGETLBFS_MAGIC)
		return fail_null(LT_ERR_ARGUMENT, NULL, "descriptor %d is not a hugetlb memfd", fd);
	if (system.f_type == DMA_BUF_MAGIC)
		return import_dmabuf(fd, node, options);
	return import_memfd(fd, node, system.f_type == HUGETLBFS_MAGIC, options);
}
