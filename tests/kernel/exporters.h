/* SPDX-License-Identifier: MIT */
/* Buffers of other drivers. */
#ifndef LT_TESTS_KERNEL_EXPORTERS_H
#define LT_TESTS_KERNEL_EXPORTERS_H

#include "fixture.h"

#include <drm.h>
#include <linux/udmabuf.h>

#include "../../kmod/test_driver.h"

#define UDMABUF_NODE "/dev/udmabuf"

/* Only the primary node makes dumb buffers, and the machine has no other card. */
static inline int open_vgem(ASSERTING)
{
	int vgem = or_errno(open("/dev/dri/card0", O_RDWR));

	ASSERT_LE(0, vgem);
	return vgem;
}

static inline int export_handle(int vgem, uint32_t handle, uint32_t flags)
{
	struct drm_prime_handle prime = { .handle = handle, .flags = flags };

	return call(vgem, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime) ?: prime.fd;
}

static inline int vgem_buffer(ASSERTING, uint32_t pages, uint32_t flags)
{
	struct drm_mode_create_dumb dumb = { .height = pages, .width = PAGE, .bpp = 8 };
	int vgem = open_vgem(_metadata), buffer;

	ASSERT_EQ(0, call(vgem, DRM_IOCTL_MODE_CREATE_DUMB, &dumb));
	buffer = export_handle(vgem, dumb.handle, flags);
	ASSERT_LE(0, buffer);
	close(vgem);
	return buffer;
}

static inline int udmabuf_page(ASSERTING)
{
	struct udmabuf_create create = { .memfd = memfd_create("test", MFD_ALLOW_SEALING),
					 .size = PAGE };
	int buffer;

	ASSERT_EQ(0, ftruncate(create.memfd, PAGE));
	ASSERT_EQ(0, fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	buffer = call(open(UDMABUF_NODE, O_RDWR), UDMABUF_CREATE, &create);
	ASSERT_LE(0, buffer);
	return buffer;
}

/*
 * Returns a page from kmod/test_exporter.c, which says how that exporter differs from the others.
 */
static inline int movable_page(ASSERTING)
{
	int buffer = call(open("/dev/test_exporter", O_RDWR), 0, NULL);

	ASSERT_LE(0, buffer);
	return buffer;
}

/* Has kmod/test_driver.c act on a device. What it imports lasts until the test ends. */
static inline int ask_test_driver(unsigned long number, const char *address,
				  struct test_driver_request *request)
{
	snprintf(request->address, sizeof(request->address), "%s", address);
	return call(open("/dev/test_driver", O_RDWR), number, request);
}

#endif
