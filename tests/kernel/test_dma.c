// SPDX-License-Identifier: MIT
/* What a device can reach, and what it cannot. */
#include "fixture.h"

#include <limits.h>
#include <linux/dma-buf.h>

/* A pinned page of private memory, mapped for the device. */
struct page {
	void *memory;
	int buffer;
	struct mapping mapping;
	uint64_t bus;
};

static struct page map_page(ASSERTING, struct edu edu, uint32_t flags)
{
	struct page page = { .memory = private_memory(_metadata, PAGE) };

	page.buffer = pin(page.memory, PAGE, 0);
	ASSERT_EQ(0, map(edu.fd, page.buffer, flags, &page.mapping));
	page.bus = page.mapping.segment.bus_address;
	return page;
}

TEST_F(tensormem, a_round_trip_ends_with_an_interrupt)
{
	struct edu edu = take_edu(_metadata, EDU);
	struct page from = map_page(_metadata, edu, 0), to = map_page(_metadata, edu, 0);
	int done = eventfd(0, 0);

	ASSERT_EQ(0, set_irqs(edu.fd, TENSORMEM_IRQS_MSI, &done, 1));
	fill(from.memory, TRANSFER, getpid());
	edu_start(edu.bar, EDU_FROM_MEMORY, from.bus, TRANSFER, true);
	ASSERT_EQ(1U, wait_for_event(done));
	edu_start(edu.bar, EDU_TO_MEMORY, to.bus, TRANSFER, true);
	ASSERT_EQ(1U, wait_for_event(done));
	EXPECT_TRUE(holds(to.memory, TRANSFER, getpid()));
	EXPECT_TRUE(is_zero(to.memory + TRANSFER, PAGE - TRANSFER));
}

TEST_F(tensormem, scattered_pages_are_one_bus_range_in_order)
{
	const size_t length = 64 * PAGE, across_pages = 41 * PAGE - TRANSFER / 2;
	struct edu edu = take_edu(_metadata, EDU);
	char *memory = private_memory(_metadata, length);
	struct mapping mapping;

	for (size_t i = 0; i < length / PAGE; i++)
		memory[i * 27 * PAGE % length] = 1;
	ASSERT_EQ(0, map(edu.fd, pin(memory, length, 0), 0, &mapping));
	EXPECT_NE(0U, mapping.id);
	EXPECT_EQ(length, mapping.segment.length);
	expect_round_trip(_metadata, edu, memory + across_pages,
			  mapping.segment.bus_address + across_pages);
}

TEST_F(tensormem, a_device_mapping_keeps_an_allocated_buffer_alive)
{
	struct edu edu = take_edu(_metadata, EDU);
	int buffer = allocate(HUGE_PAGE + PAGE);
	void *last_page = shared_memory(_metadata, buffer, HUGE_PAGE, PAGE);
	struct mapping mapping;

	ASSERT_EQ(0, map(edu.fd, buffer, 0, &mapping));
	close(buffer);
	expect_round_trip(_metadata, edu, last_page, mapping.segment.bus_address + HUGE_PAGE);
	unmap_regions();
	EXPECT_EQ(1, module_buffers());
	ASSERT_EQ(0, unmap(edu.fd, mapping.id));
	EXPECT_EQ(0, module_buffers());
}

TEST_F(tensormem, dma_after_unmap_changes_no_memory)
{
	struct edu edu = take_edu(_metadata, EDU);
	struct page page = map_page(_metadata, edu, 0);
	uint32_t seed = load_edu(_metadata, edu, page.memory, page.bus);

	/* This also leaves the translation in the IOMMU's cache. */
	ASSERT_TRUE(edu_writes(_metadata, edu, page.memory, page.bus, seed));
	ASSERT_EQ(0, unmap(edu.fd, page.mapping.id));
	EXPECT_FALSE(edu_writes(_metadata, edu, page.memory, page.bus, seed));
}

