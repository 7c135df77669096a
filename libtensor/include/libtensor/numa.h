/* SPDX-License-Identifier: MIT */
/* Where a tensor's pages lie, on a machine with several NUMA nodes. */
#ifndef LIBTENSOR_NUMA_H
#define LIBTENSOR_NUMA_H

#include <libtensor/device.h>

LT_BEGIN_DECLS

/*
 * A node is the device cpu:N. Node numbers can have gaps, so this names the device of each one
 * that has memory and processors, for an index below lt_cpu_nodes(). A node with memory alone (CXL,
 * HBM) is used only by its name, unless the process may use no other.
 */
LT_API const char *lt_numa_device(int index);

/*
 * Copies on the device cpu, with no history, that are complete when the call returns. The pages of
 * the first are dealt to those nodes in turn. The second is frozen (see lt_freeze), and lies whole
 * on each of them: an op or a graph that runs on a node reads that node's copy.
 */
LT_API lt_tensor *lt_numa_interleave(const lt_tensor *x);
LT_API lt_tensor *lt_numa_replicate(const lt_tensor *x);

/*
 * Moves the storage, with all its views, to cpu:N; its address stays the same. This counts as a
 * write, and waits for queued work. A storage of up to 32 KiB shares its pages with others, and is
 * left as it is. Wrapped, mapped and pinned memory is refused, as is what lies on several nodes.
 */
LT_API lt_status lt_numa_migrate(lt_tensor *x, const char *device);

/*
 * How many of the storage's bytes the kernel now has on cpu:N, or for cpu, on any node; -1 on
 * failure. Every copy counts, and a page that has never been written does not.
 */
LT_API int64_t lt_numa_bytes_on(const lt_tensor *x, const char *device);

LT_END_DECLS

#endif
