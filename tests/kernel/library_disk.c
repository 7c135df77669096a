/* SPDX-License-Identifier: MIT */
/* A disk fills the library's buffers: under the kernel's NVMe driver, and under a reader's. */
#include <fcntl.h>
#include <liburing.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "library.h"

#define DISK "/dev/nvme0n1"
#define SAMPLE_BYTES (2 * MiB)
#define NAMESPACE "nvme:" NVME

/* So many rounds of eventually() outlast the 60 seconds that the kernel gives an admin command. */
#define STEP_PATIENCE 9

/* An npy header lies within the sample, across the end of a page. */
#define NPY_OFFSET (MiB - 20)
#define NPY_HEADER_BYTES 128
#define NPY_ROWS 1000
#define NPY_HEADER "\x93NUMPY\1\0\x76\0{'descr': '<u4', 'fortran_order': False, 'shape': (1000,)}"

/* What the disk begins with while the tests run. Its words count upwards. */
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

static bool has_ended(const void *child)
{
	siginfo_t end = { 0 };

	return waitid(P_PID, *(const pid_t *)child, &end, WEXITED | WNOHANG | WNOWAIT) ||
	       end.si_pid;
}

/*
 * No signal ends a wait within the kernel's driver. So the step runs in a child, which is left
 * behind if it hangs, after its place in the kernel has been printed.
 */
static int run_step(const char *name, void (*step)(void *context), void *context)
{
	pid_t child = start_child(step, context);

	for (int i = 0; i < STEP_PATIENCE; i++)
		if (eventually(has_ended, &child))
			return wait_for(child);
	print_error("%s hangs at:\n%s\n", name, read_text("/proc/%d/stack", child));
	kill(child, SIGKILL);
	return -1;
}

static void store_sample(void *unused)
{
	int fd = open_disk(O_WRONLY);

	assert_int_equal(write(fd, sample, sizeof(sample)), sizeof(sample));
	assert_int_equal(close(fd), 0);
}

static int write_sample(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(sample); i++)
		sample[i] = i + 1;
	memset((char *)sample + NPY_OFFSET, ' ', NPY_HEADER_BYTES);
	memcpy((char *)sample + NPY_OFFSET, NPY_HEADER, sizeof(NPY_HEADER) - 1);
	return run_step("loading the driver", modprobe, "--quiet") ?:
		       run_step("writing the sample", store_sample, NULL);
}