TEST_F(tensormem, the_next_opener_cannot_reach_the_last_ones_memory)
{
	struct edu edu = take_edu(_metadata, EDU);
	struct page page = map_page(_metadata, edu, 0);
	uint32_t seed = load_edu(_metadata, edu, page.memory, page.bus);

	ASSERT_TRUE(edu_writes(_metadata, edu, page.memory, page.bus, seed));
	ASSERT_EQ(edu.bar, mmap((void *)edu.bar, EDU_BAR_BYTES, PROT_NONE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	close(edu.fd);
	edu = set_up_edu(_metadata, open_device(EDU));
	EXPECT_EQ(-ENOENT, unmap(edu.fd, page.mapping.id));
	EXPECT_FALSE(edu_writes(_metadata, edu, page.memory, page.bus, seed));
}

/* Until it is written, such memory is the zero page, or a page of the file. */
static void expect_read_only_pin_to_follow_writes(ASSERTING, struct edu edu, int flags, int file)
{
	char *memory = map_region(2 * PAGE, READ_WRITE, MAP_PRIVATE | flags, file, 0);
	struct page seen = map_page(_metadata, edu, 0);
	struct mapping mapping;
	uint32_t seed;

	ASSERT_EQ(0, mprotect(memory, PAGE, PROT_READ));
	ASSERT_EQ(0, map(edu.fd, pin(memory, 2 * PAGE, TENSORMEM_PIN_READ_ONLY),
			 TENSORMEM_MAP_READ_ONLY, &mapping));
	seed = load_edu(_metadata, edu, memory + PAGE, mapping.segment.bus_address + PAGE);
	EXPECT_TRUE(edu_writes(_metadata, edu, seen.memory, seen.bus, seed));
}

TEST_F(tensormem, a_read_only_pin_of_unwritten_private_memory_sees_later_writes)
{
	struct edu edu = take_edu(_metadata, EDU);
	int file = memfd_create("test", 0);

	ASSERT_EQ(0, ftruncate(file, 2 * PAGE));
	expect_read_only_pin_to_follow_writes(_metadata, edu, MAP_ANONYMOUS, -1);
	expect_read_only_pin_to_follow_writes(_metadata, edu, 0, file);
}

TEST_F(tensormem, a_device_reads_a_read_only_mapping_and_cannot_write_it)
{
	struct edu edu = take_edu(_metadata, EDU);
	struct page guarded = map_page(_metadata, edu, TENSORMEM_MAP_READ_ONLY);
	struct page writable = map_page(_metadata, edu, 0);
	uint32_t seed = load_edu(_metadata, edu, guarded.memory, guarded.bus);

	ASSERT_TRUE(edu_writes(_metadata, edu, writable.memory, writable.bus, seed));
	EXPECT_FALSE(edu_writes(_metadata, edu, guarded.memory, guarded.bus, seed));
}

static int overwrite_when_told(void *memory, int told)
{
	if (!wait_for_event(told))
		return 1;
	memset(memory, 0xa5, PAGE);
	return 0;
}

/* Copy-on-write must give the new page to the child, and leave the pinned one to the parent. */
TEST_F(tensormem, after_fork_the_device_still_sees_the_parents_page)
{
	struct edu edu = take_edu(_metadata, EDU);
	struct page page = map_page(_metadata, edu, 0);
	int told = eventfd(0, 0);
	pid_t child = START_CHILD(overwrite_when_told(page.memory, told));

	expect_round_trip(_metadata, edu, page.memory, page.bus);
	ASSERT_EQ(0, eventfd_write(told, 1));
	ASSERT_EQ(0, wait_for(child));
	EXPECT_TRUE(holds(page.memory, TRANSFER, getpid()));
}

TEST_F(tensormem, after_munmap_the_device_keeps_the_old_page)
{
	struct edu edu = take_edu(_metadata, EDU);
	struct page old = map_page(_metadata, edu, 0), witness = map_page(_metadata, edu, 0);
	uint32_t seed = getpid();

	fill(old.memory, TRANSFER, seed);
	ASSERT_EQ(old.memory, mmap(old.memory, PAGE, READ_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0));
	ASSERT_EQ(0, edu_transfer(edu.bar, EDU_FROM_MEMORY, old.bus, TRANSFER));
	EXPECT_TRUE(edu_writes(_metadata, edu, witness.memory, witness.bus, seed));
	EXPECT_FALSE(edu_writes(_metadata, edu, old.memory, old.bus, seed));
}

TEST_F(tensormem, syncing_a_coherent_mapping_is_needless_and_harmless)
{
	struct dma_buf_sync begin = { DMA_BUF_SYNC_START | DMA_BUF_SYNC_RW };
	struct dma_buf_sync end = { DMA_BUF_SYNC_END | DMA_BUF_SYNC_RW };
	struct edu edu = take_edu(_metadata, EDU);
	struct page page = map_page(_metadata, edu, 0);

	EXPECT_EQ(0U, page.mapping.properties);
	fill(page.memory, PAGE, 1);
	EXPECT_EQ(0, sync_mapping(edu.fd, page.mapping.id, TENSORMEM_SYNC_FOR_DEVICE));
	EXPECT_EQ(0, sync_mapping(edu.fd, page.mapping.id, TENSORMEM_SYNC_FOR_CPU));
	EXPECT_EQ(0, call(page.buffer, DMA_BUF_IOCTL_SYNC, &begin));
	EXPECT_EQ(0, call(page.buffer, DMA_BUF_IOCTL_SYNC, &end));
	EXPECT_TRUE(holds(page.memory, PAGE, 1));
}

TEST_F(tensormem, bus_addresses_stay_under_the_mask)
{
	int device = bind_and_open(_metadata, EDU), buffer = allocate(PAGE);
	struct mapping mapping;

	for (uint32_t bits = 32; bits >= 24; bits -= 4) {
		ASSERT_EQ(0, set_dma_mask(device, bits));
		ASSERT_EQ(0, map(device, buffer, 0, &mapping));
		EXPECT_GE(1ULL << bits, mapping.segment.bus_address + PAGE);
		EXPECT_EQ(-EBUSY, set_dma_mask(device, 64));
		ASSERT_EQ(0, unmap(device, mapping.id));
	}
	EXPECT_EQ(0, set_dma_mask(device, 64));
}

TEST_F(tensormem, a_mask_with_no_addresses_left_is_enomem)
{
	int device = bind_and_open(_metadata, EDU), buffer = allocate(4 * MIB), result;
	struct mapping mapping;
	size_t mapped = 0;

	ASSERT_EQ(0, set_dma_mask(device, 24));
	while (!(result = map(device, buffer, 0, &mapping))) {
		ASSERT_GE(16 * MIB, mapped += 4 * MIB);
	}
	EXPECT_LT(0U, mapped);
	EXPECT_EQ(-ENOMEM, result);
}

TEST_F(tensormem, too_little_room_for_segments_says_how_much_and_maps_nothing)
{
	int device = bind_and_open(_metadata, EDU);
	struct tensormem_map *args = ARGS(tensormem_map, .fd = allocate(PAGE));

	EXPECT_EQ(-EMSGSIZE, call(device, TENSORMEM_MAP, args));
	EXPECT_EQ(1U, args->segment_count);
	close(args->fd);
	EXPECT_EQ(0, module_buffers());
}

TEST_F(tensormem, a_device_has_a_limited_number_of_mappings)
{
	int device = bind_and_open(_metadata, EDU), buffer = allocate(PAGE);
	struct mapping mapping;

	for (int i = 0; i < TENSORMEM_MAX_MAPPINGS; i++) {
		ASSERT_EQ(0, map(device, buffer, 0, &mapping));
	}
	EXPECT_EQ(-ENOSPC, map(device, buffer, 0, &(struct mapping){ 0 }));
	ASSERT_EQ(0, unmap(device, mapping.id));
	EXPECT_EQ(0, map(device, buffer, 0, &mapping));
}

static int run_example(int output)
{
	char example[PATH_MAX];

	snprintf(example, sizeof(example), "%s/bin/edu", getenv("BUILD") ?: "build");
	dup2(output, STDOUT_FILENO);
	execl(example, example, EDU, NULL);
	return errno;
}

TEST_F(tensormem, the_example_prints_what_came_back)
{
	int output = memfd_create("output", 0);

	ASSERT_EQ(0, bind_device(EDU, DOMAIN_STRICT));
	EXPECT_EQ(0, IN_CHILD(run_example(output)));
	EXPECT_STREQ("There and back again", read_text("/proc/self/fd/%d", output));
}

TEST_HARNESS_MAIN
