// SPDX-License-Identifier: MIT
/* Opening a device, its BARs and its interrupts. */
#include "fixture.h"

#include <linux/pci_regs.h>

#define UNCACHED TENSORMEM_BAR_UNCACHED(IVSHMEM_BAR)
#define COMBINED TENSORMEM_BAR_COMBINED(IVSHMEM_BAR)
#define MEMORY_TYPES "/sys/kernel/debug/x86/pat_memtype_list"

static uint16_t pci_command(ASSERTING)
{
	int config = open("/sys/bus/pci/devices/" EDU "/config", O_RDONLY);
	uint16_t command = 0;

	ASSERT_EQ(2, pread(config, &command, 2, PCI_COMMAND));
	close(config);
	return command;
}

TEST_F(tensormem, info_describes_edu)
{
	struct tensormem_device_info info;

	ASSERT_EQ(0, device_info(bind_and_open(_metadata, EDU), &info));
	EXPECT_EQ(EDU_VENDOR_ID, info.vendor_id);
	EXPECT_EQ(EDU_DEVICE_ID, info.device_id);
	EXPECT_EQ(read_number("", PCI_DEVICE "/class", EDU), info.class_code);
	EXPECT_EQ(read_number("", PCI_DEVICE "/numa_node", EDU), info.node);
	EXPECT_EQ(TENSORMEM_DEVICE_ISOLATED, info.properties);
	EXPECT_EQ(1U, info.msi_vectors);
	EXPECT_EQ(0U, info.msix_vectors);
	for (int bar = 0; bar < TENSORMEM_BAR_COUNT; bar++) {
		EXPECT_EQ(bar ? 0U : EDU_BAR_BYTES, info.bars[bar].length);
		EXPECT_EQ(bar ? 0U : TENSORMEM_BAR_MAPPABLE, info.bars[bar].properties);
	}
}

TEST_F(tensormem, a_device_has_one_opener_until_its_last_mapping_goes)
{
	struct edu edu = take_edu(_metadata, EDU);

	EXPECT_EQ(-EBUSY, or_errno(open_device(EDU)));
	close(edu.fd);
	EXPECT_EQ(-EBUSY, or_errno(open_device(EDU)));
	EXPECT_EQ((uint32_t)EDU_IDENTIFICATION, *edu.bar);
	unmap_regions();
	EXPECT_LE(0, or_errno(open_device(EDU)));
}

TEST_F(tensormem, a_device_masters_the_bus_only_while_it_is_open)
{
	int device;

	ASSERT_EQ(0, bind_device(EDU, DOMAIN_STRICT));
	EXPECT_FALSE(pci_command(_metadata) & PCI_COMMAND_MASTER);
	device = open_device(EDU);
	EXPECT_TRUE(pci_command(_metadata) & PCI_COMMAND_MASTER);
	close(device);
	EXPECT_FALSE(pci_command(_metadata) & PCI_COMMAND_MASTER);
}

TEST_F(tensormem, a_device_without_a_reset_says_so)
{
	EXPECT_EQ(-EOPNOTSUPP, reset(bind_and_open(_metadata, EDU)));
}

TEST_F(tensormem, interrupts_follow_the_latest_setting)
{
	struct edu edu = take_edu(_metadata, EDU);
	int first = eventfd(0, 0), second = eventfd(0, 0);

	ASSERT_EQ(0, set_irqs(edu.fd, 0, &first, 1));
	edu_raise_interrupt(edu.bar);
	EXPECT_EQ(1U, wait_for_event(first));
	EXPECT_NE(NULL, strstr(read_text("/proc/interrupts"), "tensormem-" EDU));

	ASSERT_EQ(0, set_irqs(edu.fd, 0, &second, 1));
	/* A refused setting changes nothing. */
	ASSERT_EQ(-EINVAL, set_irqs(edu.fd, TENSORMEM_IRQS_MSIX, &first, 1));
	edu_raise_interrupt(edu.bar);
	EXPECT_EQ(1U, wait_for_event(second));
	EXPECT_FALSE(is_signalled(first));

	ASSERT_EQ(0, set_irqs(edu.fd, 0, NULL, 0));
	/* Nothing would answer the legacy line. */
	EXPECT_TRUE(pci_command(_metadata) & PCI_COMMAND_INTX_DISABLE);
	EXPECT_EQ(NULL, strstr(read_text("/proc/interrupts"), "tensormem-" EDU));
}

