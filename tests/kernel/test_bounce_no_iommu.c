// SPDX-License-Identifier: MIT
/* Bounce buffers: node 1 lies above 4 GiB, so a 32-bit device gets a copy of its pages. */
#include "exporters.h"

#include <linux/dma-buf.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>

/* The kernel bounces 64 pages at most in one piece. */
#define MOST_PAGES 150

struct bounced {
	int device, buffer;
	void *memory;
	size_t bytes;
	struct tensormem_map mapping;
};

/* Other drivers cannot be told a node, and follow the caller's policy. */
static void allocate_only_on_node_1(ASSERTING)
{
	ASSERT_EQ(0, syscall(SYS_set_mempolicy, MPOL_BIND, &(unsigned long){ 1 << 1 }, 64));
}

static struct bounced map_bounced(ASSERTING, int buffer)
{
	static struct tensormem_segment segments[MOST_PAGES];
	struct bounced mapped = { .buffer = buffer,
				  .bytes = lseek(buffer, 0, SEEK_END),
				  .mapping = { .size = sizeof(mapped.mapping),
					       .fd = buffer,
					       .segment_count = MOST_PAGES,
					       .segments = (uintptr_t)segments } };

	mapped.memory = shared_memory(_metadata, buffer, 0, mapped.bytes);
	ASSERT_EQ(0, write_text("1", ALLOW_UNISOLATED));
	ASSERT_EQ(0, bind_device(EDU, NULL));
	mapped.device = or_errno(open_device(EDU));
	ASSERT_EQ(0, call(mapped.device, TENSORMEM_MAP, &mapped.mapping));
	ASSERT_EQ(TENSORMEM_MAPPING_NEEDS_SYNC, mapped.mapping.properties);
	return mapped;
}

/* The device's copy keeps the first pattern, and so stands for what a device has written. */
static void expect_syncs_to_copy(ASSERTING, struct bounced mapped)
{
	fill(mapped.memory, mapped.bytes, 1);
	ASSERT_EQ(0, sync_mapping(mapped.device, mapped.mapping.id, TENSORMEM_SYNC_FOR_DEVICE));
	fill(mapped.memory, mapped.bytes, 2);
	ASSERT_EQ(0, sync_mapping(mapped.device, mapped.mapping.id, TENSORMEM_SYNC_FOR_CPU));
	EXPECT_TRUE(holds(mapped.memory, mapped.bytes, 1));
}

TEST_F(tensormem, a_bounced_mapping_needs_sync_and_gets_it)
{
	expect_syncs_to_copy(_metadata, map_bounced(_metadata, allocate_on(1, PAGE, 0)));
}

TEST_F(tensormem, a_bounced_mapping_of_a_vgem_buffer_is_synced)
{
	allocate_only_on_node_1(_metadata);
	expect_syncs_to_copy(_metadata,
			     map_bounced(_metadata, vgem_buffer(_metadata, 1, DRM_RDWR)));
}

TEST_F(tensormem, a_sync_needs_none_of_the_exporters_pages)
{
	allocate_only_on_node_1(_metadata);
	expect_syncs_to_copy(_metadata, map_bounced(_metadata, movable_page(_metadata)));
}

TEST_F(tensormem, a_sync_covers_every_page_of_every_segment)
{
	expect_syncs_to_copy(_metadata,
			     map_bounced(_metadata, allocate_on(1, MOST_PAGES * PAGE, 0)));
}

TEST_F(tensormem, the_dma_buf_ioctl_syncs_a_bounced_mapping)
{
	struct dma_buf_sync start = { DMA_BUF_SYNC_START | DMA_BUF_SYNC_RW };
	struct dma_buf_sync end = { DMA_BUF_SYNC_END | DMA_BUF_SYNC_RW };
	struct bounced mapped = map_bounced(_metadata, allocate_on(1, PAGE, 0));

	ASSERT_EQ(0, call(mapped.buffer, DMA_BUF_IOCTL_SYNC, &start));
	fill(mapped.memory, mapped.bytes, 1);
	ASSERT_EQ(0, call(mapped.buffer, DMA_BUF_IOCTL_SYNC, &end));
	fill(mapped.memory, mapped.bytes, 2);
	ASSERT_EQ(0, call(mapped.buffer, DMA_BUF_IOCTL_SYNC, &start));
	EXPECT_TRUE(holds(mapped.memory, mapped.bytes, 1));
}

TEST_F(tensormem, unmapping_keeps_what_the_cpu_wrote)
{
	struct bounced mapped = map_bounced(_metadata, allocate_on(1, PAGE, 0));

	ASSERT_EQ(0, sync_mapping(mapped.device, mapped.mapping.id, TENSORMEM_SYNC_FOR_CPU));
	fill(mapped.memory, mapped.bytes, 1);
	ASSERT_EQ(0, unmap(mapped.device, mapped.mapping.id));
	EXPECT_TRUE(holds(mapped.memory, mapped.bytes, 1));
}

TEST_F(tensormem, unmapping_keeps_what_the_cpu_wrote_though_the_exporter_copies_back)
{
	struct bounced mapped;

	allocate_only_on_node_1(_metadata);
	mapped = map_bounced(_metadata, movable_page(_metadata));
	fill(mapped.memory, mapped.bytes, 1);
	ASSERT_EQ(0, unmap(mapped.device, mapped.mapping.id));
	EXPECT_TRUE(holds(mapped.memory, mapped.bytes, 1));
}

TEST_F(tensormem, closing_the_device_keeps_what_the_cpu_wrote)
{
	struct bounced mapped = map_bounced(_metadata, allocate_on(1, PAGE, 0));

	fill(mapped.memory, mapped.bytes, 1);
	close(mapped.device);
	EXPECT_TRUE(holds(mapped.memory, mapped.bytes, 1));
}

TEST_HARNESS_MAIN
