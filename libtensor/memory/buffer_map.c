/* SPDX-License-Identifier: MIT */
/* The memory of a new buffer. */
#include <errno.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/error.h"
#include "memory/buffer.h"
#include "memory/pages.h"

static lt_status fail_to_map(const lt_buffer *buffer, bool hugetlb)
{
	if (hugetlb && errno == ENOMEM)
		return fail(LT_ERR_MEMORY, NULL,
			    "pin %s: too few free huge pages of 2 MiB (reserve more with `sysctl "
			    "vm.nr_hugepages=`)",
			    bytes_text(buffer->bytes).text);
	return fail_errno(errno, NULL, "pin %s: map %s", bytes_text(buffer->bytes).text,
			  hugetlb ? "huge pages" : "memory");
}

static lt_status map_private(lt_buffer *buffer, bool hugetlb)
{
	void *data = hugetlb ?
			     mmap(NULL, buffer->mapped_bytes, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0) :
			     pages_map(buffer->mapped_bytes, 1);

	if (!data || data == MAP_FAILED)
		return fail_to_map(buffer, hugetlb);
	buffer->data = data;
	madvise(data, buffer->mapped_bytes, MADV_DONTFORK); /* see before_fork() */
	return LT_OK;
}

static lt_status fail_to_map_dmabuf(const lt_buffer *buffer)
{
	if (buffer->kind == BUFFER_DMABUF && errno == ENODEV)
		return fail(LT_ERR_ARGUMENT, NULL,
			    "the dma-buf is of private memory, which cannot be mapped (make the "
			    "buffer with `shareable` set)");
	return fail_errno(errno, NULL,
			  "the dma-buf's driver does not let it be mapped (a device can still "
			  "reach it, with `lt_pci_map_dmabuf()`)");
}

lt_status buffer_map_file(lt_buffer *buffer, bool hugetlb)
{
	void *data = mmap(NULL, buffer->mapped_bytes,
			  buffer->read_only ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
			  buffer->fd, 0);

	if (data == MAP_FAILED && !buffer->read_only && (errno == EACCES || errno == EPERM))
		return fail(LT_ERR_ARGUMENT, NULL,
			    "the descriptor cannot be written (set `read_only`)");
	if (data == MAP_FAILED && buffer->kind != BUFFER_MEMFD && errno != ENOMEM)
		return fail_to_map_dmabuf(buffer);
	if (data == MAP_FAILED)
		return fail_to_map(buffer, hugetlb);
	buffer->data = data;
	if (buffer->kind == BUFFER_MEMFD)
		madvise(data, buffer->mapped_bytes, MADV_HUGEPAGE);
	return LT_OK;
}

/* The seals let an importer trust that the file will not shrink while it is mapped. */
static lt_status map_shareable(lt_buffer *buffer, bool hugetlb)
{
	size_t file_bytes = hugetlb || !buffer->bytes ? buffer->mapped_bytes : buffer->bytes;
	struct rlimit limit;

	/* Past this limit, ftruncate() would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && file_bytes > limit.rlim_cur)
		return fail(LT_ERR_LIMIT, NULL,
			    "pin %s: a shareable buffer is over the file size limit of %s (raise "
			    "it with `ulimit -f`)",
			    bytes_text(buffer->bytes).text, bytes_text(limit.rlim_cur).text);
	buffer->fd = memfd_create("libtensor", MFD_CLOEXEC | MFD_ALLOW_SEALING |
						       (hugetlb ? MFD_HUGETLB | MFD_HUGE_2MB : 0));
	if (buffer->fd < 0 || ftruncate(buffer->fd, (off_t)file_bytes) ||
	    fcntl(buffer->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return fail_errno(errno, NULL, "pin %s: make a memfd",
				  bytes_text(buffer->bytes).text);
	return buffer_map_file(buffer, hugetlb);
}

lt_status buffer_place(const lt_buffer *buffer)
{
	int error = pages_bind(buffer->data, buffer->mapped_bytes, buffer->node);

	if (error == EIO)
		return fail(LT_ERR_STATE, NULL, "pin %s on cpu:%d: the pages lie on another node",
			    bytes_text(buffer->bytes).text, buffer->node);
	if (error)
		return fail_errno(error, NULL, "pin %s on cpu:%d: mbind",
				  bytes_text(buffer->bytes).text, buffer->node);
	return LT_OK;
}

/*
 * The module places and pins these pages. Populating the mapping spares the first access a fault.
 */
static lt_status map_contiguous(lt_buffer *buffer)
{
	TRY(buffer_allocate_contiguous(buffer));
	TRY(buffer_map_file(buffer, false));
	madvise(buffer->data, buffer->mapped_bytes, MADV_POPULATE_WRITE);
	return LT_OK;
}

static lt_status map_and_pin(lt_buffer *buffer, bool hugetlb)
{
	if (buffer->kind == BUFFER_DMABUF)
		return map_contiguous(buffer);
	TRY(buffer->kind == BUFFER_MEMFD ? map_shareable(buffer, hugetlb) :
					   map_private(buffer, hugetlb));
	TRY(buffer_place(buffer));
	TRY(buffer_pin(buffer));
	/* Pinned pages cannot be in ZONE_MOVABLE. If the node has no others, they lie elsewhere. */
	return buffer_place(buffer);
}

lt_status buffer_check_room(size_t bytes, int node)
{
	TRY(pages_check_node(node));
	if (bytes > pages_ram_limit(node))
		return fail(LT_ERR_MEMORY, NULL,
			    "pin %s: out of memory: this process can have %s at most",
			    bytes_text(bytes).text, bytes_text(pages_ram_limit(node)).text);
	return LT_OK;
}

static lt_buffer *make(size_t bytes, int node, const lt_buffer_options *options, bool must_pin)
{
	enum buffer_kind kind = options->shareable ? BUFFER_MEMFD : BUFFER_PRIVATE;
	lt_buffer *buffer;

	if (options->read_only)
		return fail_null(LT_ERR_ARGUMENT, NULL,
				 "pin %s: only an imported buffer can be read-only",
				 bytes_text(bytes).text);
	if (options->contiguous && options->hugetlb)
		return fail_null(LT_ERR_ARGUMENT, NULL,
				 "pin %s: a buffer cannot be both `contiguous` and `hugetlb`",
				 bytes_text(bytes).text);
	if (buffer_check_room(bytes, node))
		return NULL;
	buffer = buffer_start(options->contiguous ? BUFFER_DMABUF : kind, bytes,
			      options->hugetlb ? HUGE_PAGE : (size_t)getpagesize(), node);
	if (!buffer)
		return NULL;
	buffer->may_be_pageable = !must_pin && !options->contiguous;
	return buffer_finish(buffer, map_and_pin(buffer, options->hugetlb));
}

lt_buffer *buffer_new(size_t bytes, int node, const lt_buffer_options *options)
{
	return make(bytes, node, options, true);
}

lt_buffer *buffer_new_best_effort(size_t bytes, int node, const lt_buffer_options *options)
{
	return make(bytes, node, options, false);
}
