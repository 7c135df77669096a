/* SPDX-License-Identifier: MIT */
/* Pinned host memory. The public lt_buffer functions that need no device are defined with it. */
#ifndef LT_MEMORY_BUFFER_H
#define LT_MEMORY_BUFFER_H

#include <libtensor/buffer.h>

#include "memory/topology.h"

/* `options` has been read and its `device` turned into `node`, which may be ANY_NODE. */
lt_buffer *buffer_new(size_t bytes, int node, const lt_buffer_options *options);
lt_buffer *buffer_import(int fd, int node, const lt_buffer_options *options);

int buffer_node(const lt_buffer *buffer);
bool buffer_is_read_only(const lt_buffer *buffer);

#endif
