/* SPDX-License-Identifier: MIT */
/* A disk fills the library's buffers: under the kernel's NVMe driver, and under the example's. */
#include <err.h>
#include <fcntl.h>
#include <liburing.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../../examples/nvme.h"
#include "library.h"

#define DISK "/dev/nvme0n1"
#define SAMPLE_BYTES (2 * MiB)
#define BLOCK ((size_t)512)

/* What the disk begins with while the tests run. No two of its words are alike. */
static _Alignas(PAGE) uint32_t sample[SAMPLE_BYTES / sizeof(uint32_t)];

/* The node appears a little before the disk behind it does. */
static bool can_open(const void *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd >= 0 && !close(fd);
}

static int open_disk(int mode)
{
	int fd;

	if (access("/sys/bus/pci/devices/" NVME "/driver", F_OK))
		assert_int_equal(write_text(NVME, "/sys/bus/pci/drivers/nvme/bind"), 0);
	assert_true(eventually(can_open, DISK));
	fd = open(DISK, mode | O_DIRECT | O_CLOEXEC);
	assert_true(fd >= 0);
	return fd;
}

static void modprobe(void *option)
{
	assert_int_equal(execlp("modprobe", "modprobe", option, "nvme", NULL), 0);
}

static int write_sample(void **state)
{
	int fd;

	for (size_t i = 0; i < ARRAY_SIZE(sample); i++)
		sample[i] = i + 1;
	assert_child_passes(modprobe, "--quiet");
	fd = open_disk(O_WRONLY);
	assert_int_equal(write(fd, sample, sizeof(sample)), sizeof(sample));
	return close(fd);
}

static int erase_sample(void **state)
{
	int fd = open_disk(O_WRONLY);

	memset(sample, 0, sizeof(sample));
	assert_int_equal(write(fd, sample, sizeof(sample)), sizeof(sample));
	close(fd);
	return wait_for(start_child(modprobe, "--remove"));
}

static lt_buffer *held_by_the_module(size_t bytes, const lt_buffer_options *options)
{
	lt_buffer *buffer = made_buffer(lt_buffer_new(bytes, options));

	assert_string_equal(lt_buffer_pinning(buffer), "tensormem");
	return buffer;
}

GUEST_TEST(o_direct_reads_into_each_kind_of_buffer)
{
	const lt_buffer_options *kinds[] = { NULL, LT_BUFFER(.shareable = true),
					     LT_BUFFER(.contiguous = true) };
	int fd = open_disk(O_RDONLY);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		lt_buffer *buffer = held_by_the_module(64 * KiB, kinds[i]);

		assert_int_equal(pread(fd, data_of(buffer), 64 * KiB, 0), 64 * KiB);
		assert_memory_equal(data_of(buffer), sample, 64 * KiB);
	}
}

GUEST_TEST(io_uring_registers_a_buffer_and_fills_it)
{
	int fd = open_disk(O_RDONLY);
	struct io_uring ring;

	assert_int_equal(io_uring_queue_init(1, &ring, 0), 0);
	for (int shareable = 0; shareable < 2; shareable++) {
		lt_buffer *buffer = held_by_the_module(64 * KiB, LT_BUFFER(.shareable = shareable));
		struct iovec range = { data_of(buffer), 64 * KiB };

		assert_int_equal(io_uring_register_buffers(&ring, &range, 1), 0);
		read_through_ring(&ring, fd, &range);
		assert_memory_equal(range.iov_base, sample, 64 * KiB);
		assert_int_equal(io_uring_unregister_buffers(&ring), 0);
	}
}

GUEST_TEST(a_buffer_that_io_uring_registers_counts_twice_against_the_limit)
{
	struct io_uring ring;
	lt_buffer *buffer;

	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, MiB);
	assert_int_equal(io_uring_queue_init(1, &ring, 0), 0);
	buffer = held_by_the_module(384 * KiB, NULL);
	assert_int_equal(
		io_uring_register_buffers(&ring, &(struct iovec){ data_of(buffer), 384 * KiB }, 1),
		0);
	assert_refused(lt_buffer_new(384 * KiB, NULL), LT_ERR_LIMIT, "pinned already");
	assert_int_equal(io_uring_unregister_buffers(&ring), 0);
	held_by_the_module(384 * KiB, NULL);
}

static void exit_on_error(lt_status status, const char *message, void *context)
{
	errx(EXIT_FAILURE, "%s", message);
}

