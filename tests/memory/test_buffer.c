/* SPDX-License-Identifier: MIT */
/* Pinned buffers without the module. tests/kernel has them with it. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

/* On a machine that has the module, this puts it out of the process's reach. */
static void do_without_the_module(void)
{
	if (!access("/dev/tensormem", F_OK))
		forbid_system_call(SYS_ioctl, EPERM);
}

/* Skips the test if the machine's memlock limit is too low for it. */
static lt_buffer *pinned(size_t bytes, bool shareable)
{
	lt_buffer *buffer;

	do_without_the_module();
	buffer = lt_buffer_new(bytes, LT_BUFFER(.shareable = shareable));
	if (!buffer && lt_error_status() == LT_ERR_LIMIT)
		skip_in_child(lt_error_message());
	assert_made(buffer);
	return buffer;
}

static const char *write_sample(size_t bytes)
{
	const void *sample = lt_data(random_tensor(LT_SHAPE(bytes), LT_U8));

	write_file("sample", sample, bytes);
	return sample;
}

CHILD_TEST(a_buffer_is_zeroed_aligned_resident_and_locked)
{
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = pinned(MiB - 1, shareable);
		unsigned char resident[MiB / 4096];

		assert_int_equal(lt_buffer_size(buffer), MiB - 1);
		assert_string_equal(lt_buffer_pinning(buffer), "mlock");
		assert_int_equal(mincore(data_of(buffer), MiB, resident), 0);
		assert_null(memchr(resident, 0, MiB / getpagesize()));
		assert_int_equal(data_of(buffer)[0] | data_of(buffer)[MiB - 2], 0);
		assert_int_equal(status_bytes("VmLck"), MiB);
		lt_buffer_release(buffer);
		assert_int_equal(status_bytes("VmLck"), 0);
	}
}

CHILD_TEST(pinning_129_5_mib_costs_at_most_2_mib_more)
{
	size_t bytes = 129 * MiB + MiB / 2, before;

	lt_buffer_release(pinned(1, false));
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer;

		before = status_bytes("VmRSS");
		buffer = pinned(bytes, shareable);
		assert_int_equal(status_bytes("VmLck"), bytes);
		assert_in_range(status_bytes("VmRSS") - before, bytes - 2 * MiB, bytes + 2 * MiB);
		lt_buffer_release(buffer);
	}
}

CHILD_TEST(the_memlock_limit_is_named_with_its_remedy)
{
	lt_buffer *first;

	do_without_the_module();
	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, MiB);
	assert_refused(lt_buffer_new(64 * MiB, NULL), LT_ERR_LIMIT,
		       "pin 64 MiB: over the memlock limit of 1 MiB (raise it with `ulimit -l` or "
		       "LimitMEMLOCK=)");
	first = pinned(768 * KiB, false);
	assert_refused(lt_buffer_new(512 * KiB, LT_BUFFER(.shareable = true)), LT_ERR_LIMIT,
		       "pinned already, over the memlock limit of 1 MiB");
	lt_buffer_release(first);
	lt_buffer_release(pinned(512 * KiB, true));
	set_limit(RLIMIT_MEMLOCK, 0);
	assert_refused(lt_buffer_new(1, NULL), LT_ERR_LIMIT, "memlock limit of 0 bytes");
}

CHILD_TEST(impossible_requests_are_errors)
{
	lt_buffer *buffer = pinned(0, false);

	assert_fails(lt_buffer_fd(buffer) < 0 ? LT_ERR_STATE : LT_OK, LT_ERR_STATE, "private");
	lt_buffer_release(buffer);
	assert_refused(lt_buffer_new(SIZE_MAX, NULL), LT_ERR_MEMORY, "`bytes`");
	assert_refused(lt_buffer_new(1, LT_BUFFER(.read_only = true)), LT_ERR_ARGUMENT, "imported");
	set_limit(RLIMIT_FSIZE, MiB);
	assert_refused(lt_buffer_new(2 * MiB, LT_BUFFER(.shareable = true)), LT_ERR_LIMIT,
		       "ulimit -f");
}

