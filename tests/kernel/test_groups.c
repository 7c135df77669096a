// SPDX-License-Identifier: MIT
/* A card whose two functions are one IOMMU group. */
#include "fixture.h"

#define CARD_DOMAIN PCI_DEVICE "/iommu_group/type"

/* Linux 6.1 changes the domain only of a group of one, so the second function leaves meanwhile. */
static void set_card_domain(ASSERTING, const char *domain)
{
	if (!write_text(domain, CARD_DOMAIN, CARD_EDU))
		return;
	ASSERT_EQ(0, write_text("1", PCI_DEVICE "/remove", CARD_NVME));
	ASSERT_EQ(0, or_errno(write_text(domain, CARD_DOMAIN, CARD_EDU)));
	ASSERT_EQ(0, write_text("1", PCI_DEVICE "/rescan", CARD_PORT));
}

static void bind_card(ASSERTING)
{
	set_card_domain(_metadata, DOMAIN_STRICT);
	ASSERT_EQ(0, bind_device(CARD_EDU, NULL));
	ASSERT_EQ(0, bind_device(CARD_NVME, NULL));
}

static void unbind_card(ASSERTING)
{
	/* These cannot always restore the domain. */
	unbind_device(CARD_EDU);
	unbind_device(CARD_NVME);
	set_card_domain(_metadata, "auto");
	EXPECT_EQ(0, write_text("none", PCI_DEVICE "/driver_override", CARD_NVME));
}

TEST_F(tensormem, a_card_is_handed_out_only_once_all_its_functions_are_bound)
{
	void *memory = private_memory(_metadata, PAGE);
	struct mapping mapping;
	struct edu edu;

	set_card_domain(_metadata, DOMAIN_STRICT);
	expect_refusal(_metadata, CARD_EDU, NULL, "shared-group");
	ASSERT_EQ(0, bind_device(CARD_NVME, NULL));
	EXPECT_STREQ("strict", read_text(ISOLATION, CARD_EDU));
	edu = set_up_edu(_metadata, open_device(CARD_EDU));
	EXPECT_LE(0, open_device(CARD_NVME));
	ASSERT_EQ(0, map(edu.fd, pin(memory, PAGE, 0), 0, &mapping));
	expect_round_trip(_metadata, edu, memory, mapping.segment.bus_address);
	unbind_card(_metadata);
}

TEST_F(tensormem, a_card_has_one_user_at_a_time)
{
	int first, second;

	bind_card(_metadata);
	ASSERT_EQ(0, chmod("/dev/tensormem-" CARD_NVME, 0666));
	first = open_device(CARD_EDU);
	ASSERT_LE(0, first);
	become_user(_metadata, GROUP, MIB);
	EXPECT_EQ(-EBUSY, or_errno(open_device(CARD_NVME)));
	close(first);
	second = open_device(CARD_NVME);
	EXPECT_LE(0, second);
	become_root(_metadata);
	EXPECT_EQ(-EBUSY, or_errno(open_device(CARD_EDU)));
	close(second);
	EXPECT_LE(0, open_device(CARD_EDU));
	unbind_card(_metadata);
}

TEST_F(tensormem, unbinding_one_function_stops_the_other)
{
	int device, outsider = bind_and_open(_metadata, EDU);

	bind_card(_metadata);
	device = open_device(CARD_EDU);
	unbind_device(CARD_NVME);
	EXPECT_EQ((uint32_t)TENSORMEM_STOP_GROUP, status_of(_metadata, device)->stopped);
	EXPECT_FALSE(is_bus_master(CARD_EDU));
	EXPECT_FALSE(has_hung_up(&outsider));
	unbind_card(_metadata);
}

static bool is_live(const void *unused)
{
	return !strcmp("live", read_text("/sys/class/nvme/nvme0/state"));
}

static bool logs_recovery(const void *log)
{
	char line[1024] = "";

	while (read(*(const int *)log, line, sizeof(line) - 1) > 0)
		if (strstr(line, "device recovery successful"))
			return true;
	return false;
}

TEST_F(tensormem, an_open_function_does_not_block_the_recovery_of_another_drivers_sibling)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK), device;

	ASSERT_EQ(0, lseek(log, 0, SEEK_END));
	/* With its sibling in the kernel's hands, the function is not isolated. */
	ASSERT_EQ(0, write_text("1", ALLOW_UNISOLATED));
	ASSERT_EQ(0, bind_device(CARD_EDU, NULL));
	ASSERT_EQ(0, write_text("none", PCI_DEVICE "/driver_override", NVME));
	ASSERT_EQ(0, write_text("nvme", PCI_DEVICE "/driver_override", CARD_NVME));
	ASSERT_EQ(0, system("modprobe nvme"));
	EXPECT_TRUE(eventually(is_live, NULL));
	device = open_device(CARD_EDU);

	EXPECT_EQ(0, or_errno(inject_pcie_error(CARD_PORT, true)));
	EXPECT_TRUE(eventually(has_hung_up, &device));
	/* The first function stays open, and its opener does nothing to help. */
	EXPECT_TRUE(eventually(logs_recovery, &log));
	EXPECT_TRUE(eventually(is_live, NULL));
	EXPECT_TRUE(is_bus_master(CARD_NVME));

	EXPECT_EQ(0, system("rmmod nvme"));
	EXPECT_EQ(0, write_text("\n", PCI_DEVICE "/driver_override", NVME));
	unbind_card(_metadata);
}

TEST_HARNESS_MAIN
