/* SPDX-License-Identifier: MIT */
/* Pinning a buffer's pages: by the module where it can be used, and by mlock() elsewhere. */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/error.h"
#include "memory/buffer.h"
#include "memory/control.h"
#include "memory/pool.h"

/*
 * `error` is the errno value that the module gave, or its equivalent from mlock(). `what` names the
 * feature that needs the module.
 */
static lt_status fail_to_pin(const lt_buffer *buffer, int error, const char *op, const char *what)
{
	struct bytes_text bytes = bytes_text(buffer->bytes);
	struct rlimit limit;

	if (error == EDQUOT && !getrlimit(RLIMIT_MEMLOCK, &limit))
		return fail(LT_ERR_LIMIT, NULL,
			    "pin %s: %sover the memlock limit of %s (raise it with `ulimit -l` or "
			    "LimitMEMLOCK=)",
			    bytes.text,
			    buffer->mapped_bytes > limit.rlim_cur ? "" :
								    "with what is pinned already, ",
			    bytes_text(limit.rlim_cur).text);
	/*
	 * The range is mapped, so EFAULT means that a page, such as a huge one, was not available.
	 */
	if (error == ENOMEM || error == EFAULT)
		return fail(LT_ERR_MEMORY, NULL, "pin %s: out of memory", bytes.text);
	return control_fail(op, what, error);
}

/* This makes the system call itself, because the sanitizers turn mlock() into a no-op. */
bool buffer_lock(lt_buffer *buffer)
{
	buffer->locked = !syscall(SYS_mlock, buffer->data, buffer->mapped_bytes);
	return buffer->locked;
}

/*
 * mlock() gives ENOMEM both for the memlock limit and for a lack of pages. With MLOCK_ONFAULT it
 * fails only for the limit, which tells the two apart.
 */
static int pin_by_mlock(lt_buffer *buffer)
{
	if (buffer_lock(buffer))
		return 0;
	if (syscall(SYS_mlock2, buffer->data, buffer->mapped_bytes, MLOCK_ONFAULT) &&
	    (errno == ENOMEM || errno == EPERM))
		return EDQUOT;
	return ENOMEM;
}

/* Threads may race to do this for a buffer that is in use; the first to finish wins. */
static int pin_by_module(lt_buffer *buffer)
{
	struct tensormem_pin pin = {
		.size = sizeof(pin),
		.flags = buffer->read_only ? TENSORMEM_PIN_READ_ONLY : 0,
		.address = (uintptr_t)buffer->data,
		.length = buffer->mapped_bytes,
	};
	int dmabuf = control_call(TENSORMEM_PIN, &pin), none = -1;

	if (dmabuf >= 0 && !atomic_compare_exchange_strong(&buffer->dmabuf, &none, dmabuf))
		close(dmabuf);
	return buffer->dmabuf >= 0 ? 0 : -dmabuf;
}

static int pin_by_module_or_mlock(lt_buffer *buffer)
{
	int error = pin_by_module(buffer);

	return control_is_unavailable(error) ? pin_by_mlock(buffer) : error;
}

static int allocate_contiguous(lt_buffer *buffer)
{
	struct tensormem_allocate allocate = {
		.size = sizeof(allocate),
		.flags = TENSORMEM_ALLOCATE_CONTIGUOUS,
		.length = buffer->mapped_bytes,
		.node = buffer->node == ANY_NODE ? TENSORMEM_ANY_NODE : buffer->node,
	};
	int dmabuf = control_call(TENSORMEM_ALLOCATE, &allocate);

	if (dmabuf < 0)
		return -dmabuf;
	buffer->fd = dmabuf;
	buffer->dmabuf = dmabuf;
	return 0;
}

static lt_status pin_new_pages(lt_buffer *buffer, int (*pin)(lt_buffer *buffer), const char *what)
{
	int error = pin(buffer);
	char op[sizeof("pin ") + sizeof(struct bytes_text)];

	if (error == ENOMEM) {
		pool_trim_all();
		error = pin(buffer);
	}
	if (!error || (error == EDQUOT && buffer->may_be_pageable))
		return LT_OK;
	snprintf(op, sizeof(op), "pin %s", bytes_text(buffer->bytes).text);
	return fail_to_pin(buffer, error, op, what);
}

lt_status buffer_pin(lt_buffer *buffer)
{
	return pin_new_pages(buffer, pin_by_module_or_mlock, "pinning");
}

lt_status buffer_allocate_contiguous(lt_buffer *buffer)
{
	struct tensormem_info info = { .size = sizeof(info) };

	if (!control_call(TENSORMEM_INFO, &info) &&
	    buffer->mapped_bytes > info.max_contiguous_bytes)
		return fail(LT_ERR_LIMIT, NULL,
			    "pin %s: a contiguous buffer has %s at most (behind an IOMMU, a device "
			    "needs none)",
			    bytes_text(buffer->bytes).text,
			    bytes_text(info.max_contiguous_bytes).text);
	return pin_new_pages(buffer, allocate_contiguous, "contiguous memory");
}

lt_status buffer_check_attached(const char *op, const lt_buffer *buffer)
{
	struct tensormem_query query = { .size = sizeof(query), .fd = buffer->dmabuf };

	if (buffer->kind != BUFFER_MEMFD || query.fd < 0 || control_call(TENSORMEM_QUERY, &query) ||
	    !(query.properties & TENSORMEM_BUFFER_DETACHED))
		return LT_OK;
	return fail(LT_ERR_STATE, op,
		    "a hole has been punched in the buffer's memfd, so a device would see other "
		    "pages than the CPU does (import the descriptor again)");
}

int buffer_dmabuf(const char *op, lt_buffer *buffer)
{
	int error;

	if (INVALID_ARG(op, buffer) || buffer_check_attached(op, buffer))
		return -1;
	if (buffer->dmabuf >= 0)
		return buffer->dmabuf;
	if (buffer->kind == BUFFER_BAR) {
		record_error(LT_ERR_STATE, 0, op,
			     "the memory is a BAR, which has no dma-buf of its own (see "
			     "`lt_pci_export_bar()`)");
		return -1;
	}
	error = pin_by_module(buffer);
	if (error) {
		fail_to_pin(buffer, error, op, "a dma-buf");
		return -1;
	}
	syscall(SYS_munlock, buffer->data, buffer->mapped_bytes);
	return buffer->dmabuf;
}