CHILD_TEST(what_needs_the_module_fails_without_it)
{
	lt_buffer *buffer = pinned(1, true);
	const char *remedy = access("/sys/class/misc/tensormem", F_OK) ?
				     "not loaded (load it with `modprobe tensormem`)" :
				     "/dev/tensormem";

	assert_refused(lt_buffer_dmabuf(buffer) >= 0, LT_ERR_UNAVAILABLE, remedy);
	assert_refused(lt_buffer_new(1, LT_BUFFER(.contiguous = true)), LT_ERR_UNAVAILABLE,
		       "buffer_new: contiguous memory needs the tensormem module");
	assert_refused(lt_buffer_import(lt_buffer_fd(buffer), LT_BUFFER(.contiguous = true)),
		       LT_ERR_UNAVAILABLE, remedy);
	assert_refused(lt_buffer_new(1, LT_BUFFER(.contiguous = true, .hugetlb = true)),
		       LT_ERR_ARGUMENT, "both");
	assert_string_equal(lt_buffer_pinning(buffer), "mlock");
	assert_ok(lt_buffer_begin_cpu_access(buffer) || lt_buffer_end_cpu_access(buffer));
	lt_buffer_release(buffer);
}

CHILD_TEST(a_pci_address_is_checked_and_spelt_out)
{
	static const char *const malformed[] = {
		"",	      "4.0",	  "00:04",    "00:20.0",   "00:04.8",		"100:04.0",
		"0:00:04.0 ", " 00:04.0", "0x0:04.0", "0:0:0:4.0", "123456789:00:04.0", "../null",
		"00:04.0/.."
	};

	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
		assert_refused(lt_pci_open(malformed[i], NULL), LT_ERR_ARGUMENT,
			       "not a PCI address");
	assert_refused(lt_pci_open("FFFFFFFE:A:1F.7", NULL), LT_ERR_UNAVAILABLE,
		       "pci_open: fffffffe:0a:1f.7: there is no such device");
	assert_refused(lt_pci_open("fffffffe:00:00.0", LT_PCI(.dma_bits = 65)), LT_ERR_ARGUMENT,
		       "not 24 to 64");
}

#define assert_names_null(succeeded) assert_refused(succeeded, LT_ERR_ARGUMENT, "is NULL")

CHILD_TEST(null_fails_every_call_on_a_buffer_a_device_or_a_mapping)
{
	size_t count = 1;

	assert_names_null(lt_buffer_dmabuf(NULL) >= 0);
	assert_names_null(!lt_buffer_begin_cpu_access(NULL));
	assert_names_null(!lt_buffer_end_cpu_access(NULL));
	assert_names_null(lt_pci_open(NULL, NULL));
	assert_names_null(!lt_pci_get_info(NULL, &(lt_pci_info){ sizeof(lt_pci_info) }));
	assert_names_null(!lt_pci_reset(NULL));
	assert_names_null(!lt_pci_check(NULL));
	assert_names_null(lt_pci_stop_fd(NULL) >= 0);
	assert_names_null(!lt_pci_disable_sigbus(NULL, 0));
	assert_names_null(lt_pci_export_bar(NULL, 0, 0, 0, NULL) >= 0);
	assert_names_null(!lt_pci_revoke(NULL, 0));
	assert_names_null(lt_pci_map_dmabuf(NULL, 0, NULL));
	assert_names_null(lt_pci_map_bar(NULL, 0, NULL));
	assert_names_null(lt_pci_map_buffer(NULL, NULL, NULL));
	assert_names_null(lt_pci_map_tensor(NULL, NULL, NULL));
	assert_names_null(lt_mapping_segments(NULL, &count) || count);
	assert_names_null(lt_mapping_size(NULL));
	assert_names_null(lt_mapping_bus_address(NULL, 0) != LT_NO_BUS_ADDRESS);
	assert_names_null(!lt_mapping_sync_for_device(NULL));
	assert_names_null(!lt_mapping_sync_for_cpu(NULL));
	assert_names_null(!lt_pci_set_interrupts(NULL, 1));
	assert_names_null(lt_pci_interrupt_fd(NULL, 0) >= 0);
	assert_names_null(!lt_pci_wait_interrupt(NULL, 0, 0));
	assert_names_null(!lt_drm_get_info(0, NULL));
	assert_names_null(!lt_drm_import_buffer(-1, NULL, NULL));
	lt_mapping_free(NULL);
	lt_pci_close(NULL);
	assert_ok(lt_error_status());
}

