// SPDX-License-Identifier: MIT
/* One device's BAR as a dma-buf that another device reaches. */
#include "exporters.h"

static void expect_dma_to_bar(ASSERTING, const char *address, uint32_t bar, uint64_t offset)
{
	struct edu edu = take_edu(_metadata, EDU);
	int device = bind_and_open(_metadata, address);
	int range = export_bar(device, bar, offset, 2 * PAGE, 0);
	char *memory = (char *)shared_memory(_metadata, device, TENSORMEM_BAR_UNCACHED(bar),
					     offset + 2 * PAGE) +
		       offset;
	struct mapping mapping;
	uint64_t bus;
	uint32_t seed;

	allow_any_peer(_metadata);
	EXPECT_EQ((off_t)(2 * PAGE), lseek(range, 0, SEEK_END));
	EXPECT_EQ(FD_CLOEXEC, fcntl(range, F_GETFD));
	ASSERT_EQ(0, map(edu.fd, range, 0, &mapping));
	EXPECT_EQ(2 * PAGE, mapping.segment.length);
	EXPECT_EQ(0U, mapping.properties);
	EXPECT_EQ(0, sync_mapping(edu.fd, mapping.id, TENSORMEM_SYNC_FOR_DEVICE));

	bus = mapping.segment.bus_address;
	seed = load_edu(_metadata, edu, memory, bus);
	EXPECT_TRUE(edu_writes(_metadata, edu, memory + PAGE, bus + PAGE, seed));
	EXPECT_FALSE(edu_writes(_metadata, edu, memory - PAGE, bus - PAGE, seed));
	ASSERT_EQ(0, unmap(edu.fd, mapping.id));
	EXPECT_FALSE(edu_writes(_metadata, edu, memory, bus, seed));
	memset(memory, 0, 2 * PAGE);

	/* Nothing is mapped any more, so the revocation stops no one. */
	EXPECT_EQ(0, revoke_export(device, range));
	EXPECT_FALSE(has_hung_up(&edu.fd));
}

TEST_F(tensormem, edu_reaches_a_range_of_ivshmem_and_no_more)
{
	expect_dma_to_bar(_metadata, IVSHMEM, IVSHMEM_BAR, 5 * PAGE);
}

TEST_F(tensormem, edu_reaches_a_range_of_nvme_controller_memory_and_no_more)
{
	expect_dma_to_bar(_metadata, PEER_NVME, CMB_BAR, CMB_BYTES - 2 * PAGE);
}

TEST_F(tensormem, a_read_only_export_cannot_be_written)
{
	struct edu edu = take_edu(_metadata, EDU);
	int device = bind_and_open(_metadata, IVSHMEM);
	int range = export_bar(device, IVSHMEM_BAR, 0, PAGE, TENSORMEM_EXPORT_READ_ONLY);
	void *memory = shared_memory(_metadata, device, TENSORMEM_BAR_UNCACHED(IVSHMEM_BAR), PAGE);
	struct mapping mapping;
	uint32_t seed;

	allow_any_peer(_metadata);
	EXPECT_EQ(-EACCES, map(edu.fd, range, 0, &mapping));
	ASSERT_EQ(0, map(edu.fd, range, TENSORMEM_MAP_READ_ONLY, &mapping));
	seed = load_edu(_metadata, edu, memory, mapping.segment.bus_address);
	EXPECT_FALSE(edu_writes(_metadata, edu, memory, mapping.segment.bus_address, seed));
}

TEST_F(tensormem, a_peer_is_refused_if_the_kernel_knows_no_route)
{
	int edu = bind_and_open(_metadata, EDU), device = bind_and_open(_metadata, IVSHMEM);
	struct mapping mapping;

	EXPECT_EQ(-EOPNOTSUPP, map(edu, export_bar(device, IVSHMEM_BAR, 0, PAGE, 0), 0, &mapping));
}

static bool kernel_has(const char *function)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[1024];
	bool found = false;

	while (!found && fgets(line, sizeof(line), symbols))
		found = strstr(line, function);
	fclose(symbols);
	return found;
}

/* On QEMU's machine the only route that the kernel knows is from a device to itself. */
TEST_F(tensormem, a_route_that_the_kernel_knows_needs_no_parameter)
{
	int device = bind_and_open(_metadata, PEER_NVME);
	struct mapping mapping;

	if (!kernel_has("pci_p2pdma_distance_many"))
		SKIP(return, "this kernel is built without CONFIG_PCI_P2PDMA");
	EXPECT_EQ(0, map(device, export_bar(device, CMB_BAR, 0, PAGE, 0), 0, &mapping));
}

