/* SPDX-License-Identifier: MIT */
/* The library on a machine without an IOMMU, where bus addresses are physical ones. */
#include "library.h"

GUEST_TEST(an_absent_iommu_is_named_with_its_remedy)
{
	assert_int_equal(bind_device(EDU, NULL), 0);
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_UNAVAILABLE, "there is no IOMMU (turn it on");
}

GUEST_TEST(a_mapping_of_scattered_pages_gives_each_byte_its_address)
{
	enum { PAGES = 64, SKIPPED = 5 * PAGE + 100, BYTES = 50 * PAGE };
	lt_buffer *buffer = made_buffer(lt_buffer_new(PAGES * PAGE, NULL));
	const lt_segment *segments;
	size_t count, total = 0;
	lt_mapping *mapping;
	lt_pci *pci;

	assert_int_equal(bind_device(EDU, NULL), 0);
	assert_int_equal(write_text("Y", ALLOW_UNISOLATED), 0);
	pci = lt_pci_open(EDU, LT_PCI(.dma_bits = 64));
	mapping = lt_pci_map_tensor(pci, lt_from_buffer(buffer, SKIPPED, LT_SHAPE(BYTES), LT_U8),
				    NULL);
	assert_int_equal(write_text("N", ALLOW_UNISOLATED), 0);

	segments = lt_mapping_segments(mapping, &count);
	assert_made(segments);
	for (size_t i = 0; i < count; total += segments[i++].bytes)
		assert_int_equal(segments[i].bus_address,
				 physical_address(data_of(buffer) + SKIPPED + total));
	assert_int_equal(total, BYTES);
	for (size_t offset = 0; offset < BYTES; offset += 999)
		assert_int_equal(lt_mapping_bus_address(mapping, offset),
				 physical_address(data_of(buffer) + SKIPPED + offset));
	assert_refused(lt_pci_map_buffer(pci, buffer, NULL), LT_ERR_UNAVAILABLE, "not isolated");
}
