/* SPDX-License-Identifier: MIT */
/* Buffers. Their memory is mapped, placed on its NUMA node, and only then pinned. */
#ifndef LT_MEMORY_BUFFER_H
#define LT_MEMORY_BUFFER_H

#include <libtensor/buffer.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "memory/topology.h"

/* A GPU driver's hold on the pages. The buffer calls `end`, if it is set, before it unmaps them. */
struct registration {
	void *owner;
	int refusal;
	void (*end)(void *data, void *owner);
};

/* Any other hold on the pages. A buffer may have many, and ends each before it unmaps the pages. */
struct attachment {
	void (*end)(struct attachment *attachment);
	struct attachment *next;
};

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

/* `options` has been read and its `device` turned into `node`, which may be ANY_NODE. */
lt_buffer *buffer_new(size_t bytes, int node, const lt_buffer_options *options);
lt_buffer *buffer_import(int fd, int node, const lt_buffer_options *options);

/* Takes over a mapping of a device's memory, even if it fails. */
lt_buffer *buffer_adopting_bar(void *data, size_t bytes);

bool buffer_is_pinned(const lt_buffer *buffer);
void buffer_attach(lt_buffer *buffer, struct attachment *attachment);

/* Does what lt_buffer_dmabuf() does, with `op` in its errors. */
int buffer_dmabuf(const char *op, lt_buffer *buffer);

/* The rest are the steps of making and freeing a buffer, which the buffer_*.c files share. */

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
