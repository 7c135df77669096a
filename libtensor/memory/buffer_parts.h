/* SPDX-License-Identifier: MIT */
/* What the buffer_*.c files share. Memory is mapped, placed on its node, and only then pinned. */
#ifndef LT_MEMORY_BUFFER_PARTS_H
#define LT_MEMORY_BUFFER_PARTS_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "memory/buffer.h"

enum buffer_kind {
	BUFFER_PRIVATE,
	BUFFER_MEMFD,
	BUFFER_DMABUF, /* the module's */
	BUFFER_FOREIGN_DMABUF,
	BUFFER_BAR,
};

struct lt_buffer {
	atomic_long references;
	enum buffer_kind kind;
	void *data;
	size_t bytes;
	size_t mapped_bytes;
	int fd;		   /* what is mapped, or -1 */
	atomic_int dmabuf; /* the module's pin, or `fd` if that is a dma-buf, or -1 */
	int node;
	bool read_only;
	bool locked; /* by mlock(), for as long as there is no `dmabuf` */

	struct registration registration;
	struct attachment *_Atomic attachments;

	LIST_ENTRY(lt_buffer) link;
	void *copy_for_child;
};

/* buffer.c. The second frees a buffer that has failed, and lists one that has not. */
lt_buffer *buffer_start(enum buffer_kind kind, size_t bytes, size_t page, int node);
lt_buffer *buffer_finish(lt_buffer *buffer, bool has_failed);
void buffer_destroy(lt_buffer *buffer);

/* buffer_map.c */
lt_status buffer_check_room(size_t bytes, int node);
lt_status buffer_map_file(lt_buffer *buffer, bool hugetlb);
lt_status buffer_place(const lt_buffer *buffer);

/* buffer_pin.c. The first sets `locked`, and records no error. */
bool buffer_lock(lt_buffer *buffer);
lt_status buffer_pin(lt_buffer *buffer);
lt_status buffer_allocate_contiguous(lt_buffer *buffer);

/* buffer_fork.c. The second also destroys it, so that no child inherits half a buffer. */
void buffer_list(lt_buffer *buffer);
void buffer_unlist(lt_buffer *buffer);

#endif