CHILD_TEST(the_gpus_are_those_with_a_render_node_and_may_be_none)
{
	lt_drm_info info = { .size = sizeof(info) };
	int count = lt_drm_count(), not_drm = open("/dev/null", O_RDONLY);

	assert_ok(lt_error_status());
	assert_in_range(count, 0, access("/dev/dri", F_OK) ? 0 : count_entries("/dev/dri"));
	for (int i = 0; i < count; i++) {
		assert_ok(lt_drm_get_info(i, &info));
		assert_non_null(strstr(info.render_node, "/dev/dri/renderD"));
	}
	assert_fails(lt_drm_get_info(count, &info), LT_ERR_INDEX, "there is no GPU");
	assert_fails(lt_drm_get_info(-1, &info), LT_ERR_INDEX, "there is no GPU -1");
	assert_refused(lt_drm_export_buffer(not_drm, 1, NULL), LT_ERR_ARGUMENT, "/dev/dri");
}

CHILD_TEST(hugetlb_gives_reserved_pages_or_an_error)
{
	if (access("/sys/kernel/mm/hugepages/hugepages-2048kB", F_OK))
		skip_in_child("this kernel has no reserved huge pages of 2 MiB");
	lt_buffer_release(pinned(2 * MiB, false));
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer =
			lt_buffer_new(MiB, LT_BUFFER(.hugetlb = true, .shareable = shareable));

		if (buffer)
			assert_true(mapping_has_flag(data_of(buffer), "ht"));
		else
			assert_refused(buffer, LT_ERR_MEMORY, "vm.nr_hugepages");
		lt_buffer_release(buffer);
	}
}

CHILD_TEST(a_buffer_lies_on_the_node_that_was_asked_for)
{
	char device[16];
	int node = first_node(device);

	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = lt_buffer_new(
			32 * KiB, LT_BUFFER(.device = device, .shareable = shareable));

		assert_made(buffer);
		assert_true(is_bound_to_node(data_of(buffer), node));
		lt_buffer_release(buffer);
	}
}

CHILD_TEST(o_direct_reads_into_a_buffer)
{
	const char *sample = write_sample(MiB);
	int fd = open("sample", O_RDONLY | O_DIRECT);

	if (fd < 0 && errno == EINVAL)
		skip_in_child("the scratch folder's file system has no O_DIRECT");
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = pinned(MiB, shareable);

		assert_int_equal(pread(fd, data_of(buffer), MiB, 0), MiB);
		assert_memory_equal(lt_data(lt_from_buffer(buffer, 0, LT_SHAPE(MiB), LT_U8)),
				    sample, MiB);
		lt_buffer_release(buffer);
	}
}

static void do_nothing(void *context)
{
}

/* The ring holds the pages themselves, so the read would go astray if the fork had moved them. */
CHILD_TEST(io_uring_registers_a_buffer_and_fills_it_after_a_fork)
{
	const char *sample = write_sample(64 * KiB);
	int fd = open("sample", O_RDONLY);
	struct io_uring ring;

	if (io_uring_queue_init(1, &ring, 0))
		skip_in_child("io_uring is not allowed here");
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = pinned(64 * KiB, shareable);
		struct iovec range = { data_of(buffer), 64 * KiB };

		assert_int_equal(io_uring_register_buffers(&ring, &range, 1), 0);
		assert_child_passes(do_nothing, NULL);
		memset(range.iov_base, 1, range.iov_len);
		read_through_ring(&ring, fd, &range);
		assert_memory_equal(range.iov_base, sample, 64 * KiB);
		assert_int_equal(io_uring_unregister_buffers(&ring), 0);
		lt_buffer_release(buffer);
	}
	io_uring_queue_exit(&ring);
}

