/* SPDX-License-Identifier: MIT */
/* Buffers. The public lt_buffer functions that need no device are defined with them. */
#ifndef LT_MEMORY_BUFFER_H
#define LT_MEMORY_BUFFER_H

#include <libtensor/buffer.h>

#include "memory/topology.h"

/* `options` has been read and its `device` turned into `node`, which may be ANY_NODE. */
lt_buffer *buffer_new(size_t bytes, int node, const lt_buffer_options *options);
lt_buffer *buffer_import(int fd, int node, const lt_buffer_options *options);

/* Takes over a mapping of a device's memory, even if it fails. */
lt_buffer *buffer_adopting_bar(void *data, size_t bytes);

int buffer_node(const lt_buffer *buffer);
bool buffer_is_read_only(const lt_buffer *buffer);
bool buffer_is_pinned(const lt_buffer *buffer);

/* A GPU driver's hold on the pages. The buffer calls `end`, if it is set, before it unmaps them. */
struct registration {
	void *owner;
	int refusal;
	void (*end)(void *data, void *owner);
};

struct registration *buffer_registration(lt_buffer *buffer);

/* Something else's hold on the pages, of which there may be any number. It ends as that one does.
 */
struct attachment {
	void (*end)(struct attachment *attachment);
	struct attachment *next;
};

void buffer_attach(lt_buffer *buffer, struct attachment *attachment);

/* Its dma-buf if it has one already, or -1. */
int buffer_existing_dmabuf(const lt_buffer *buffer);

/* lt_buffer_dmabuf(), on behalf of `op`. */
int buffer_dmabuf(const char *op, lt_buffer *buffer);

#endif
