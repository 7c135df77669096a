// SPDX-License-Identifier: MIT
/* dma-bufs to and from other drivers. */
#include "exporters.h"

#include <linux/dma-buf.h>

/* Returns the handle, or minus the errno. */
static int import(int vgem, int buffer)
{
	struct drm_prime_handle prime = { .fd = buffer };

	return call(vgem, DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime) ?: (int)prime.handle;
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

TEST_F(tensormem, a_read_only_pin_passes_through_vgem_and_stays_read_only)
{
	void *memory = memfd_memory(_metadata, PAGE, 0), *again;
	int vgem = open_vgem(_metadata), handle, buffer;

	fill(memory, PAGE, 1);
	EXPECT_LT(0, import(vgem, pin(memory, PAGE, 0)));
	handle = import(vgem, pin(memory, PAGE, TENSORMEM_PIN_READ_ONLY));
	ASSERT_LT(0, handle);

	buffer = export_handle(vgem, handle, DRM_RDWR);
	EXPECT_EQ(-EACCES, try_mmap(PAGE, READ_WRITE, MAP_SHARED, buffer, 0));
	again = map_region(PAGE, PROT_READ, MAP_SHARED, buffer, 0);
	ASSERT_NE(NULL, again);
	EXPECT_TRUE(holds(again, PAGE, 1));
}

/* edu stands in for a GPU, whose driver asks for a writable mapping of whatever it imports. */
static void expect_gpu_only_reads(ASSERTING, bool allow_peers, long long buffers)
{
	struct edu edu = take_edu(_metadata, EDU);
	void *memory = private_memory(_metadata, PAGE), *echo = private_memory(_metadata, PAGE);
	struct test_driver_request gpu = { .allow_peers = allow_peers };
	struct dma_buf_sync end = { DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ };
	struct mapping mapping;

	fill(memory, PAGE, 1);
	gpu.fd = pin(memory, PAGE, TENSORMEM_PIN_READ_ONLY);
	ASSERT_EQ(0, ask_test_driver(TEST_DRIVER_IMPORT, EDU, &gpu));
	EXPECT_EQ(buffers, module_buffers());
	ASSERT_EQ(0, map(edu.fd, pin(echo, PAGE, 0), 0, &mapping));
	for (uint32_t seed = 1; seed <= 2; seed++) {
		ASSERT_EQ(0, edu_transfer(edu.bar, EDU_FROM_MEMORY, gpu.bus_address, TRANSFER));
		EXPECT_TRUE(edu_writes(_metadata, edu, echo, mapping.segment.bus_address, seed));
		fill(memory, PAGE, 2);
		ASSERT_EQ(0, call(gpu.fd, DMA_BUF_IOCTL_SYNC, &end));
	}
	EXPECT_FALSE(edu_writes(_metadata, edu, memory, gpu.bus_address, 2));
	closefrom(edu.fd + 1);
	EXPECT_TRUE(is_zero(memory, TRANSFER));
}

TEST_F(tensormem, a_gpu_behind_an_iommu_reads_a_read_only_pin_in_place)
{
	expect_gpu_only_reads(_metadata, true, 1);
}

TEST_F(tensormem, a_gpu_that_uses_the_pages_gets_a_copy_of_a_read_only_pin)
{
	expect_gpu_only_reads(_metadata, false, 2);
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

static void expect_only_reading(ASSERTING, int buffer)
{
	struct edu edu = take_edu(_metadata, EDU);
	void *memory = shared_memory(_metadata, buffer, 0, PAGE);
	struct mapping guarded, writable;
	uint32_t seed;

	ASSERT_EQ(0, map(edu.fd, buffer, TENSORMEM_MAP_READ_ONLY, &guarded));
	seed = load_edu(_metadata, edu, memory, guarded.segment.bus_address);
	EXPECT_FALSE(edu_writes(_metadata, edu, memory, guarded.segment.bus_address, seed));
	ASSERT_EQ(0, map(edu.fd, buffer, 0, &writable));
	EXPECT_TRUE(edu_writes(_metadata, edu, memory, writable.segment.bus_address, seed));
}

TEST_F(tensormem, a_device_cannot_write_a_read_only_mapping_of_a_vgem_buffer)
{
	expect_only_reading(_metadata, vgem_buffer(_metadata, 1, DRM_RDWR));
}

TEST_F(tensormem, a_device_cannot_write_a_read_only_mapping_of_a_udmabuf)
{
	if (access(UDMABUF_NODE, F_OK))
		SKIP(return, "this kernel has no udmabuf");
	expect_only_reading(_metadata, udmabuf_page(_metadata));
}

TEST_F(tensormem, a_device_cannot_write_a_read_only_mapping_of_a_movable_buffer)
{
	expect_only_reading(_metadata, movable_page(_metadata));
}

TEST_F(tensormem, query_refuses_another_drivers_buffer)
{
	struct tensormem_query answer;

	EXPECT_EQ(-EINVAL, query(vgem_buffer(_metadata, 1, DRM_RDWR), &answer));
}

TEST_HARNESS_MAIN