CHILD_TEST(a_tensor_keeps_its_buffer)
{
	int descriptors = count_entries("/proc/self/fd");
	lt_buffer *buffer = pinned(64 * KiB, true);
	lt_tensor *x = lt_keep(lt_from_buffer(buffer, 8, LT_SHAPE(2), LT_U8));

	data_of(buffer)[9] = 7;
	lt_buffer_release(buffer);
	assert_values(x, 0, 7);
	lt_release(x);
	assert_int_equal(status_bytes("VmLck"), 0);
	assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

CHILD_TEST(an_imported_buffer_shares_the_pages)
{
	lt_buffer *buffer = pinned(1000, true);
	int fd = lt_buffer_fd(buffer);
	lt_buffer *writer = lt_buffer_import(fd, NULL);
	lt_buffer *reader = lt_buffer_import(fd, LT_BUFFER(.read_only = true));

	assert_made(writer);
	assert_made(reader);
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(ftruncate(fd, 0), -1);
	lt_buffer_release(buffer);
	data_of(writer)[999] = 5;
	assert_int_equal(lt_buffer_size(reader), 1000);
	assert_values(lt_from_buffer(reader, 999, LT_SHAPE(1), LT_U8), 5);
	assert_false(mapping_has_flag(data_of(reader), "wr"));
	assert_null(lt_mutable_data(lt_from_buffer(reader, 0, LT_SHAPE(1), LT_U8)));
	lt_buffer_release(writer);
	lt_buffer_release(reader);
}

CHILD_TEST(import_refuses_memory_that_it_cannot_rely_on)
{
	int fd = memfd_create("test", MFD_ALLOW_SEALING), ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_refused(lt_buffer_import(-1, NULL), LT_ERR_SYSTEM, "`fd` is -1");
	assert_refused(lt_buffer_import(ends[0], NULL), LT_ERR_ARGUMENT, "not a memfd");
	assert_refused(lt_buffer_import(fd, NULL), LT_ERR_ARGUMENT, "F_SEAL_SHRINK");
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	assert_refused(lt_buffer_import(fd, NULL), LT_ERR_ARGUMENT, "empty");
	assert_int_equal(ftruncate(fd, 100), 0);
	assert_refused(lt_buffer_import(fd, LT_BUFFER(.hugetlb = true)), LT_ERR_ARGUMENT,
		       "hugetlb");
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), 0);
	assert_refused(lt_buffer_import(fd, NULL), LT_ERR_ARGUMENT, "read_only");
}

static void read_then_write(void *buffer)
{
	assert_string_equal(data_of(buffer), "parent");
	assert_string_equal(lt_buffer_pinning(buffer), "mlock");
	assert_true(mapping_has_flag(data_of(buffer), "lo"));
	memcpy(data_of(buffer), "child", sizeof("child"));
	lt_buffer_release(buffer);
}

static void hand_down(void *buffer)
{
	assert_child_passes(read_then_write, buffer);
}

CHILD_TEST(a_child_copies_a_private_buffer_and_shares_a_shareable_one)
{
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = pinned(3 * MiB, shareable);

		memcpy(data_of(buffer), "parent", sizeof("parent"));
		assert_child_passes(hand_down, buffer);
		assert_string_equal(data_of(buffer), shareable ? "child" : "parent");
		lt_buffer_release(buffer);
	}
}

/* A page that was shared with the child would fault at the parent's next write. */
CHILD_TEST(a_fork_leaves_the_parents_pages_alone)
{
	lt_buffer *buffer = pinned(MiB, false);
	struct rusage before, after;
	int fd = open("/dev/zero", O_RDONLY);

	assert_child_passes(do_nothing, NULL);
	getrusage(RUSAGE_THREAD, &before);
	assert_int_equal(syscall(SYS_read, fd, data_of(buffer), MiB), MiB);
	getrusage(RUSAGE_THREAD, &after);
	assert_in_range(after.ru_minflt - before.ru_minflt, 0, 8);
	lt_buffer_release(buffer);
}
