/* SPDX-License-Identifier: MIT */
/* Reading and writing ranges of files. pread() and pwrite() say what a file holds. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "held_stream.h"
#include "system.h"

/* It is longer than all of a transfer's lanes together. */
#define BYTES ((int64_t)(5 * MiB + 123))

static char expected[BYTES], found[BYTES];

static lt_file *open_sample(void)
{
	lt_file *file;

	for (int64_t i = 0; i < BYTES; i++)
		expected[i] = (char)(i * 2654435761u >> 13);
	write_file("data", expected, BYTES);
	file = lt_file_open("data", LT_FILE(.writable = true));
	assert_made(file);
	return file;
}

static void assert_file_is_as_expected(void)
{
	int fd = open("data", O_RDONLY | O_CLOEXEC);

	assert_int_equal(lseek(fd, 0, SEEK_END), BYTES);
	assert_int_equal(pread(fd, found, BYTES, 0), BYTES);
	assert_int_equal(memcmp(found, expected, BYTES), 0);
	close(fd);
}

/* Each range is read, and then written back changed. The bytes around the tensor must stay. */
static void move_ranges(void)
{
	static const struct {
		int64_t offset, bytes, skew; /* the last is the tensor's offset in its page */
	} ranges[] = { { 0, 0, 1 },	     { 5, 1, 1 },	  { 4095, 2, 7 },
		       { 4096, 4096, 4096 }, { 100, 20000, 100 }, { 100, 20000, 101 },
		       { 0, BYTES, 4096 },   { 3, BYTES - 3, 64 } };
	lt_buffer *buffer = lt_buffer_new_best_effort(BYTES + 8192, NULL);
	lt_file *file = open_sample();

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		int64_t offset = ranges[i].offset, bytes = ranges[i].bytes;
		lt_tensor *x = lt_from_buffer(buffer, ranges[i].skew, LT_SHAPE(bytes), LT_U8);
		char *data = data_of(buffer) + ranges[i].skew;

		data[-1] = data[bytes] = '!';
		assert_ok(lt_file_read(file, offset, x));
		assert_int_equal(memcmp(data, expected + offset, bytes), 0);
		assert_true(data[-1] == '!' && data[bytes] == '!');
		for (int64_t j = 0; j < bytes; j++)
			expected[offset + j] = ++data[j];
		assert_ok(lt_file_write(file, offset, x));
		assert_file_is_as_expected();
	}
	lt_file_close(file);
	lt_buffer_release(buffer);
}

CHILD_TEST(any_range_moves_at_any_alignment)
{
	move_ranges();
}

CHILD_TEST(ranges_move_without_io_uring_or_pinned_memory)
{
	forbid_system_call(SYS_io_uring_setup, EPERM);
	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, 0);
	move_ranges();
}

CHILD_TEST(ranges_move_on_a_file_system_without_o_direct)
{
	enter_mount_namespace();
	assert_int_equal(mkdir("ram", 0700), 0);
	if (mount("none", "ram", "ramfs", 0, NULL))
		skip_in_child("ramfs cannot be mounted here");
	assert_int_equal(chdir("ram"), 0);
	assert_int_equal(open("probe", O_CREAT | O_RDWR | O_DIRECT | O_CLOEXEC, 0600), -1);
	move_ranges();
}

CHILD_TEST(a_tensor_moves_in_row_major_order_from_any_layout_and_device)
{
	lt_file *file = lt_file_open("data", LT_FILE(.writable = true));
	lt_tensor *x = random_tensor(LT_SHAPE(30, 50), LT_F32);
	lt_tensor *back = random_layout(lt_zeros_like(x, LT_NO_DTYPE, NULL));

	assert_ok(lt_file_write(file, 7, as_leaf(random_layout(x))) || lt_file_read(file, 7, back));
	assert_same(back, x);
	assert_int_equal(pread(open("data", O_RDONLY | O_CLOEXEC), found, BYTES, 7), lt_nbytes(x));
	assert_memory_equal(found, lt_data(x), lt_nbytes(x));
	lt_file_close(file);
}