TEST_F(tensormem, a_bar_holds_the_same_bytes_uncached_and_write_combined)
{
	const size_t last_page = IVSHMEM_BYTES - PAGE;
	int device = bind_and_open(_metadata, IVSHMEM);
	char *bar = shared_memory(_metadata, device, UNCACHED, IVSHMEM_BYTES);

	fill(bar + last_page, PAGE, getpid());
	EXPECT_EQ(-EBUSY, try_mmap(PAGE, READ_WRITE, MAP_SHARED, device, COMBINED));
	unmap_regions();

	EXPECT_TRUE(holds(shared_memory(_metadata, device, COMBINED + last_page, PAGE), PAGE,
			  getpid()));
	EXPECT_EQ(-EBUSY, try_mmap(PAGE, READ_WRITE, MAP_SHARED, device, UNCACHED));
}

static bool ivshmem_is_write_combined(void)
{
	unsigned long long start = 0;
	const char *line = read_text(PCI_DEVICE "/resource", IVSHMEM);
	char entry[96];

	for (int bar = 0; bar < IVSHMEM_BAR; bar++)
		line = strchr(line, '\n') + 1;
	start = strtoull(line, NULL, 0);
	snprintf(entry, sizeof(entry), "[mem 0x%016llx-0x%016llx] write-combining", start,
		 start + IVSHMEM_BYTES);
	return strstr(read_text(MEMORY_TYPES), entry);
}

TEST_F(tensormem, a_bar_is_write_combined_until_its_last_such_mapping_goes)
{
	int device;
	char *bar;

	if (access(MEMORY_TYPES, R_OK))
		SKIP(return, "this kernel does not list memory types");
	device = bind_and_open(_metadata, IVSHMEM);
	shared_memory(_metadata, device, UNCACHED, PAGE);
	EXPECT_FALSE(ivshmem_is_write_combined());
	unmap_regions();

	bar = shared_memory(_metadata, device, COMBINED, 3 * PAGE);
	EXPECT_TRUE(ivshmem_is_write_combined());
	/* A split and a fork each make more mappings, which go before the last. */
	ASSERT_EQ(0, munmap(bar + PAGE, PAGE));
	ASSERT_EQ(0, IN_CHILD(raises_sigbus(bar)));
	ASSERT_EQ(0, munmap(bar, PAGE));
	EXPECT_TRUE(ivshmem_is_write_combined());
	unmap_regions();
	EXPECT_FALSE(ivshmem_is_write_combined());
}

TEST_F(tensormem, only_whole_pages_of_a_memory_bar_can_be_mapped)
{
	int edu = bind_and_open(_metadata, EDU), ivshmem = bind_and_open(_metadata, IVSHMEM);
	const struct {
		const char *what;
		int device;
		uint64_t offset;
		size_t length;
		int flags;
	} refused[] = {
		{ "less than a page", ivshmem, TENSORMEM_BAR_UNCACHED(0), PAGE, MAP_SHARED },
		{ "an absent BAR", edu, TENSORMEM_BAR_UNCACHED(1), PAGE, MAP_SHARED },
		{ "the ROM", edu, TENSORMEM_BAR_UNCACHED(6), PAGE, MAP_SHARED },
		{ "no BAR at all", ivshmem, TENSORMEM_BAR_UNCACHED(16 + IVSHMEM_BAR), PAGE,
		  MAP_SHARED },
		{ "too long", ivshmem, UNCACHED, IVSHMEM_BYTES + PAGE, MAP_SHARED },
		{ "past the end", ivshmem, UNCACHED + IVSHMEM_BYTES, PAGE, MAP_SHARED },
		{ "private", ivshmem, UNCACHED, PAGE, MAP_PRIVATE },
		{ "combined registers", edu, TENSORMEM_BAR_COMBINED(0), PAGE, MAP_SHARED },
	};
	struct tensormem_device_info info;

	ASSERT_EQ(0, device_info(ivshmem, &info));
	EXPECT_EQ(256U, info.bars[0].length);
	EXPECT_EQ(0U, info.bars[0].properties);
	EXPECT_EQ(TENSORMEM_BAR_MAPPABLE | TENSORMEM_BAR_PREFETCHABLE,
		  info.bars[IVSHMEM_BAR].properties);
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		EXPECT_EQ(-EINVAL, try_mmap(refused[i].length, READ_WRITE, refused[i].flags,
					    refused[i].device, refused[i].offset))
		{
			TH_LOG("%s", refused[i].what);
		}
	}
}

TEST_HARNESS_MAIN
