/* SPDX-License-Identifier: MIT */
/* Listing GPUs, and sharing buffers with them through PRIME. */
#include "memory/drm.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xf86drm.h>

#include "core/error.h"
#include "core/options.h"
#include "memory/buffer.h"
#include "memory/pci.h"

#define MAX_DRM_DEVICES 256 /* as many as libdrm looks at */

struct gpus {
	drmDevicePtr devices[MAX_DRM_DEVICES];
	int count;
};

static const char *render_node(const drmDevice *device)
{
	return device->nodes[DRM_NODE_RENDER];
}

static int by_render_node(const void *a, const void *b)
{
	return strverscmp(render_node(*(const drmDevicePtr *)a),
			  render_node(*(const drmDevicePtr *)b));
}

/* Returns 0 or an errno value. */
static int list_gpus(struct gpus *gpus)
{
	int found = drmGetDevices2(0, gpus->devices, MAX_DRM_DEVICES);

	gpus->count = 0;
	if (found < 0 && found != -ENOENT) /* a machine with no GPU has no /dev/dri */
		return -found;
	for (int i = 0; i < found; i++) {
		if (gpus->devices[i]->available_nodes & 1 << DRM_NODE_RENDER)
			gpus->devices[gpus->count++] = gpus->devices[i];
		else
			drmFreeDevice(&gpus->devices[i]);
	}
	qsort(gpus->devices, gpus->count, sizeof(drmDevicePtr), by_render_node);
	return 0;
}

static lt_status find_gpus(const char *op, struct gpus *gpus)
{
	int error = list_gpus(gpus);

	return error ? fail_errno(error, op, "list " DRM_DIR_NAME) : LT_OK;
}

int lt_drm_count(void)
{
	struct gpus gpus;

	if (find_gpus("drm_count", &gpus))
		return -1;
	drmFreeDevices(gpus.devices, gpus.count);
	return gpus.count;
}

/*
 * Asks the render node for its driver's name. If the process may not open the node, it takes the
 * name of the bus driver from sysfs. drmGetVersion() is avoided because it crashes when an
 * allocation fails. The kernel does not terminate the name.
 */
static void find_driver(lt_drm_info *gpu)
{
	int fd = open(gpu->render_node, O_RDONLY | O_CLOEXEC);
	struct drm_version version = { .name = gpu->driver, .name_len = sizeof(gpu->driver) - 1 };
	char link[PATH_MAX], target[PATH_MAX];

	snprintf(link, sizeof(link), "/sys/class/drm/%s/device/driver", basename(gpu->render_node));
	memset(gpu->driver, 0, sizeof(gpu->driver));
	if ((fd < 0 || drmIoctl(fd, DRM_IOCTL_VERSION, &version)) && realpath(link, target))
		snprintf(gpu->driver, sizeof(gpu->driver), "%s", basename(target));
	if (fd >= 0)
		close(fd);
}

static lt_drm_info describe(const drmDevice *device)
{
	lt_drm_info gpu = { .node = ANY_NODE };

	snprintf(gpu.render_node, sizeof(gpu.render_node), "%s", render_node(device));
	find_driver(&gpu);
	if (device->bustype == DRM_BUS_PCI) {
		const drmPciBusInfo *bus = device->businfo.pci;

		pci_format_address(gpu.pci_address, bus->domain, bus->bus, bus->dev, bus->func);
		gpu.node = topology_pci_node(gpu.pci_address);
	}
	return gpu;
}

void drm_locate(dev_t node, lt_drm_info *gpu)
{
	struct gpus gpus;

	if (list_gpus(&gpus))
		return;
	for (int i = 0; i < gpus.count; i++) {
		lt_drm_info listed = describe(gpus.devices[i]);
		struct stat file;

		if (node ? !stat(listed.render_node, &file) && file.st_rdev == node :
			   *gpu->pci_address && !strcmp(listed.pci_address, gpu->pci_address))
			*gpu = listed;
	}
	drmFreeDevices(gpus.devices, gpus.count);
}

lt_status lt_drm_get_info(int index, lt_drm_info *info)
{
	const char *op = "drm_get_info";
	lt_drm_info known = { 0 };
	struct gpus gpus;
	bool exists;

	if (check_answer(op, "info", info) || find_gpus(op, &gpus))
		return failed();
	exists = index >= 0 && index < gpus.count;
	if (exists)
		known = describe(gpus.devices[index]);
	drmFreeDevices(gpus.devices, gpus.count);
	if (!exists)
		return fail_on("index", LT_ERR_INDEX, op, "there is no GPU %d; this machine has %d",
			       index, gpus.count);
	return WRITE_ANSWER(op, info, &known);
}

/* Another driver could give DRM's ioctl numbers a different meaning. */
static lt_status check_drm_node(const char *op, int drm_fd)
{
	if (drmGetNodeTypeFromFd(drm_fd) < 0)
		return fail_on("drm_fd", LT_ERR_ARGUMENT, op,
			       "descriptor %d is not an open node of " DRM_DIR_NAME, drm_fd);
	return LT_OK;
}

int drm_export_dmabuf(const char *op, int drm_fd, uint32_t handle)
{
	int dmabuf;

	if (check_drm_node(op, drm_fd))
		return -1;
	/*
	 * An object keeps the mode of its first export, so a read-only export would restrict later
	 * users.
	 */
	if (!drmPrimeHandleToFD(drm_fd, handle, DRM_CLOEXEC | DRM_RDWR, &dmabuf))
		return dmabuf;
	if (errno == ENOENT)
		record_error(LT_ERR_ARGUMENT, 0, op, "descriptor %d has no GEM handle %u", drm_fd,
			     handle);
	else
		record_error(LT_ERR_SYSTEM, errno, op, "the GPU's driver refuses handle %u",
			     handle);
	return -1;
}

lt_status lt_drm_import_buffer(int drm_fd, lt_buffer *buffer, uint32_t *handle)
{
	const char *op = "drm_import_buffer";
	int dmabuf;

	if (INVALID_ARG(op, buffer) || INVALID_ARG(op, handle) || check_drm_node(op, drm_fd))
		return failed();
	dmabuf = buffer_dmabuf(op, buffer);
	if (dmabuf < 0)
		return failed();
	if (drmPrimeFDToHandle(drm_fd, dmabuf, handle))
		return fail_errno(errno, op, "the GPU's driver refuses the %sbuffer",
				  buffer->read_only ? "read-only " : "");
	return LT_OK;
}
