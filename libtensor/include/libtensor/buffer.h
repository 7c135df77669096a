/* SPDX-License-Identifier: MIT */
/* Buffers: memory that stays where it is, for I/O, devices and tensors at once. */
#ifndef LIBTENSOR_BUFFER_H
#define LIBTENSOR_BUFFER_H

#include <libtensor/dtype.h>
#include <libtensor/error.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * The tensormem module pins a buffer if /dev/tensormem can be opened, and mlock() does otherwise.
 * What only the module can give fails without it, with LT_ERR_UNAVAILABLE. Any number of threads
 * may use a buffer at once.
 */
typedef struct lt_buffer lt_buffer;

typedef struct lt_buffer_options {
	size_t size;
	const char *device; /* "cpu:N" puts the pages on NUMA node N */
	bool shareable;	    /* other processes can map it: see lt_buffer_fd() */
	bool hugetlb;	    /* reserved huge pages; otherwise transparent ones where offered */
	bool read_only;	    /* for lt_buffer_import() */
	bool contiguous;    /* one range of physical memory, and shareable; needs the module */
} lt_buffer_options;

#define LT_BUFFER(...) LT_OPTIONS(lt_buffer_options, __VA_ARGS__)

/*
 * Zeroed, page-aligned and resident, and counted against the memlock limit. A request that cannot
 * be met in full fails.
 */
LT_API lt_buffer *lt_buffer_new(size_t bytes, const lt_buffer_options *options);

/*
 * Maps all of another buffer's lt_buffer_fd(), of a memfd that is sealed against shrinking, or of
 * any driver's dma-buf that can be mapped. A memfd is pinned; a dma-buf's pages are its exporter's
 * to hold. Nothing is moved, so an option that the memory is not known to meet is an error. The
 * caller keeps `fd`.
 */
LT_API lt_buffer *lt_buffer_import(int fd, const lt_buffer_options *options);

/* Buffers are counted, and each tensor over one holds a reference. Scopes do not own them. */
LT_API lt_buffer *lt_buffer_retain(lt_buffer *buffer);
LT_API void lt_buffer_release(lt_buffer *buffer);

LT_API void *lt_buffer_data(const lt_buffer *buffer);
LT_API size_t lt_buffer_size(const lt_buffer *buffer);

/* A shareable or imported buffer's descriptor, for another process; borrowed. -1 on failure. */
LT_API int lt_buffer_fd(const lt_buffer *buffer);

/*
 * The buffer as a dma-buf of whole pages, for another driver; borrowed. -1 on failure. One that
 * mlock() holds passes to the module now, as a forked child's copy of a private buffer does.
 */
LT_API int lt_buffer_dmabuf(lt_buffer *buffer);

/*
 * What holds the pages: "tensormem" or "mlock". It is "none" for a BAR, for another driver's
 * dma-buf, and in a forked child that could not lock them again.
 */
LT_API const char *lt_buffer_pinning(const lt_buffer *buffer);

/*
 * Put these around the CPU's use of a buffer that another driver shares. The first waits for that
 * driver's work on it, and both keep the caches right. Without a dma-buf they do nothing.
 */
LT_API lt_status lt_buffer_begin_cpu_access(lt_buffer *buffer);
LT_API lt_status lt_buffer_end_cpu_access(lt_buffer *buffer);

/* A row-major cpu tensor that starts `offset` bytes into the buffer. */
LT_API lt_tensor *lt_from_buffer(lt_buffer *buffer, size_t offset, lt_shape shape, lt_dtype dtype);

LT_END_DECLS

#endif