static int erase_sample(void **state)
{
	memset(sample, 0, sizeof(sample));
	return run_step("erasing the sample", store_sample, NULL) ?:
		       run_step("removing the driver", modprobe, "--remove");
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

static lt_reader *reader_of(const char *path, size_t offset, int64_t rows, int64_t batch_size,
			    const lt_reader_options *options)
{
	lt_reader *reader = lt_reader_new(batch_size, options);

	assert_ok(lt_reader_add(reader, 0, path,
				LT_SOURCE(.dtype = LT_U8, .offset = offset, .rows = rows)));
	return reader;
}

static lt_reader_info info_of(lt_reader *reader)
{
	lt_reader_info info = { sizeof(info) };

	assert_ok(lt_reader_get_info(reader, &info));
	return info;
}

/* Checks up to `most` batches against the sample from `offset` on, and returns the offset after. */
static size_t check_batches(lt_reader *reader, size_t offset, int most)
{
	lt_tensor *batch;

	for (int64_t rows; most-- && (rows = lt_reader_next(reader, &batch, 1));) {
		assert_ok(rows < 0);
		assert_int_equal(memcmp(lt_data(batch), (char *)sample + offset, lt_nbytes(batch)),
				 0);
		offset += lt_nbytes(batch);
		lt_release(batch);
	}
	return offset;
}

static void bind_disk(void)
{
	assert_int_equal(bind_device(NVME, DOMAIN_STRICT), 0);
}

GUEST_TEST(a_reader_takes_a_block_device)
{
	lt_reader *reader;

	close(open_disk(O_RDONLY));
	reader = reader_of(DISK, 77, MiB, 100000, NULL);
	assert_true(info_of(reader).direct);
	assert_string_equal(info_of(reader).method, "io_uring");
	assert_int_equal(check_batches(reader, 77, -1), 77 + MiB);
	lt_reader_free(reader);
}

/* The reads span one page, two pages, a list of pages, and more than one command can take. */
GUEST_TEST(a_reader_takes_any_range_of_a_namespace)
{
	static const struct {
		size_t offset, bytes;
	} ranges[] = { { 0, 1 }, { PAGE - 4, 8 }, { 513, 3 * PAGE }, { 12, SAMPLE_BYTES - 12 } };
	lt_reader *whole;
	lt_tensor *last;

	bind_disk();
	whole = reader_of(NAMESPACE "/1", 0, 0, 1000, LT_READER(.ring_bytes = MiB));
	assert_string_equal(info_of(whole).method, "nvme");
	assert_int_equal(info_of(whole).rows, 8 * MiB);
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		lt_reader *reader =
			reader_of(NAMESPACE, ranges[i].offset, ranges[i].bytes, SAMPLE_BYTES, NULL);

		assert_true(info_of(reader).request_bytes <= (int64_t)SAMPLE_BYTES / 2);
		assert_int_equal(check_batches(reader, ranges[i].offset, -1),
				 ranges[i].offset + ranges[i].bytes);
		lt_reader_free(reader);
	}
	assert_ok(lt_reader_seek(whole, 0, info_of(whole).batches - 1));
	assert_int_equal(lt_reader_next(whole, &last, 1), 8 * MiB % 1000);
	lt_reader_free(whole);
}

/* The window has more blocks than the queue has entries. */
GUEST_TEST(an_npy_file_on_a_namespace_is_shuffled)
{
	lt_reader *reader = lt_reader_new(NPY_ROWS, LT_READER(.shuffle = true));
	const uint32_t *values;
	lt_tensor *batch;

	bind_disk();
	assert_ok(lt_reader_add(reader, 0, NAMESPACE, LT_SOURCE(.offset = NPY_OFFSET)));
	assert_int_equal(lt_reader_next(reader, &batch, 1), NPY_ROWS);
	values = sample + (NPY_OFFSET + NPY_HEADER_BYTES) / sizeof(*sample);
	assert_memory_not_equal(lt_data(batch), values, lt_nbytes(batch));
	assert_memory_equal(lt_data(lt_sort(batch, 0, false, NULL)), values, lt_nbytes(batch));
	lt_reader_free(reader);
}

GUEST_TEST(a_wrong_device_or_namespace_is_named)
{
	lt_reader *reader = lt_reader_new(1, NULL);

	assert_int_equal(bind_device(EDU, DOMAIN_STRICT), 0);
	assert_fails(lt_reader_add(reader, 0, "nvme:" EDU, NULL), LT_ERR_ARGUMENT,
		     "not an NVMe controller");
	bind_disk();
	assert_fails(lt_reader_add(reader, 0, NAMESPACE "/7", NULL), LT_ERR_ARGUMENT,
		     "no namespace 7");
	assert_fails(lt_reader_add(reader, 0, NAMESPACE, NULL), LT_ERR_FORMAT, "neither npy");
	lt_reader_free(reader);
}

/* The controller's registers are the only mapping of its device file that can be written. */
static volatile uint32_t *find_registers(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *start = NULL;

	while (!start && fgets(line, sizeof(line), maps))
		if (strstr(line, " rw-s ") && strstr(line, "/dev/tensormem"))
			start = (char *)strtoull(line, NULL,
						 16); /* NOLINT(performance-no-int-to-ptr) */
	fclose(maps);
	assert_non_null(start);
	return (volatile uint32_t *)start;
}

