/* SPDX-License-Identifier: MIT */
/* The engine that drives an NVMe controller from user space. It can only read. */
#ifndef LT_DISK_NVME_H
#define LT_DISK_NVME_H

#include "disk/engine/engine.h"

/* Returns what follows "nvme:" in a source's path, or NULL if the path is a file's. */
static inline const char *nvme_name_in(const char *path)
{
	return strncmp(path, "nvme:", strlen("nvme:")) ? NULL : path + strlen("nvme:");
}

/*
 * Opens "ADDRESS" or "ADDRESS/NAMESPACE", stores its size, and returns its handle for requests, or
 * -1. If `*engine` is NULL it makes one, which the caller frees even after a failure. Otherwise the
 * namespace must be one of that engine's controller.
 */
int nvme_open_namespace(struct engine **engine, const char *name, int64_t timeout_ms,
			int64_t *bytes);

/* Performs a read at any offset into any memory, while no other is in flight. */
lt_status nvme_perform_whole(struct engine *engine, struct request *request);

#endif
