// SPDX-License-Identifier: MIT
/* A device that the IOMMU does not strictly isolate is refused, with the reason. */
#include "fixture.h"

#include <linux/capability.h>
#include <sys/syscall.h>

/* One of the functions of the chipset's own device. */
#define SMBUS "0000:00:1f.3"

TEST_F(tensormem, a_strict_domain_is_accepted)
{
	bind_and_open(_metadata, EDU);
	EXPECT_STREQ("strict", read_text(ISOLATION, EDU));
}

TEST_F(tensormem, a_lazy_domain_is_refused)
{
	expect_refusal(_metadata, EDU, DOMAIN_LAZY, "lazy");
}

TEST_F(tensormem, a_passthrough_domain_is_refused)
{
	expect_refusal(_metadata, EDU, DOMAIN_PASSTHROUGH, "passthrough");
}

TEST_F(tensormem, a_device_that_shares_its_group_is_refused)
{
	expect_refusal(_metadata, SMBUS, NULL, "shared-group");
	/*
	 * The last step of unbinding may fail, since not every kernel sets the domain of such a
	 * group.
	 */
	unbind_device(SMBUS);
	EXPECT_EQ(-ENOENT, or_errno(open_device(SMBUS)));
}

TEST_F(tensormem, a_domain_made_lazy_while_in_use_takes_no_more_mappings)
{
	int device = bind_and_open(_metadata, EDU), buffer = allocate(PAGE);
	struct mapping before, after;

	ASSERT_EQ(0, map(device, buffer, 0, &before));
	ASSERT_EQ(0, or_errno(write_text(DOMAIN_LAZY, PCI_DEVICE "/iommu_group/type", EDU)));
	EXPECT_EQ(-EPERM, map(device, buffer, 0, &after));
	EXPECT_EQ(0, unmap(device, before.id));
}

static int open_without_rawio(void)
{
	drop_capability(CAP_SYS_RAWIO);
	return open_device(EDU) < 0 ? errno : 0;
}

TEST_F(tensormem, allow_unisolated_needs_cap_sys_rawio)
{
	struct tensormem_device_info info;

	ASSERT_EQ(0, write_text("1", ALLOW_UNISOLATED));
	ASSERT_EQ(0, bind_device(EDU, DOMAIN_LAZY));
	EXPECT_EQ(EPERM, IN_CHILD(open_without_rawio()));
	ASSERT_EQ(0, device_info(open_device(EDU), &info));
	EXPECT_FALSE(info.properties & TENSORMEM_DEVICE_ISOLATED);
}

TEST_HARNESS_MAIN
