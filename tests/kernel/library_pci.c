/* SPDX-License-Identifier: MIT */
/* The library's PCI devices. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "library.h"

#define PATIENCE_MS 10000

static lt_tensor *pinned_zeros(lt_shape shape, lt_dtype dtype)
{
	return lt_zeros(shape, dtype, LT_PLACE(.pinned_for = "cpu"));
}

GUEST_TEST(a_device_is_described_as_sysfs_has_it)
{
	lt_pci_info info = { .size = sizeof(info) };
	lt_pci *pci;

	assert_int_equal(bind_device(EDU, DOMAIN_STRICT), 0);
	pci = lt_pci_open("00:04.0", NULL);
	assert_ok(lt_pci_get_info(pci, &info));
	assert_string_equal(info.address, EDU);
	assert_int_equal(info.vendor_id, EDU_VENDOR_ID);
	assert_int_equal(info.device_id, EDU_DEVICE_ID);
	assert_int_equal(info.class_code, read_number("", "/sys/bus/pci/devices/" EDU "/class"));
	assert_int_equal(info.node, read_number("", "/sys/bus/pci/devices/" EDU "/numa_node"));
	assert_int_equal(info.vectors, 1);
	assert_true(info.isolated && !info.resettable);
	assert_int_equal(info.bars[0].bytes, EDU_BAR_BYTES);
	assert_true(info.bars[0].mappable && !info.bars[0].prefetchable && !info.bars[1].bytes);

	info = (lt_pci_info){ .size = offsetof(lt_pci_info, class_code), .node = 77 };
	assert_ok(lt_pci_get_info(pci, &info));
	assert_int_equal(info.node, 77);
	assert_fails(lt_pci_get_info(pci, &(lt_pci_info){ 0 }), LT_ERR_ARGUMENT, "`info->size`");
	assert_fails(lt_pci_reset(pci), LT_ERR_UNAVAILABLE, "no way to be reset");
}

GUEST_TEST(a_device_that_cannot_be_opened_says_why)
{
	lt_pci *first;

	assert_refused(lt_pci_open("00:1e.7", NULL), LT_ERR_UNAVAILABLE, "no such device");
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_UNAVAILABLE, "run `tensorctl bind " EDU "`");
	assert_int_equal(bind_device(EDU, DOMAIN_LAZY), 0);
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_UNAVAILABLE, "IOMMU domain is lazy");
	assert_int_equal(bind_device(EDU, DOMAIN_PASSTHROUGH), 0);
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_UNAVAILABLE, "passes every address through");
	first = bind_and_open(EDU, 0);
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_STATE, "busy");
	lt_pci_close(first);
	assert_int_equal(seteuid(NOBODY), 0);
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_UNAVAILABLE, "join the group");
}

GUEST_TEST(dma_fills_a_tensor_and_an_interrupt_says_so)
{
	struct edu edu = open_edu();
	lt_tensor *source = pinned_zeros(LT_SHAPE(4), LT_F32),
		  *whole = pinned_zeros(LT_SHAPE(3, 4), LT_F32);
	lt_mapping *from = lt_pci_map_tensor(edu.pci, source, LT_MAPPING(.read_only = true));
	lt_mapping *to = lt_pci_map_tensor(edu.pci, lt_slice(whole, 0, 1, 2, 1), NULL);

	assert_ok(lt_copy_in(source, LT_F32, (float[]){ 1, 2, 3, 4 }, 4));
	assert_ok(lt_pci_set_interrupts(edu.pci, 1));
	assert_ok(lt_mapping_sync_for_device(from) || lt_mapping_sync_for_device(to));
	assert_in_range(lt_mapping_bus_address(to, 0), 0, (1 << EDU_DMA_BITS) - 1);
	assert_int_equal(
		edu_transfer(edu.registers, EDU_FROM_MEMORY, lt_mapping_bus_address(from, 0), 16),
		0);
	edu_start(edu.registers, EDU_TO_MEMORY, lt_mapping_bus_address(to, 0), 16, true);
	assert_ok(lt_pci_wait_interrupt(edu.pci, 0, PATIENCE_MS));
	assert_ok(lt_mapping_sync_for_cpu(to));
	assert_values(lt_add(whole, whole), 0, 0, 0, 0, 2, 4, 6, 8, 0, 0, 0, 0);
}

GUEST_TEST(a_tensor_maps_as_exactly_the_bytes_that_it_spans)
{
	lt_pci *pci = bind_and_open(EDU, 0);
	lt_buffer *buffer = made_buffer(lt_buffer_new(3 * PAGE + 1, NULL));
	lt_tensor *x = lt_from_buffer(buffer, PAGE + 8, LT_SHAPE(4, 10), LT_I32);
	lt_mapping *whole = lt_pci_map_buffer(pci, buffer, NULL);
	/* Columns 2 and 5, with the rows reversed: from element 2 to element 35. */
	lt_mapping *part = lt_pci_map_tensor(
		pci, lt_slice(lt_slice(x, 1, 2, 6, 3), 0, 3, INT64_MIN, -1), NULL);
	const lt_segment *segments;
	size_t count;

	segments = lt_mapping_segments(whole, &count);
	assert_int_equal(count, 1);
	assert_int_equal(segments->bytes, 3 * PAGE + 1);
	segments = lt_mapping_segments(part, &count);
	assert_int_equal(count, 1);
	assert_int_equal(segments->bytes, 34 * 4);
	assert_int_equal(segments->bus_address % PAGE, 8 + 2 * 4);
	assert_int_equal(lt_mapping_bus_address(part, 135), segments->bus_address + 135);
	assert_refused(lt_mapping_bus_address(part, 136) != LT_NO_BUS_ADDRESS, LT_ERR_INDEX,
		       "outside the 136 bytes");

	assert_made(
		lt_mapping_segments(lt_pci_map_tensor(pci, lt_slice(x, 0, 0, 0, 1), NULL), &count));
	assert_int_equal(count, 0);
	assert_refused(lt_pci_map_tensor(pci, lt_add(x, x), NULL), LT_ERR_ARGUMENT,
		       "lt_from_buffer");
	assert_refused(lt_pci_map_tensor(pci, lt_float(1), NULL), LT_ERR_ARGUMENT,
		       "lt_from_buffer");
}