TEST_F(tensormem, only_whole_pages_of_a_mappable_bar_are_exported)
{
	int device = bind_and_open(_metadata, IVSHMEM);
	int whole = export_bar(device, IVSHMEM_BAR, 0, IVSHMEM_BYTES, 0);
	const struct {
		uint32_t bar;
		uint64_t offset, length;
	} refused[] = {
		{ 0, 0, PAGE },
		{ 1, 0, PAGE },
		{ TENSORMEM_BAR_COUNT, 0, PAGE },
		{ UINT32_MAX, 0, PAGE },
		{ IVSHMEM_BAR, 0, 0 },
		{ IVSHMEM_BAR, 1, PAGE },
		{ IVSHMEM_BAR, 0, PAGE + 1 },
		{ IVSHMEM_BAR, IVSHMEM_BYTES, PAGE },
		{ IVSHMEM_BAR, PAGE, IVSHMEM_BYTES },
		{ IVSHMEM_BAR, -PAGE, 2 * PAGE },
		{ IVSHMEM_BAR, 2 * PAGE, -PAGE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		EXPECT_EQ(-EINVAL, export_bar(device, refused[i].bar, refused[i].offset,
					      refused[i].length, 0))
		{
			TH_LOG("case %zu", i);
		}
	}
	ASSERT_LE(0, whole);
	EXPECT_EQ(-EINVAL, try_mmap(PAGE, PROT_READ, MAP_SHARED, whole, 0));
}

TEST_F(tensormem, a_revocation_stops_the_importer_and_spares_other_exports)
{
	int edu = bind_and_open(_metadata, EDU), other = bind_and_open(_metadata, NVME);
	int device = bind_and_open(_metadata, IVSHMEM);
	int range = export_bar(device, IVSHMEM_BAR, 0, PAGE, 0);
	int spared = export_bar(device, IVSHMEM_BAR, PAGE, PAGE, 0), buffer = allocate(PAGE);
	struct mapping mapping;

	allow_any_peer(_metadata);
	ASSERT_EQ(0, map(edu, range, 0, &mapping));
	ASSERT_EQ(0, map(edu, buffer, 0, &mapping));
	close(buffer);
	ASSERT_EQ(0, map(other, spared, 0, &mapping));
	EXPECT_EQ(-ENOENT, revoke_export(edu, range));

	ASSERT_EQ(0, revoke_export(device, range));
	EXPECT_FALSE(is_bus_master(EDU));
	EXPECT_EQ((uint32_t)TENSORMEM_STOP_REVOKED, status_of(_metadata, edu)->stopped);
	EXPECT_TRUE(module_becomes_empty());
	EXPECT_FALSE(has_hung_up(&other));
	EXPECT_FALSE(has_hung_up(&device));
	EXPECT_EQ(-ESTALE, map(other, range, 0, &mapping));
	EXPECT_EQ(-ENOENT, revoke_export(device, range));
}

TEST_F(tensormem, the_openers_reset_revokes_its_exports)
{
	int edu = bind_and_open(_metadata, EDU), device = bind_and_open(_metadata, PEER_NVME);
	struct mapping mapping;

	allow_any_peer(_metadata);
	ASSERT_EQ(0, map(edu, export_bar(device, CMB_BAR, 0, PAGE, 0), 0, &mapping));
	ASSERT_EQ(0, reset(device));
	EXPECT_TRUE(has_hung_up(&edu));

	/* It may be its own importer. */
	ASSERT_EQ(0, map(device, export_bar(device, CMB_BAR, 0, PAGE, 0), 0, &mapping));
	EXPECT_EQ(-ENODEV, reset(device));
	EXPECT_FALSE(is_bus_master(PEER_NVME));
}

TEST_F(tensormem, two_devices_that_map_each_other_can_be_closed_at_once)
{
	allow_any_peer(_metadata);
	ASSERT_EQ(0, bind_device(EDU, DOMAIN_STRICT));
	ASSERT_EQ(0, bind_device(IVSHMEM, DOMAIN_STRICT));
	for (int round = 0; round < 10; round++) {
		int edu = open_device(EDU), ivshmem = open_device(IVSHMEM), told = eventfd(0, 0);
		struct mapping mapping;
		pid_t child;

		ASSERT_EQ(0, map(edu, export_bar(ivshmem, IVSHMEM_BAR, 0, PAGE, 0), 0, &mapping));
		ASSERT_EQ(0, map(ivshmem, export_bar(edu, 0, 0, PAGE, 0), 0, &mapping));
		child = START_CHILD(close(edu) || wait_for_event(told) != 1);
		close(ivshmem);
		eventfd_write(told, 1);
		close(edu);
		ASSERT_EQ(0, wait_for(child));
	}
}

TEST_F(tensormem, an_export_outlives_its_device_harmlessly)
{
	int edu = bind_and_open(_metadata, EDU), device = bind_and_open(_metadata, IVSHMEM);
	int range = export_bar(device, IVSHMEM_BAR, 0, PAGE, 0);
	struct mapping mapping;

	allow_any_peer(_metadata);
	close(device);
	ASSERT_EQ(0, unbind_device(IVSHMEM));
	EXPECT_EQ(-ESTALE, map(edu, range, 0, &mapping));
}

TEST_F(tensormem, an_importer_that_needs_pages_is_refused)
{
	int device = bind_and_open(_metadata, IVSHMEM);
	struct test_driver_request request = { .fd = export_bar(device, IVSHMEM_BAR, 0, PAGE, 0) };

	allow_any_peer(_metadata);
	EXPECT_EQ(-EOPNOTSUPP, ask_test_driver(TEST_DRIVER_IMPORT, EDU, &request));
}

TEST_HARNESS_MAIN
