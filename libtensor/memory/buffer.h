/* SPDX-License-Identifier: MIT */
/* Buffers. Their memory is mapped, placed on its NUMA node, and only then pinned. */
#ifndef LT_MEMORY_BUFFER_H
#define LT_MEMORY_BUFFER_H

#include <libtensor/buffer.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "memory/topology.h"

/*
 * This records that a GPU driver has registered the pages. The buffer calls `end`, if it is set,
 * before it unmaps them.
 */
struct registration {
	void *owner;
	int error; /* the driver's code, if it refused to register the pages */
	void (*end)(void *data, void *owner);
};

/*
 * An attachment is any other user of the pages. A buffer may have many, and calls the `end` of each
 * before it unmaps the pages.
 */
struct attachment {
	void (*end)(struct attachment *attachment);
	struct attachment *next;
};

enum buffer_kind {
	BUFFER_PRIVATE,
	BUFFER_MEMFD,
	BUFFER_DMABUF, /* a dma-buf that the module exported */
	BUFFER_FOREIGN_DMABUF,
	BUFFER_BAR,
};

struct lt_buffer {
	atomic_long references;
	atomic_long storages; /* how many of the references are those of tensors */
	enum buffer_kind kind;
	void *data;
	size_t bytes;
	size_t mapped_bytes;
	int fd;		   /* the file that is mapped, or -1 */
	atomic_int dmabuf; /* the module's pin, or `fd` if that is a dma-buf, or -1 */
	int node;
	bool read_only;
	bool may_be_pageable; /* reaching the memlock limit is no error */
	bool locked;	      /* mlock() pins the pages, until there is a `dmabuf` */

	struct lt_pci *pci; /* for a BAR: a reference to its device, and its number there */
	int bar;

	struct registration registration;
	struct attachment *_Atomic attachments;

	LIST_ENTRY(lt_buffer) link;
	void *copy_for_child;
};

/* The caller has read `options`, and turned its `device` into `node`, which may be ANY_NODE. */
lt_buffer *buffer_new(size_t bytes, int node, const lt_buffer_options *options);
lt_buffer *buffer_new_best_effort(size_t bytes, int node, const lt_buffer_options *options);
lt_buffer *buffer_import(int fd, int node, const lt_buffer_options *options);

/* Makes a buffer that owns a mapping of a device's memory. On failure it unmaps the memory. */
lt_buffer *buffer_adopting_bar(void *data, size_t bytes, struct lt_pci *pci, int bar);

bool buffer_is_pinned(const lt_buffer *buffer);
void buffer_attach(lt_buffer *buffer, struct attachment *attachment);

/* Does what lt_buffer_dmabuf() does, with `op` in its errors. */
int buffer_dmabuf(const char *op, lt_buffer *buffer);

/* The functions below are the steps of making and freeing a buffer, for the buffer_*.c files. */

/*
 * In buffer.c. buffer_finish() destroys a buffer that has failed, and otherwise adds it to the list
 * of live buffers.
 */
lt_buffer *buffer_start(enum buffer_kind kind, size_t bytes, size_t page, int node);
lt_buffer *buffer_finish(lt_buffer *buffer, bool has_failed);
void buffer_destroy(lt_buffer *buffer);

/* In buffer_map.c. */
lt_status buffer_check_room(size_t bytes, int node);
lt_status buffer_map_file(lt_buffer *buffer, bool hugetlb);
lt_status buffer_place(const lt_buffer *buffer);

/* In buffer_pin.c. buffer_lock() sets `locked`, and records no error. */
bool buffer_lock(lt_buffer *buffer);
lt_status buffer_pin(lt_buffer *buffer);
lt_status buffer_allocate_contiguous(lt_buffer *buffer);

/* Fails if the pinned pages are no longer those that the buffer's memfd holds. */
lt_status buffer_check_attached(const char *op, const lt_buffer *buffer);

/*
 * In buffer_fork.c, which keeps the list of live buffers. buffer_unlist() also destroys the buffer,
 * under the list's lock, so that no forked child inherits half a buffer.
 */
void buffer_list(lt_buffer *buffer);
void buffer_unlist(lt_buffer *buffer);

#endif