GUEST_TEST(the_tape_counts_a_writable_mapping_as_a_write)
{
	lt_pci *pci = bind_and_open(EDU, 0);
	lt_tensor *saved = pinned_zeros(LT_SHAPE(1), LT_F32),
		  *leaf = lt_zeros(LT_SHAPE(1), LT_F32, NULL), *loss;

	assert_ok(lt_set_requires_grad(leaf, true));
	loss = lt_mul(leaf, saved);
	assert_made(lt_pci_map_tensor(pci, saved, LT_MAPPING(.read_only = true)));
	assert_ok(lt_backward(loss));
	loss = lt_mul(leaf, saved);
	assert_made(lt_pci_map_tensor(pci, saved, NULL));
	assert_int_equal(lt_backward(loss), LT_ERR_STATE);
}

GUEST_TEST(a_device_cannot_write_to_what_is_read_only_or_unmapped)
{
	struct edu edu = open_edu();
	lt_buffer *buffer = made_buffer(lt_buffer_new(2 * PAGE, LT_BUFFER(.shareable = true)));
	lt_buffer *reader = lt_buffer_import(lt_buffer_fd(buffer), LT_BUFFER(.read_only = true));
	lt_mapping *asked = lt_pci_map_buffer(edu.pci, buffer, LT_MAPPING(.read_only = true));
	lt_mapping *forced = lt_pci_map_buffer(edu.pci, reader, NULL);
	lt_mapping *writable = lt_pci_map_buffer(edu.pci, buffer, NULL);
	uint64_t stale = lt_mapping_bus_address(writable, PAGE);
	uint64_t targets[] = { stale, lt_mapping_bus_address(asked, PAGE),
			       lt_mapping_bus_address(forced, PAGE) };

	assert_ok(lt_error_status());
	data_of(buffer)[0] = 1;
	edu_copy(edu, stale, lt_mapping_bus_address(forced, 0), 1);
	assert_int_equal(data_of(buffer)[PAGE], 1);
	data_of(buffer)[PAGE] = 2;
	lt_mapping_free(writable);
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
		assert_int_equal(edu_transfer(edu.registers, EDU_TO_MEMORY, targets[i], 1), 0);
	assert_int_equal(data_of(buffer)[PAGE], 2);
}

GUEST_TEST(running_out_of_bus_addresses_is_an_error)
{
	lt_pci *pci = bind_and_open(EDU, 24);
	lt_buffer *large = made_buffer(lt_buffer_new(18 * MiB, NULL));

	assert_refused(lt_pci_map_buffer(pci, large, NULL), LT_ERR_MEMORY, "`dma_bits`");
	assert_made(lt_pci_map_tensor(pci, pinned_zeros(LT_SHAPE(1), LT_U8), NULL));
}

