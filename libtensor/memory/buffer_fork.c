/* SPDX-License-Identifier: MIT */
/* What becomes of the buffers when the process forks. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory/buffer.h"
#include "memory/pages.h"

static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, lt_buffer) buffers;

void buffer_list(lt_buffer *buffer)
{
	pthread_mutex_lock(&buffers_lock);
	LIST_INSERT_HEAD(&buffers, buffer, link);
	pthread_mutex_unlock(&buffers_lock);
}

void buffer_unlist(lt_buffer *buffer)
{
	pthread_mutex_lock(&buffers_lock);
	LIST_REMOVE(buffer, link);
	buffer_destroy(buffer);
	pthread_mutex_unlock(&buffers_lock);
}

#ifdef __SANITIZE_THREAD__
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
#else
#define AnnotateIgnoreReadsBegin(file, line)
#define AnnotateIgnoreReadsEnd(file, line)
#endif

/* As in any fork, the child cannot rely on bytes that another thread is writing. It is no race. */
static void copy_for_child(const lt_buffer *buffer)
{
	AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
	memcpy(buffer->copy_for_child, buffer->data, buffer->bytes);
	AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
}

/*
 * Copy-on-write would move the parent to a new page at its next write, away from the pinned one. So
 * a private buffer is not inherited: the child gets a copy that is made here, as the kernel does
 * for pages that it has pinned itself. The child shares the pages only if there is no room for the
 * copy.
 */
static void before_fork(void)
{
	lt_buffer *buffer;

	pthread_mutex_lock(&buffers_lock);
	LIST_FOREACH(buffer, &buffers, link) {
		if (buffer->kind != BUFFER_PRIVATE)
			continue;
		buffer->copy_for_child = pages_map(buffer->mapped_bytes, 1);
		if (!buffer->copy_for_child) {
			madvise(buffer->data, buffer->mapped_bytes, MADV_DOFORK);
			continue;
		}
		pages_bind(buffer->copy_for_child, buffer->mapped_bytes, buffer->node);
		copy_for_child(buffer);
	}
}

/*
 * A child does not inherit mlock(), and a private buffer's dma-buf pins the parent's pages. So the
 * child locks its pages again. A new pin by the module would count against the limit that parent
 * and child share, so it waits until the child asks for a dma-buf.
 */
static void lock_in_child(lt_buffer *buffer)
{
	if (buffer->kind == BUFFER_PRIVATE && buffer->dmabuf >= 0)
		close(atomic_exchange(&buffer->dmabuf, -1));
	if (buffer->kind != BUFFER_BAR && buffer->dmabuf < 0)
		buffer_lock(buffer);
}

static void after_fork(bool is_child)
{
	lt_buffer *buffer;

	LIST_FOREACH(buffer, &buffers, link) {
		size_t bytes = buffer->mapped_bytes;

		if (buffer->copy_for_child && is_child)
			mremap(buffer->copy_for_child, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
			       buffer->data);
		else if (buffer->copy_for_child)
			munmap(buffer->copy_for_child, bytes);
		buffer->copy_for_child = NULL;
		if (buffer->kind == BUFFER_PRIVATE)
			madvise(buffer->data, bytes, MADV_DONTFORK);
		if (is_child)
			lock_in_child(buffer);
	}
	pthread_mutex_unlock(&buffers_lock);
}

static void after_fork_in_parent(void)
{
	after_fork(false);
}

static void after_fork_in_child(void)
{
	after_fork(true);
}

/*
 * The handler that is registered first runs first in the child. This one must run before other code
 * can map something at a private buffer's address.
 */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
