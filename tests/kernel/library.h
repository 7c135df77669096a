/* SPDX-License-Identifier: MIT */
/* What the library's tests in the virtual machine share. */
#ifndef LT_TESTS_KERNEL_LIBRARY_H
#define LT_TESTS_KERNEL_LIBRARY_H

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support.h"
#include "system.h"

#define PAGE ((size_t)4096)
#define NOBODY 65534

/* A test in a child of its own, after which its devices are unbound and the module is empty. */
#define GUEST_TEST(name) DEFINE_TEST(name, run_in_child, NULL, leave_as_found, (void *)(name))

static inline int leave_as_found(void **state)
{
	static const char *const devices[] = { EDU, IVSHMEM, NVME, PEER_NVME };
	bool is_empty = module_becomes_empty();

	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		if (*read_text(ISOLATION, devices[i]))
			assert_int_equal(unbind_device(devices[i]), 0);
	write_text("0", ALLOW_ANY_PEER);
	assert_true(is_empty);
	return 0;
}

static inline lt_buffer *made_buffer(lt_buffer *buffer)
{
	assert_made(buffer);
	return buffer;
}

static inline lt_pci *bind_and_open(const char *address, int dma_bits)
{
	lt_pci *pci;

	assert_int_equal(bind_device(address, DOMAIN_STRICT), 0);
	pci = lt_pci_open(address, LT_PCI(.dma_bits = dma_bits));
	assert_made(pci);
	return pci;
}

struct edu {
	lt_pci *pci;
	lt_buffer *bar;
	volatile void *registers;
};

static inline struct edu open_edu(void)
{
	struct edu edu = { bind_and_open(EDU, EDU_DMA_BITS) };

	edu.bar = made_buffer(lt_pci_map_bar(edu.pci, 0, NULL));
	edu.registers = lt_buffer_data(edu.bar);
	assert_int_equal(edu_drain(edu.registers), 0);
	return edu;
}

static inline void close_edu(struct edu edu)
{
	lt_buffer_release(edu.bar);
	lt_pci_close(edu.pci);
}

static inline void edu_copy(struct edu edu, uint64_t to, uint64_t from, size_t bytes)
{
	assert_int_equal(edu_transfer(edu.registers, EDU_FROM_MEMORY, from, bytes), 0);
	assert_int_equal(edu_transfer(edu.registers, EDU_TO_MEMORY, to, bytes), 0);
}

/* Has the device copy `bytes` from the start of the buffer to its second page. */
static inline void edu_copy_to_second_page(struct edu edu, lt_buffer *buffer, size_t bytes)
{
	lt_mapping *mapping = lt_pci_map_buffer(edu.pci, buffer, NULL);

	assert_made(mapping);
	edu_copy(edu, lt_mapping_bus_address(mapping, PAGE), lt_mapping_bus_address(mapping, 0),
		 bytes);
	lt_mapping_free(mapping);
}

#endif
