// SPDX-License-Identifier: MIT
/* On a machine with no IOMMU, buffers work and devices are refused. */
#include "fixture.h"

#define TAINT_USER (1 << 6)

TEST_F(tensormem, a_device_is_refused_with_the_reason)
{
	expect_refusal(_metadata, EDU, NULL, "no-iommu");
}

TEST_F(tensormem, buffers_need_no_iommu)
{
	EXPECT_LE(0, allocate(PAGE));
	EXPECT_LE(0, pin(private_memory(_metadata, PAGE), PAGE, 0));
}

TEST_F(tensormem, allow_unisolated_gives_physical_addresses_and_taints_the_kernel)
{
	int buffer = allocate(PAGE), device;
	struct mapping mapping;

	ASSERT_EQ(0, write_text("1", ALLOW_UNISOLATED));
	ASSERT_EQ(0, bind_device(EDU, NULL));
	device = or_errno(open_device(EDU));
	ASSERT_LE(0, device);
	EXPECT_TRUE(read_number("", "/proc/sys/kernel/tainted") & TAINT_USER);
	ASSERT_EQ(0, set_dma_mask(device, 64));
	ASSERT_EQ(0, map(device, buffer, 0, &mapping));
	EXPECT_EQ(0U, mapping.properties);
	EXPECT_EQ(touched_address(shared_memory(_metadata, buffer, 0, PAGE)),
		  mapping.segment.bus_address);
}

TEST_HARNESS_MAIN
