/* SPDX-License-Identifier: MIT */
/* The library's transfers between devices, and what it says when a device has been stopped. */
#include <poll.h>
#include <sys/mman.h>

#include "library.h"

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

GUEST_TEST(a_device_writes_to_a_tensor_in_another_devices_memory)
{
	struct edu edu = open_edu();
	lt_pci *peer = bind_and_open(PEER_NVME, 0);
	lt_buffer *bar = made_buffer(lt_pci_map_bar(peer, CMB_BAR, NULL));
	lt_tensor *source = lt_zeros(LT_SHAPE(4), LT_F32, LT_PLACE(.pinned_for = "cpu"));
	lt_tensor *x = lt_from_buffer(bar, 3 * PAGE - 8, LT_SHAPE(4), LT_F32);
	lt_mapping *from = lt_pci_map_tensor(edu.pci, source, NULL), *to;

	assert_refused(lt_pci_map_tensor(edu.pci, x, NULL), LT_ERR_UNAVAILABLE, "allow_any_peer");
	assert_int_equal(write_text("1", ALLOW_ANY_PEER), 0);
	/* The BAR keeps its device open, and can be mapped after a reset. */
	assert_ok(lt_pci_reset(peer));
	lt_pci_close(peer);
	to = lt_pci_map_tensor(edu.pci, x, NULL);
	assert_made(to);
	assert_int_equal(lt_mapping_size(to), 16);

	assert_ok(lt_copy_in(source, LT_F32, (float[]){ 1, 2, 3, 4 }, 4));
	edu_copy(edu, lt_mapping_bus_address(to, 0), lt_mapping_bus_address(from, 0), 16);
	assert_ok(lt_mapping_sync_for_cpu(to));
	assert_values(x, 1, 2, 3, 4);
}

GUEST_TEST(an_exported_range_needs_no_cpu_mapping_and_can_be_revoked)
{
	struct edu edu = open_edu();
	lt_pci *peer = bind_and_open(IVSHMEM, 0);
	char *memory = data_of(made_buffer(lt_pci_map_bar(peer, IVSHMEM_BAR, NULL))) + PAGE;
	int range = lt_pci_export_bar(peer, IVSHMEM_BAR, PAGE, 2 * PAGE, NULL);
	lt_mapping *mapping;

	assert_int_equal(write_text("1", ALLOW_ANY_PEER), 0);
	assert_refused(lt_buffer_import(range, NULL), LT_ERR_SYSTEM, "lt_pci_map_dmabuf()");
	assert_refused(lt_pci_map_dmabuf(edu.pci, STDOUT_FILENO, NULL), LT_ERR_ARGUMENT,
		       "not a dma-buf");
	assert_int_equal(lt_pci_export_bar(peer, IVSHMEM_BAR, 1, PAGE, NULL), -1);
	assert_fails(lt_error_status(), LT_ERR_ARGUMENT, "not whole pages");
	mapping = lt_pci_map_dmabuf(edu.pci, range, NULL);
	assert_made(mapping);
	assert_int_equal(lt_mapping_size(mapping), 2 * PAGE);
	memcpy(memory, "peer", 5);
	edu_copy(edu, lt_mapping_bus_address(mapping, PAGE), lt_mapping_bus_address(mapping, 0), 5);
	assert_string_equal(memory + PAGE, "peer");
	memset(memory, 0, 2 * PAGE);

	assert_ok(lt_pci_revoke(peer, range));
	assert_fails(lt_mapping_sync_for_cpu(mapping), LT_ERR_DEVICE, "has been revoked");
	assert_fails(lt_pci_revoke(peer, range), LT_ERR_ARGUMENT, "revoked already");
	assert_refused(lt_pci_map_dmabuf(peer, range, NULL), LT_ERR_STATE, "has been revoked");
}

GUEST_TEST(a_stopped_device_says_why_and_opens_again)
{
	lt_pci *pci = bind_and_open(PEER_NVME, 0);
	lt_buffer *bar = made_buffer(lt_pci_map_bar(pci, 0, NULL));
	volatile uint32_t *registers = lt_buffer_data(bar);

	assert_ok(lt_pci_disable_sigbus(pci, 0) || lt_pci_set_interrupts(pci, 1));
	assert_ok(lt_pci_check(pci));
	assert_false(is_readable(lt_pci_stop_fd(pci)));

	assert_int_equal(inject_pcie_error(PEER_PORT, false), 0);
	assert_fails(lt_pci_wait_interrupt(pci, 0, -1), LT_ERR_DEVICE, "PCIe error");
	assert_true(is_readable(lt_pci_stop_fd(pci)));
	assert_fails(lt_pci_check(pci), LT_ERR_DEVICE, "PCIe error");
	assert_int_equal(*registers, UINT32_MAX);
	lt_buffer_release(bar);
	lt_pci_close(pci);

	pci = lt_pci_open(PEER_NVME, NULL);
	assert_ok(lt_pci_check(pci));
	assert_int_equal(write_text("1", PCI_DEVICE "/reset", PEER_NVME), 0);
	assert_fails(lt_pci_reset(pci), LT_ERR_DEVICE, "someone else reset it");
}

GUEST_TEST(a_buffer_with_a_hole_is_not_given_to_a_device)
{
	struct edu edu = open_edu();
	lt_buffer *buffer = made_buffer(lt_buffer_new(2 * PAGE, LT_BUFFER(.shareable = true)));

	/* A hole in a part of a huge page only zeroes it. */
	assert_int_equal(fallocate(lt_buffer_fd(buffer), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				   0, 2 << 20),
			 0);
	assert_refused(lt_pci_map_buffer(edu.pci, buffer, NULL), LT_ERR_STATE, "a hole");
	assert_fails(lt_buffer_begin_cpu_access(buffer), LT_ERR_STATE, "a hole");

	buffer = made_buffer(lt_buffer_import(lt_buffer_fd(buffer), NULL));
	memcpy(data_of(buffer), "whole", 6);
	edu_copy_to_second_page(edu, buffer, 6);
	assert_string_equal(data_of(buffer) + PAGE, "whole");
}