/*
 * A controller that is disabled says so in its status. One that is then enabled again looks well,
 * but has forgotten its I/O queues, so only the time-out finds it out.
 */
GUEST_TEST(readers_reset_a_controller_that_has_stopped_or_is_silent)
{
	enum { CC = 0x14 / 4, CSTS = 0x1c / 4 };
	const lt_reader_options *options = LT_READER(.ring_bytes = 64 * KiB, .timeout_ms = 500);

	bind_disk();
	for (int is_silent = 0; is_silent < 2; is_silent++) {
		lt_reader *first = reader_of(NAMESPACE, 0, MiB / 4, 10000, options);
		lt_reader *second = reader_of(NAMESPACE, 100, MiB / 4, 10000, options);
		size_t first_at = check_batches(first, 0, 2),
		       second_at = check_batches(second, 100, 2);
		volatile uint32_t *registers = find_registers();
		uint32_t enabled = registers[CC];

		registers[CC] = 0;
		if (is_silent)
			registers[CC] = enabled;
		assert_int_equal(registers[CSTS], is_silent);
		assert_int_equal(check_batches(first, first_at, -1), MiB / 4);
		assert_int_equal(check_batches(second, second_at, -1), 100 + MiB / 4);
		lt_reader_free(first);
		lt_reader_free(second);
	}
}

GUEST_TEST(a_reset_by_someone_else_is_an_error_from_which_a_new_reader_goes_on)
{
	const lt_reader_options *options = LT_READER(.ring_bytes = 64 * KiB);
	lt_dict *place = lt_dict_new();
	lt_reader *reader;
	lt_tensor *batch;
	size_t offset;

	bind_disk();
	reader = reader_of(NAMESPACE, 0, MiB / 4, PAGE, options);
	offset = check_batches(reader, 0, 2);
	assert_int_equal(write_text("1", "/sys/bus/pci/devices/" NVME "/reset"), 0);
	for (; lt_reader_next(reader, &batch, 1) > 0; offset += PAGE) {
		assert_memory_equal(lt_data(batch), (char *)sample + offset, PAGE);
		lt_release(batch);
	}
	assert_non_null(strstr(lt_error_message(), NAMESPACE "\" at offset "));
	assert_refused(NULL, LT_ERR_DEVICE, "the controller has stopped");
	assert_ok(lt_reader_get_state(reader, place, ""));
	lt_reader_free(reader);

	reader = reader_of(NAMESPACE, 0, MiB / 4, PAGE, options);
	assert_ok(lt_reader_set_state(reader, place, ""));
	assert_int_equal(check_batches(reader, offset, -1), MiB / 4);
	lt_reader_free(reader);
	lt_dict_free(place);
}

/* This child stops itself before the batches and after them. */
static void read_under_trace(void *count)
{
	lt_reader *reader;
	size_t offset;

	bind_disk();
	reader = reader_of(NAMESPACE, 0, SAMPLE_BYTES, 2 * PAGE, LT_READER(.ring_bytes = 64 * KiB));
	offset = check_batches(reader, 0, 2);
	assert_int_equal(ptrace(PTRACE_TRACEME, 0, NULL, NULL), 0);
	kill(getpid(), SIGSTOP);
	offset = check_batches(reader, offset, *(int *)count);
	kill(getpid(), SIGSTOP);
	assert_int_equal(offset, (2 + *(int *)count) * 2 * PAGE);
	lt_reader_free(reader);
}

static int system_calls_for(int batches)
{
	pid_t child = start_child(read_under_trace, &batches);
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

/* So many batches also take the queues round twice, through both phases. */
GUEST_TEST(a_reader_takes_batches_from_a_namespace_without_a_system_call)
{
	const int to_stop_itself = 2;

	assert_int_equal(system_calls_for(150), to_stop_itself);
}

int main(void)
{
	return run_all_tests(write_sample, erase_sample);
}
