/* SPDX-License-Identifier: MIT */
/* Pinned buffers: memory that stays in RAM, for I/O and tensors at once. */
#ifndef LIBTENSOR_BUFFER_H
#define LIBTENSOR_BUFFER_H

#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

typedef struct lt_buffer lt_buffer;

typedef struct lt_buffer_options {
	size_t size;
	const char *device; /* "cpu:N" puts the pages on NUMA node N */
	bool shareable;	    /* other processes can map it: see lt_buffer_fd() */
	bool hugetlb; /* reserved huge pages, or an error; otherwise transparent ones where offered
		       */
	bool read_only; /* for lt_buffer_import() */
} lt_buffer_options;

#define LT_BUFFER(...) LT_OPTIONS(lt_buffer_options, __VA_ARGS__)

/*
 * Zeroed, page-aligned and resident, and counted against the memlock limit. A request that cannot
 * be met in full fails.
 */
LT_API lt_buffer *lt_buffer_new(size_t bytes, const lt_buffer_options *options);

/*
 * Maps and pins all of another buffer's lt_buffer_fd(), or of any memfd that is sealed against
 * shrinking. The caller keeps `fd`.
 */
LT_API lt_buffer *lt_buffer_import(int fd, const lt_buffer_options *options);

/* Buffers are counted, and each tensor over one holds a reference. Scopes do not own them. */
LT_API lt_buffer *lt_buffer_retain(lt_buffer *buffer);
LT_API void lt_buffer_release(lt_buffer *buffer);

LT_API void *lt_buffer_data(const lt_buffer *buffer);
LT_API size_t lt_buffer_size(const lt_buffer *buffer);

/* A shareable buffer's descriptor, to pass to another process; borrowed. -1 on failure. */
LT_API int lt_buffer_fd(const lt_buffer *buffer);

/* What holds the pages: "mlock", or "none" in a forked child that could not lock them again. */
LT_API const char *lt_buffer_pinning(const lt_buffer *buffer);

/* A row-major cpu tensor that starts `offset` bytes into the buffer. */
LT_API lt_tensor *lt_from_buffer(lt_buffer *buffer, size_t offset, lt_shape shape, lt_dtype dtype);

LT_END_DECLS

#endif