static void open_in_user_space(struct nvme *disk, const char *address)
{
	assert_int_equal(bind_device(address, DOMAIN_STRICT), 0);
	lt_set_error_handler(exit_on_error, NULL);
	nvme_open(disk, address);
}

GUEST_TEST(the_example_driver_reads_any_run_of_blocks_to_any_offset)
{
	/*
	 * The reads span one page, two pages, a list of pages, and more than one command can take.
	 */
	static const struct {
		size_t block, offset, bytes;
	} reads[] = { { 0, 0, BLOCK },	  { 1, 0, PAGE },     { 2, PAGE - 4, BLOCK },
		      { 3, 0, 2 * PAGE }, { 4, 4, 2 * PAGE }, { 5, 12, SAMPLE_BYTES - 5 * BLOCK } };
	struct nvme disk;

	open_in_user_space(&disk, NVME);
	assert_int_equal(disk.block_bytes, BLOCK);
	assert_int_equal(disk.blocks, 8 * MiB / BLOCK);
	assert_in_range(disk.max_read_bytes, PAGE, SAMPLE_BYTES / 2);
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++) {
		size_t offset = reads[i].offset, bytes = reads[i].bytes;
		lt_buffer *buffer = lt_buffer_new(offset + bytes + 1, NULL);

		nvme_read(&disk, reads[i].block,
			  lt_pci_map_tensor(disk.pci,
					    lt_from_buffer(buffer, offset, LT_SHAPE(bytes), LT_U8),
					    NULL));
		assert_int_equal(memcmp(data_of(buffer) + offset,
					(char *)sample + reads[i].block * BLOCK, bytes),
				 0);
		assert_int_equal(data_of(buffer)[offset + bytes], 0);
	}
	nvme_close(&disk);
}

static void read_past_the_end(void *address)
{
	struct nvme disk;

	assert_non_null(freopen("complaint", "w", stderr));
	open_in_user_space(&disk, address);
	nvme_read(&disk, disk.blocks,
		  lt_pci_map_buffer(disk.pci, lt_buffer_new(BLOCK, NULL), NULL));
}

static void assert_driver_complains(char *address, const char *text)
{
	assert_int_equal(WEXITSTATUS(wait_for(start_child(read_past_the_end, address))),
			 EXIT_FAILURE);
	assert_non_null(strstr(read_text("complaint"), text));
}

GUEST_TEST(the_example_driver_reports_a_wrong_device_and_a_failed_command)
{
	assert_driver_complains(EDU, "not an NVMe controller");
	assert_driver_complains(NVME, "status 0x80 of type 0"); /* LBA out of range */
}

/* This child stops itself before the reads and after them. */
static void read_under_trace(void *count)
{
	lt_mapping *mapping;
	lt_buffer *buffer;
	struct nvme disk;

	open_in_user_space(&disk, NVME);
	buffer = lt_buffer_new(BLOCK, NULL);
	mapping = lt_pci_map_buffer(disk.pci, buffer, NULL);
	assert_int_equal(ptrace(PTRACE_TRACEME, 0, NULL, NULL), 0);
	kill(getpid(), SIGSTOP);
	for (size_t block = 0; block < *(size_t *)count; block++) {
		nvme_read(&disk, block, mapping);
		assert_memory_equal(data_of(buffer), (char *)sample + block * BLOCK, BLOCK);
	}
	kill(getpid(), SIGSTOP);
	nvme_close(&disk);
}

static int system_calls_for(size_t reads)
{
	pid_t child = start_child(read_under_trace, &reads);
	int status = wait_for(child), stops = -1;

	assert_true(WIFSTOPPED(status));
	do {
		assert_int_equal(ptrace(PTRACE_SYSCALL, child, NULL, NULL), 0);
		status = wait_for(child);
		assert_true(WIFSTOPPED(status));
		stops++;
	} while (WSTOPSIG(status) == SIGTRAP);
	assert_int_equal(ptrace(PTRACE_DETACH, child, NULL, NULL), 0);
	assert_int_equal(wait_for(child), 0);
	/* Each system call stops the child twice: on entry and on exit. */
	return stops / 2;
}

/* So many reads also take the queues round twice, through both phases. */
GUEST_TEST(the_example_driver_reads_without_a_system_call)
{
	const int to_stop_itself = 2;

	assert_int_equal(system_calls_for(150), to_stop_itself);
}

int main(void)
{
	return run_all_tests(write_sample, erase_sample);
}
