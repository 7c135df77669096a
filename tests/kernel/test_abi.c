// SPDX-License-Identifier: MIT
/* The ABI is the same for 32-bit and 64-bit callers. This is built as both, and links nothing. */
#include <kselftest_harness.h>

#include <fcntl.h>
#include <stddef.h>

#include "calls.h"

#define SIZE(type, bytes) EXPECT_EQ((size_t)(bytes), sizeof(struct type))
#define OFFSET(type, member, bytes) EXPECT_EQ((size_t)(bytes), offsetof(struct type, member))
#define HEADER(type, bytes)    \
	SIZE(type, bytes);     \
	OFFSET(type, size, 0); \
	OFFSET(type, flags, 4)

TEST(buffer_structs_keep_their_layout)
{
	HEADER(tensormem_info, 40);
	OFFSET(tensormem_info, abi_version, 8);
	OFFSET(tensormem_info, reserved, 12);
	OFFSET(tensormem_info, locked_bytes, 16);
	OFFSET(tensormem_info, limit_bytes, 24);
	OFFSET(tensormem_info, max_contiguous_bytes, 32);

	HEADER(tensormem_pin, 24);
	OFFSET(tensormem_pin, address, 8);
	OFFSET(tensormem_pin, length, 16);

	HEADER(tensormem_allocate, 24);
	OFFSET(tensormem_allocate, length, 8);
	OFFSET(tensormem_allocate, node, 16);
	OFFSET(tensormem_allocate, reserved, 20);

	HEADER(tensormem_query, 32);
	OFFSET(tensormem_query, fd, 8);
	OFFSET(tensormem_query, node, 12);
	OFFSET(tensormem_query, length, 16);
	OFFSET(tensormem_query, properties, 24);
	OFFSET(tensormem_query, reserved, 28);

	HEADER(tensormem_openers, 16);
	OFFSET(tensormem_openers, fd, 8);
	OFFSET(tensormem_openers, count, 12);
}

TEST(device_structs_keep_their_layout)
{
	SIZE(tensormem_bar, 16);
	OFFSET(tensormem_bar, length, 0);
	OFFSET(tensormem_bar, properties, 8);
	OFFSET(tensormem_bar, reserved, 12);

	HEADER(tensormem_device_info, 128);
	OFFSET(tensormem_device_info, vendor_id, 8);
	OFFSET(tensormem_device_info, device_id, 10);
	OFFSET(tensormem_device_info, class_code, 12);
	OFFSET(tensormem_device_info, node, 16);
	OFFSET(tensormem_device_info, properties, 20);
	OFFSET(tensormem_device_info, msi_vectors, 24);
	OFFSET(tensormem_device_info, msix_vectors, 28);
	OFFSET(tensormem_device_info, bars, 32);

	HEADER(tensormem_dma_mask, 16);
	OFFSET(tensormem_dma_mask, bits, 8);
	OFFSET(tensormem_dma_mask, reserved, 12);

	SIZE(tensormem_segment, 16);
	OFFSET(tensormem_segment, bus_address, 0);
	OFFSET(tensormem_segment, length, 8);

	HEADER(tensormem_map, 32);
	OFFSET(tensormem_map, fd, 8);
	OFFSET(tensormem_map, segment_count, 12);
	OFFSET(tensormem_map, segments, 16);
	OFFSET(tensormem_map, id, 24);
	OFFSET(tensormem_map, properties, 28);

	HEADER(tensormem_mapping, 16);
	OFFSET(tensormem_mapping, id, 8);
	OFFSET(tensormem_mapping, reserved, 12);

	HEADER(tensormem_irqs, 24);
	OFFSET(tensormem_irqs, eventfds, 8);
	OFFSET(tensormem_irqs, count, 16);
	OFFSET(tensormem_irqs, reserved, 20);

	HEADER(tensormem_reset, 8);

	HEADER(tensormem_export, 32);
	OFFSET(tensormem_export, bar, 8);
	OFFSET(tensormem_export, reserved, 12);
	OFFSET(tensormem_export, offset, 16);
	OFFSET(tensormem_export, length, 24);

	HEADER(tensormem_revoke, 16);
	OFFSET(tensormem_revoke, fd, 8);
	OFFSET(tensormem_revoke, reserved, 12);

	HEADER(tensormem_no_sigbus, 16);
	OFFSET(tensormem_no_sigbus, bar, 8);
	OFFSET(tensormem_no_sigbus, reserved, 12);

	SIZE(tensormem_status, 8);
	OFFSET(tensormem_status, stopped, 0);
}

TEST(requests_keep_their_numbers)
{
	EXPECT_EQ(0xbd00U, TENSORMEM_INFO);
	EXPECT_EQ(0xbd01U, TENSORMEM_PIN);
	EXPECT_EQ(0xbd02U, TENSORMEM_ALLOCATE);
	EXPECT_EQ(0xbd03U, TENSORMEM_QUERY);
	EXPECT_EQ(0xbd04U, TENSORMEM_COUNT_OPENERS);
	EXPECT_EQ(0xbd10U, TENSORMEM_DEVICE_INFO);
	EXPECT_EQ(0xbd11U, TENSORMEM_SET_DMA_MASK);
	EXPECT_EQ(0xbd12U, TENSORMEM_MAP);
	EXPECT_EQ(0xbd13U, TENSORMEM_UNMAP);
	EXPECT_EQ(0xbd14U, TENSORMEM_SYNC);
	EXPECT_EQ(0xbd15U, TENSORMEM_SET_IRQS);
	EXPECT_EQ(0xbd16U, TENSORMEM_RESET);
	EXPECT_EQ(0xbd17U, TENSORMEM_EXPORT);
	EXPECT_EQ(0xbd18U, TENSORMEM_REVOKE);
	EXPECT_EQ(0xbd19U, TENSORMEM_NO_SIGBUS);
}

TEST(a_caller_of_this_width_pins_and_queries)
{
	static _Alignas(PAGE) char memory[3 * PAGE];
	struct tensormem_query answer;
	int buffer;

	control = or_errno(open(CONTROL_NODE, O_RDWR));
	ASSERT_LE(0, control);
	buffer = pin(memory, sizeof(memory), 0);
	ASSERT_LE(0, buffer);
	ASSERT_EQ(0, query(buffer, &answer));
	EXPECT_EQ(sizeof(memory), answer.length);
	EXPECT_EQ((long long)sizeof(memory), locked_bytes());
	close(buffer);
	EXPECT_EQ(0, locked_bytes());
}

TEST_HARNESS_MAIN
