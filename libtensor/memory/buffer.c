/* SPDX-License-Identifier: MIT */
/* Making, releasing and querying a buffer. */
#include <errno.h>
#include <linux/dma-buf.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"
#include "core/util.h"
#include "memory/buffer.h"
#include "memory/pci.h"

lt_buffer *buffer_start(enum buffer_kind kind, size_t bytes, size_t page, int node)
{
	lt_buffer *buffer = malloc(sizeof(*buffer));

	if (!buffer)
		return fail_null(LT_ERR_MEMORY, NULL, "make a buffer of %s: out of memory",
				 bytes_text(bytes).text);
	*buffer = (lt_buffer){
		.references = 1,
		.kind = kind,
		.bytes = bytes,
		.mapped_bytes = round_up(max64(bytes, 1), page),
		.fd = -1,
		.dmabuf = -1,
		.node = node,
	};
	return buffer;
}

void buffer_destroy(lt_buffer *buffer)
{
	if (buffer->data)
		munmap(buffer->data, buffer->mapped_bytes);
	if (buffer->dmabuf >= 0 && buffer->dmabuf != buffer->fd)
		close(buffer->dmabuf);
	if (buffer->fd >= 0)
		close(buffer->fd);
	lt_pci_close(buffer->pci);
	free(buffer);
}

lt_buffer *buffer_finish(lt_buffer *buffer, bool has_failed)
{
	if (has_failed) {
		buffer_destroy(buffer);
		return NULL;
	}
	buffer_list(buffer);
	return buffer;
}

lt_buffer *buffer_adopting_bar(void *data, size_t bytes, lt_pci *pci, int bar)
{
	lt_buffer *buffer = buffer_start(BUFFER_BAR, bytes, getpagesize(), ANY_NODE);

	if (!buffer) {
		munmap(data, bytes);
		return NULL;
	}
	buffer->data = data;
	buffer->pci = pci;
	buffer->bar = bar;
	pci->references++;
	return buffer_finish(buffer, false);
}

void buffer_attach(lt_buffer *buffer, struct attachment *attachment)
{
	attachment->next = atomic_exchange(&buffer->attachments, attachment);
}

static bool is_held_by_module(const lt_buffer *buffer)
{
	return buffer->dmabuf >= 0 && buffer->kind != BUFFER_FOREIGN_DMABUF;
}

bool buffer_is_pinned(const lt_buffer *buffer)
{
	return is_held_by_module(buffer) || buffer->locked;
}

lt_buffer *lt_buffer_retain(lt_buffer *buffer)
{
	if (INVALID_ARG("buffer_retain", buffer))
		return NULL;
	atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
	return buffer;
}

void lt_buffer_release(lt_buffer *buffer)
{
	if (!buffer || atomic_fetch_sub(&buffer->references, 1) > 1)
		return;
	if (buffer->registration.end)
		buffer->registration.end(buffer->data, buffer->registration.owner);
	for (struct attachment *attachment = buffer->attachments, *next; attachment;
	     attachment = next) {
		next = attachment->next;
		attachment->end(attachment);
	}
	buffer_unlist(buffer);
}

void *lt_buffer_data(const lt_buffer *buffer)
{
	return INVALID_ARG("buffer_data", buffer) ? NULL : buffer->data;
}

size_t lt_buffer_size(const lt_buffer *buffer)
{
	return INVALID_ARG("buffer_size", buffer) ? 0 : buffer->bytes;
}

int lt_buffer_fd(const lt_buffer *buffer)
{
	if (INVALID_ARG("buffer_fd", buffer))
		return -1;
	if (buffer->fd < 0)
		record_error(LT_ERR_STATE, 0, "buffer_fd", "the buffer is %s",
			     buffer->kind == BUFFER_BAR ? "a BAR, which cannot be shared" :
							  "private (make it with `shareable` set)");
	return buffer->fd;
}

int lt_buffer_dmabuf(lt_buffer *buffer)
{
	return buffer_dmabuf("buffer_dmabuf", buffer);
}

const char *lt_buffer_pinning(const lt_buffer *buffer)
{
	if (INVALID_ARG("buffer_pinning", buffer))
		return NULL;
	if (is_held_by_module(buffer))
		return "tensormem";
	return buffer->locked ? "mlock" : "none";
}

static lt_status sync_dmabuf(const char *op, const lt_buffer *buffer, uint64_t edge)
{
	struct dma_buf_sync sync;

	if (INVALID_ARG(op, buffer))
		return failed();
	sync.flags = edge | (buffer->read_only ? DMA_BUF_SYNC_READ : DMA_BUF_SYNC_RW);
	while (buffer->dmabuf >= 0 && ioctl(buffer->dmabuf, DMA_BUF_IOCTL_SYNC, &sync))
		if (errno != EINTR && errno != EAGAIN)
			return fail_errno_only(errno, op);
	return LT_OK;
}

lt_status lt_buffer_begin_cpu_access(lt_buffer *buffer)
{
	const char *op = "buffer_begin_cpu_access";

	if (INVALID_ARG(op, buffer))
		return failed();
	TRY(buffer_check_attached(op, buffer));
	return sync_dmabuf(op, buffer, DMA_BUF_SYNC_START);
}

lt_status lt_buffer_end_cpu_access(lt_buffer *buffer)
{
	return sync_dmabuf("buffer_end_cpu_access", buffer, DMA_BUF_SYNC_END);
}
