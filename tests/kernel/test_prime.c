// SPDX-License-Identifier: MIT
/* dma-bufs to and from another driver: vgem. */
#include "fixture.h"

#include <drm.h>

/* Only the primary node makes dumb buffers, and the machine has no other card. */
static int open_vgem(ASSERTING)
{
	int vgem = or_errno(open("/dev/dri/card0", O_RDWR));

	ASSERT_LE(0, vgem);
	return vgem;
}

static int export_handle(int vgem, uint32_t handle, uint32_t flags)
{
	struct drm_prime_handle prime = { .handle = handle, .flags = flags };

	return call(vgem, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime) ?: prime.fd;
}

/* The handle, or minus the errno. */
static int import(int vgem, int buffer)
{
	struct drm_prime_handle prime = { .fd = buffer };

	return call(vgem, DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime) ?: (int)prime.handle;
}

static int vgem_buffer(ASSERTING, uint32_t pages, uint32_t flags)
{
	struct drm_mode_create_dumb dumb = { .height = pages, .width = PAGE, .bpp = 8 };
	int vgem = open_vgem(_metadata), buffer;

	ASSERT_EQ(0, call(vgem, DRM_IOCTL_MODE_CREATE_DUMB, &dumb));
	buffer = export_handle(vgem, dumb.handle, flags);
	ASSERT_LE(0, buffer);
	close(vgem);
	return buffer;
}

TEST_F(tensormem, vgem_imports_a_buffer_and_keeps_it_alive)
{
	int vgem = open_vgem(_metadata), buffer = allocate(4 * PAGE), handle;

	fill(shared_memory(_metadata, buffer, 0, 4 * PAGE), 4 * PAGE, 1);
	handle = import(vgem, buffer);
	ASSERT_LT(0, handle);
	unmap_regions();
	close(buffer);
	EXPECT_EQ(1, module_buffers());

	buffer = export_handle(vgem, handle, DRM_RDWR);
	EXPECT_TRUE(holds(shared_memory(_metadata, buffer, 0, 4 * PAGE), 4 * PAGE, 1));
}

TEST_F(tensormem, vgem_imports_a_pin_unless_it_is_read_only)
{
	void *memory = private_memory(_metadata, PAGE);
	int vgem = open_vgem(_metadata);

	EXPECT_LT(0, import(vgem, pin(memory, PAGE, 0)));
	EXPECT_EQ(-EACCES, import(vgem, pin(memory, PAGE, TENSORMEM_PIN_READ_ONLY)));
}

TEST_F(tensormem, a_device_does_dma_to_a_vgem_buffer)
{
	struct edu edu = take_edu(_metadata, EDU);
	int buffer = vgem_buffer(_metadata, 4, DRM_RDWR);
	char *memory = shared_memory(_metadata, buffer, 0, 4 * PAGE);
	struct mapping mapping;

	ASSERT_EQ(0, map(edu.fd, buffer, 0, &mapping));
	EXPECT_EQ(4 * PAGE, mapping.segment.length);
	EXPECT_EQ(0, sync_mapping(edu.fd, mapping.id, TENSORMEM_SYNC_FOR_DEVICE));
	expect_round_trip(_metadata, edu, memory + 3 * PAGE,
			  mapping.segment.bus_address + 3 * PAGE);
	EXPECT_EQ(0, unmap(edu.fd, mapping.id));
}

TEST_F(tensormem, a_read_only_vgem_buffer_is_mapped_only_for_reading)
{
	int device = bind_and_open(_metadata, EDU), buffer = vgem_buffer(_metadata, 1, 0);
	struct mapping mapping;

	EXPECT_EQ(-EACCES, map(device, buffer, 0, &mapping));
	EXPECT_EQ(0, map(device, buffer, TENSORMEM_MAP_READ_ONLY, &mapping));
}

TEST_F(tensormem, query_refuses_another_drivers_buffer)
{
	struct tensormem_query answer;

	EXPECT_EQ(-EINVAL, query(vgem_buffer(_metadata, 1, DRM_RDWR), &answer));
}

TEST_HARNESS_MAIN
