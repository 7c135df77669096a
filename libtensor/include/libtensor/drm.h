/* SPDX-License-Identifier: MIT */
/* The machine's GPUs as DRM sees them, and buffers shared with them through PRIME. */
#ifndef LIBTENSOR_DRM_H
#define LIBTENSOR_DRM_H

#include <libtensor/buffer.h>
#include <libtensor/pci.h>

LT_BEGIN_DECLS

typedef struct lt_drm_info {
	size_t size;			      /* set by the caller, to sizeof(lt_drm_info) */
	char driver[32];		      /* such as "amdgpu"; "" if unknown */
	char render_node[64];		      /* such as "/dev/dri/renderD128" */
	char pci_address[LT_PCI_ADDRESS_MAX]; /* "" if it is not on PCI */
	int node;			      /* its NUMA node, or -1 */
} lt_drm_info;

/*
 * These list the devices that have a render node, in the order of those nodes, whether or not the
 * process may open them. The index is not the N of cuda:N or vulkan:N. Each call scans the devices
 * again. Having no device is not an error; the count is -1 on failure.
 */
LT_API int lt_drm_count(void);
LT_API lt_status lt_drm_get_info(int index, lt_drm_info *info);

/*
 * Returns a buffer over the GEM object that `handle` names on the open DRM node `drm_fd`. The
 * buffer holds the object, so the handle and the node may be closed. The options are those of
 * lt_buffer_import().
 */
LT_API lt_buffer *lt_drm_export_buffer(int drm_fd, uint32_t handle,
				       const lt_buffer_options *options);

/*
 * Makes a GEM handle for the buffer's lt_buffer_dmabuf(). The handle holds the pages until the
 * caller closes it, with drmCloseBufferHandle(). DRM gives an object the same handle however often
 * it is imported.
 */
LT_API lt_status lt_drm_import_buffer(int drm_fd, lt_buffer *buffer, uint32_t *handle);

LT_END_DECLS

#endif