GUEST_TEST(ops_run_on_tensors_in_a_bar)
{
	/*
	 * The tensor is not at the very end: unlike a processor, QEMU 7.2 faults on a load's
	 * masked-off lanes.
	 */
	const size_t offset = IVSHMEM_BYTES - 64;
	lt_pci *pci = bind_and_open(IVSHMEM, 0);
	lt_buffer *bar =
		made_buffer(lt_pci_map_bar(pci, IVSHMEM_BAR, LT_BAR(.write_combined = true)));
	lt_scope scope = lt_scope_open();
	lt_tensor *x = lt_from_buffer(bar, offset, LT_SHAPE(2, 2), LT_F32);

	assert_int_equal(lt_buffer_size(bar), IVSHMEM_BYTES);
	assert_string_equal(lt_buffer_pinning(bar), "none");
	assert_false(lt_is_pinned(x, "cpu"));
	assert_ok(lt_copy_in(x, LT_F32, (float[]){ 1, 2, 3, 4 }, 4));
	assert_ok(lt_add_(x, lt_matmul(x, x)));
	assert_int_equal(lt_buffer_dmabuf(bar), -1);
	assert_fails(lt_error_status(), LT_ERR_STATE, "is a BAR");
	assert_refused(lt_pci_map_bar(pci, IVSHMEM_BAR, NULL), LT_ERR_STATE,
		       "mapped write-combined already");
	lt_scope_close(scope);
	lt_buffer_release(bar);

	bar = lt_pci_map_bar(pci, IVSHMEM_BAR, NULL);
	assert_values(lt_from_buffer(bar, offset, LT_SHAPE(4), LT_F32), 8, 12, 18, 26);
	memset(data_of(bar) + offset, 0, 16);
	assert_refused(lt_pci_map_bar(pci, 0, NULL), LT_ERR_ARGUMENT, "whole pages");
	assert_refused(lt_pci_map_bar(pci, 5, NULL), LT_ERR_ARGUMENT, "does not exist");
	assert_refused(lt_pci_map_bar(pci, 6, NULL), LT_ERR_INDEX, "not 0 to 5");
}

GUEST_TEST(a_wait_takes_the_interrupts_so_far_or_times_out)
{
	struct edu edu = open_edu();
	struct pollfd event = { .events = POLLIN };

	assert_fails(lt_pci_wait_interrupt(edu.pci, 0, 0), LT_ERR_INDEX, "lt_pci_set_interrupts");
	assert_ok(lt_pci_set_interrupts(edu.pci, 1));
	assert_fails(lt_pci_wait_interrupt(edu.pci, 0, 20), LT_ERR_TIMEOUT, "within 20 ms");
	edu_raise_interrupt(edu.registers);
	event.fd = lt_pci_interrupt_fd(edu.pci, 0);
	assert_int_equal(poll(&event, 1, PATIENCE_MS), 1);
	assert_ok(lt_pci_wait_interrupt(edu.pci, 0, 0));
	assert_fails(lt_pci_wait_interrupt(edu.pci, 0, 0), LT_ERR_TIMEOUT, "vector 0");
	assert_fails(lt_pci_set_interrupts(edu.pci, 2), LT_ERR_ARGUMENT, "offers 1");
	assert_refused(lt_pci_interrupt_fd(edu.pci, 0) >= 0, LT_ERR_INDEX, "no vector 0");
}

GUEST_TEST(a_reset_clears_registers_and_keeps_bars_and_vectors)
{
	enum { NVME_AQA = 0x24 / 4, NVME_CC = 0x14 / 4, NVME_CSTS = 0x1c / 4 };
	lt_pci *pci = bind_and_open(NVME, 0);
	volatile uint32_t *registers = lt_buffer_data(made_buffer(lt_pci_map_bar(pci, 0, NULL)));

	assert_refused(lt_pci_map_bar(pci, 0, LT_BAR(.write_combined = true)), LT_ERR_ARGUMENT,
		       "not prefetchable");
	assert_ok(lt_pci_set_interrupts(pci, 3));
	registers[NVME_AQA] = 0;
	/* A controller that is enabled without queues reports a fatal status. */
	registers[NVME_CC] = 1;
	assert_int_not_equal(registers[NVME_CSTS], 0);
	assert_ok(lt_pci_reset(pci));
	assert_int_equal(registers[NVME_CSTS], 0);
	assert_true(lt_pci_interrupt_fd(pci, 2) >= 0);
}

