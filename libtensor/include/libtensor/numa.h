/* SPDX-License-Identifier: MIT */
/* Where a tensor's pages lie, on a machine with several NUMA nodes. */
#ifndef LIBTENSOR_NUMA_H
#define LIBTENSOR_NUMA_H

#include <libtensor/device.h>

LT_BEGIN_DECLS

/*
 * Node N is the device cpu:N. Node numbers can have gaps, so this function returns the device name
 * of each node that has memory and processors, for an index below lt_cpu_nodes(). A node with only
 * memory (CXL, HBM) is used only when it is named, unless the process may use no other node.
 */
LT_API const char *lt_numa_device(int index);

/*
 * These make copies on the device cpu, which have no history and are complete when the call
 * returns. lt_numa_interleave() spreads the pages round-robin over the nodes of lt_numa_device().
 * lt_numa_replicate() puts a whole frozen copy (see lt_freeze) on each of those nodes, and an op or
 * a graph that runs on a node reads that node's copy.
 */
LT_API lt_tensor *lt_numa_interleave(const lt_tensor *x);
LT_API lt_tensor *lt_numa_replicate(const lt_tensor *x);

/*
 * Moves the storage, with all its views, to cpu:N; its address stays the same. This counts as a
 * write, and waits for queued work. A storage of up to 32 KiB shares its pages with others, and is
 * not moved. Wrapped, mapped and pinned memory is refused, and so is an interleaved or replicated
 * tensor.
 */
LT_API lt_status lt_numa_migrate(lt_tensor *x, const char *device);

/*
 * Returns how many of the storage's bytes are on cpu:N at this moment, or on any node if `device`
 * is cpu, or -1 on failure. Every replica counts, but a page that has never been written does not.
 */
LT_API int64_t lt_numa_bytes_on(const lt_tensor *x, const char *device);

LT_END_DECLS

#endif
