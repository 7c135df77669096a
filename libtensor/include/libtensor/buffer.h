/* SPDX-License-Identifier: MIT */
/* Buffers: pinned memory that I/O, devices and tensors can use at once. */
#ifndef LIBTENSOR_BUFFER_H
#define LIBTENSOR_BUFFER_H

#include <libtensor/dtype.h>
#include <libtensor/error.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * The tensormem module pins a buffer if /dev/tensormem can be opened, and mlock() does otherwise.
 * Without the module, a request that needs it fails with LT_ERR_UNAVAILABLE. Any number of threads
 * may use a buffer at once.
 */
typedef struct lt_buffer lt_buffer;

typedef struct lt_buffer_options {
	size_t size;
	const char *device; /* "cpu:N" puts the pages on NUMA node N */
	bool shareable;	    /* other processes can map it: see lt_buffer_fd() */
	bool hugetlb;	    /* use reserved huge pages, not transparent ones */
	bool read_only;	    /* for lt_buffer_import() */
	bool contiguous;    /* one range of physical memory, and shareable; needs the module */
} lt_buffer_options;

#define LT_BUFFER(...) LT_OPTIONS(lt_buffer_options, __VA_ARGS__)

/*
 * Allocates a buffer that is zeroed, page-aligned and resident. It counts against the memlock
 * limit. A request that cannot be met in full fails.
 */
LT_API lt_buffer *lt_buffer_new(size_t bytes, const lt_buffer_options *options);

/*
 * Works like lt_buffer_new(), but past the memlock limit it gives a buffer that is not pinned. It
 * is for code to which pinning is only a gain in speed.
 */
LT_API lt_buffer *lt_buffer_new_best_effort(size_t bytes, const lt_buffer_options *options);

/*
 * Maps the whole of `fd`, which is another buffer's lt_buffer_fd(), a memfd that is sealed against
 * shrinking, or any driver's dma-buf that can be mapped. The call pins a memfd; a dma-buf's pages
 * are held by its exporter. No page is moved, so it is an error to give an option that the memory
 * is not known to meet. The caller keeps `fd`.
 */
LT_API lt_buffer *lt_buffer_import(int fd, const lt_buffer_options *options);

/*
 * Buffers are reference-counted, and each tensor over a buffer holds a reference. Scopes do not own
 * buffers.
 */
LT_API lt_buffer *lt_buffer_retain(lt_buffer *buffer);
LT_API void lt_buffer_release(lt_buffer *buffer);

LT_API void *lt_buffer_data(const lt_buffer *buffer);
LT_API size_t lt_buffer_size(const lt_buffer *buffer);

/*
 * Returns the descriptor of a shareable or imported buffer, to pass to another process, or -1 on
 * failure. The descriptor is borrowed.
 */
LT_API int lt_buffer_fd(const lt_buffer *buffer);

/*
 * Returns the buffer as a dma-buf of whole pages, for another driver, or -1 on failure. The
 * descriptor is borrowed. If mlock() has pinned the buffer so far, as it does a forked child's copy
 * of a private buffer, the module takes the pinning over.
 */
LT_API int lt_buffer_dmabuf(lt_buffer *buffer);

/*
 * Returns what pins the pages: "tensormem" or "mlock". It is "none" for a BAR, for another driver's
 * dma-buf, after a best effort that failed, and in a forked child that could not lock the pages.
 */
LT_API const char *lt_buffer_pinning(const lt_buffer *buffer);

/*
 * Call these before and after the CPU uses a buffer that another driver shares.
 * lt_buffer_begin_cpu_access() waits for that driver's work on the buffer, and both keep the caches
 * coherent. They do nothing for a buffer that has no dma-buf. lt_buffer_begin_cpu_access() fails if
 * a hole has been punched in the buffer's memfd, because devices then see other pages than the CPU.
 */
LT_API lt_status lt_buffer_begin_cpu_access(lt_buffer *buffer);
LT_API lt_status lt_buffer_end_cpu_access(lt_buffer *buffer);

/*
 * Returns a row-major cpu tensor that starts `offset` bytes into the buffer. Each such tensor has a
 * storage of its own, which streams order, and which fails, apart from the others.
 */
LT_API lt_tensor *lt_from_buffer(lt_buffer *buffer, size_t offset, lt_shape shape, lt_dtype dtype);

/*
 * Returns whether such a tensor, a view of one, or queued work on one still exists. Once none does,
 * the buffer can be filled again.
 */
LT_API bool lt_buffer_has_tensors(const lt_buffer *buffer);

LT_END_DECLS

#endif