/* It is here because this program also runs on GPUs. More batches are kept than the ring holds. */
CHILD_TEST(a_readers_batches_go_to_the_current_device)
{
	lt_tensor *x = random_tensor(LT_SHAPE(200, 500), LT_I32), *batches[20];
	lt_reader *reader = lt_reader_new(10, LT_READER(.ring_bytes = 1));

	assert_ok(lt_save_npy("x.npy", x) || lt_reader_add(reader, 0, "x.npy", NULL));
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++)
		assert_int_equal(lt_reader_next(reader, &batches[i], 1), 10);
	lt_reader_free(reader);
	assert_string_equal(lt_device_of(batches[0]), lt_device_of(x));
	assert_same(lt_cat(batches, ARRAY_SIZE(batches), 0), x);
}

CHILD_TEST(queued_transfers_are_ordered_by_the_tensor_and_by_the_file)
{
	lt_stream *writer, *reader = lt_stream_new("cpu", NULL);
	lt_file *file = lt_file_open("data", LT_FILE(.writable = true));
	lt_tensor *x = lt_ones(LT_SHAPE(5000), LT_I32, ON_HOST),
		  *y = lt_zeros_like(x, LT_I32, ON_HOST);

	writer = held_stream(NULL);
	assert_ok(lt_add_(x, lt_int(1)) || lt_file_write(file, 10, x) || lt_add_(x, lt_int(100)));
	assert_ok(lt_use_stream(reader) || lt_file_read(file, 10, y));
	y = lt_sum(y, LT_ALL_AXES, false);
	lt_file_close(file);
	assert_int_equal(lt_progress_of(y), LT_PENDING);
	sem_post(&gate);
	assert_values(y, 10000);
	lt_stream_free(writer);
	lt_stream_free(reader);
}

CHILD_TEST(a_failed_transfer_names_the_file_and_the_offset)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(64 * KiB), LT_U8, ON_HOST);
	lt_file *file = open_sample(), *read_only = lt_file_open("data", NULL);
	lt_stream *stream = lt_stream_new("cpu", NULL);

	assert_fails(lt_file_read(file, BYTES - 10000, x), LT_ERR_FORMAT,
		     "\"data\" at offset 5243003");
	assert_fails(lt_file_write(read_only, 0, x), LT_ERR_STATE, "`writable`");
	assert_refused(lt_file_open("absent", NULL), LT_ERR_SYSTEM, "\"absent\"");
	assert_refused(lt_file_open("/dev/null", NULL), LT_ERR_ARGUMENT, "neither a regular file");

	signal(SIGXFSZ, SIG_IGN);
	set_limit(RLIMIT_FSIZE, 8 * MiB);
	assert_ok(lt_use_stream(stream) || lt_file_write(file, 8 * MiB, x) ||
		  lt_file_write(file, 0, x));
	for (int i = 0; i < 2; i++)
		assert_fails(lt_file_sync(file), LT_ERR_SYSTEM, "write \"data\" at offset 8388608");
	assert_file_is_as_expected();
	lt_file_close(file);
	lt_file_close(read_only);
	lt_stream_free(stream);
}

static void *sync_on_a_full_disk(void *file)
{
	forbid_system_call(SYS_fdatasync, ENOSPC);
	assert_fails(lt_file_sync(file), LT_ERR_SYSTEM, "No space");
	return NULL;
}

/* The filter ends with its thread, so the kernel reports the loss once, as it does a real one. */
CHILD_TEST(no_sync_succeeds_after_writes_were_lost)
{
	lt_file *file = open_sample();
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, sync_on_a_full_disk, file), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_fails(lt_file_sync(file), LT_ERR_SYSTEM, "No space");
	lt_file_close(file);
}
