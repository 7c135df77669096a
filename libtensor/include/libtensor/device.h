/* SPDX-License-Identifier: MIT */
/* Devices, their streams, and where a new tensor goes. */
#ifndef LIBTENSOR_DEVICE_H
#define LIBTENSOR_DEVICE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * A device is a name:
 *
 *   cpu        host memory and all the cores that the process may use
 *   cpu:N      the memory and cores of NUMA node N; its tensors mix freely with those of cpu
 *   cuda:N     an NVIDIA GPU, in CUDA's numbering; cuda alone is cuda:0
 *   vulkan:N   a GPU of any make: discrete ones come first, and software ones last
 *   reference  plain scalar loops, to check the others against
 *   fake       shapes and dtypes without storage
 *
 * A GPU that cannot be used fails with LT_ERR_UNAVAILABLE, and a message that says what is missing.
 * So do webgpu and metal, which are not in this build.
 *
 * A stream runs a device's work in order; stream.h has asynchronous ones. An op runs where its
 * operands are; operands on devices that do not mix are an error, and lt_to_device() moves one.
 */
typedef struct lt_stream lt_stream;

/* Returns a description such as "NVIDIA H100 80GB HBM3, sm_90, 79.2 GiB". */
LT_API const char *lt_device_description(const char *device);

/* Lets a GPU's f32 matmul round its operands to 11 bits, for speed. It is off at first. */
LT_API lt_status lt_allow_tf32(const char *device, bool allowed);

/* Returns a device's default stream, which lasts as long as the process. */
LT_API lt_stream *lt_default_stream(const char *device);

/*
 * A thread's new tensors go to its current stream. At first that is the default stream of
 * $LT_DEVICE, or of cpu.
 */
LT_API lt_stream *lt_current_stream(void);
LT_API lt_status lt_use_stream(lt_stream *stream);
LT_API lt_status lt_use_device(const char *device);

LT_API const char *lt_stream_device(const lt_stream *stream);

/* Waits for all the work that the stream has been given. */
LT_API lt_status lt_stream_synchronize(lt_stream *stream);

/*
 * Returns the CUstream behind a stream of cuda:N, on that GPU's primary context. Streams of other
 * devices have no handle.
 */
LT_API void *lt_stream_handle(const lt_stream *stream);

/*
 * A placement says where a new tensor goes. If it names neither a device nor a stream, the tensor
 * goes to the current stream, so check a stream for NULL before you put it here.
 */
typedef struct lt_placement {
	size_t size;
	const char *device;
	lt_stream *stream;
	const char *pinned_for; /* a device: the tensor gets pinned host memory close to it */
} lt_placement;

#define LT_PLACE(...) LT_OPTIONS(lt_placement, __VA_ARGS__)

/*
 * These describe the cpu device: its instruction set ("avx512", "avx2", "neon" or "generic", which
 * $LT_CPU_ISA can choose), its number of threads ($LT_NUM_THREADS), and the number of NUMA nodes
 * that lt_numa_device() lists. A setting that cannot be met makes these fail with NULL or -1, and
 * makes every use of the device fail too.
 */
LT_API const char *lt_cpu_isa(void);
LT_API int lt_cpu_threads(void);
LT_API int lt_cpu_nodes(void);

/*
 * From now on at most `count` threads share an op, on any cpu device. This never adds to the number
 * that the process began with, and changes no result. Any thread may call it at any time.
 */
LT_API lt_status lt_limit_cpu_threads(int64_t count);

LT_END_DECLS

#endif