GUEST_TEST(a_mapping_keeps_its_device_and_its_memory)
{
	int descriptors = count_entries("/proc/self/fd");
	struct edu edu = open_edu();
	lt_buffer *buffer = made_buffer(lt_buffer_new(2 * PAGE, NULL));
	lt_mapping *mapping = lt_pci_map_buffer(edu.pci, buffer, NULL);
	char *data = data_of(buffer);

	assert_ok(lt_pci_set_interrupts(edu.pci, 1));
	lt_pci_close(edu.pci);
	lt_buffer_release(buffer);
	data[0] = 7;
	edu_copy(edu, lt_mapping_bus_address(mapping, PAGE), lt_mapping_bus_address(mapping, 0), 1);
	assert_int_equal(data[PAGE], 7);
	lt_mapping_free(mapping);
	assert_int_equal(module_buffers(), 0);
	assert_int_equal(*(volatile uint32_t *)edu.registers, EDU_IDENTIFICATION);
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_STATE, "busy");
	lt_buffer_release(edu.bar);
	assert_int_equal(count_entries("/proc/self/fd"), descriptors);
	assert_made(lt_pci_open(EDU, NULL));
}

struct in_use {
	struct edu edu;
	lt_buffer *buffer;
	lt_mapping *mapping;
};

static struct in_use use_edu(void)
{
	struct in_use use = { open_edu(), made_buffer(lt_buffer_new(2 * PAGE, NULL)) };

	use.mapping = lt_pci_map_buffer(use.edu.pci, use.buffer, NULL);
	assert_made(use.mapping);
	assert_ok(lt_pci_set_interrupts(use.edu.pci, 1));
	return use;
}

static void release_all(const struct in_use *use)
{
	close_edu(use->edu);
	lt_mapping_free(use->mapping);
	lt_buffer_release(use->buffer);
}

static void try_to_use_then_release(void *context)
{
	const struct in_use *use = context;

	assert_refused(lt_pci_map_buffer(use->edu.pci, use->buffer, NULL), LT_ERR_STATE, "parent");
	assert_fails(lt_pci_set_interrupts(use->edu.pci, 0), LT_ERR_STATE, "parent");
	release_all(use);
}

GUEST_TEST(a_child_cannot_undo_its_parents_mappings)
{
	struct in_use use = use_edu();

	assert_child_passes(try_to_use_then_release, &use);
	data_of(use.buffer)[0] = 5;
	edu_copy(use.edu, lt_mapping_bus_address(use.mapping, PAGE),
		 lt_mapping_bus_address(use.mapping, 0), 1);
	assert_int_equal(data_of(use.buffer)[PAGE], 5);
	edu_raise_interrupt(use.edu.registers);
	assert_ok(lt_pci_wait_interrupt(use.edu.pci, 0, PATIENCE_MS));
}

static void *wait_for_ever(void *pci)
{
	return (void *)lt_pci_wait_interrupt(pci, 0, -1);
}

static void read_a_register(void *edu)
{
	assert_int_equal(*(volatile uint32_t *)((struct edu *)edu)->registers, EDU_IDENTIFICATION);
}

GUEST_TEST(unplugging_ends_a_wait_and_leaves_everything_releasable)
{
	struct in_use use = use_edu();
	pthread_t waiter;
	void *status;

	assert_int_equal(pthread_create(&waiter, NULL, wait_for_ever, use.edu.pci), 0);
	assert_int_equal(write_text("1", "/sys/bus/pci/devices/" EDU "/remove"), 0);
	assert_refused(lt_pci_open(EDU, NULL), LT_ERR_UNAVAILABLE, "no such device");
	assert_int_equal(write_text("1", "/sys/class/pci_bus/0000:00/rescan"), 0);

	assert_int_equal(pthread_join(waiter, &status), 0);
	assert_int_equal(status, LT_ERR_DEVICE);
	assert_refused(lt_pci_map_buffer(use.edu.pci, use.buffer, NULL), LT_ERR_DEVICE,
		       "unplugged");
	assert_refused(lt_pci_map_bar(use.edu.pci, 0, NULL), LT_ERR_DEVICE, "unplugged");
	assert_int_equal(WTERMSIG(wait_for(start_child(read_a_register, &use.edu))), SIGBUS);
	release_all(&use);
	assert_int_equal(module_buffers(), 0);
}
