/* SPDX-License-Identifier: MIT */
/* The reader, on rows that hold their own numbers. python/tests/test_disk.py has the formats. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counted_heap.h"
#include "held_stream.h"
#include "system.h"

#define MOST_ROWS 20000
#define SMALL_RING ((int64_t)(64 * KiB))

/* Element j of row i is i * width + j. The rows begin at an offset that depends on the file. */
static void add_rows(lt_reader *reader, size_t column, int64_t first, int64_t rows, int width)
{
	int64_t offset = first % 3 * 2;
	char *bytes = calloc(offset + rows * width * 4 + 1, 1), path[32];

	for (int32_t i = 0, value = (int32_t)first * width; i < rows * width; i++, value++)
		memcpy(bytes + offset + i * sizeof(value), &value, sizeof(value));
	snprintf(path, sizeof(path), "%d-%d+%d", width, (int)first, (int)rows);
	if (access(path, F_OK))
		write_file(path, bytes, offset + rows * width * 4);
	free(bytes);
	assert_ok(lt_reader_add(
		reader, column, path,
		LT_SOURCE(.dtype = LT_I32, .row_shape = LT_SHAPE(width), .offset = offset)));
}

static lt_reader *reader_of(int64_t rows, int width, int64_t batch_size,
			    const lt_reader_options *options)
{
	lt_reader *reader = lt_reader_new(batch_size, options);

	add_rows(reader, 0, 0, rows, width);
	return reader;
}

static lt_reader_info info_of(lt_reader *reader)
{
	lt_reader_info info = { sizeof(info) };

	assert_ok(lt_reader_get_info(reader, &info));
	return info;
}

/* Checks that a row of the batch is whole, and returns its number. */
static int64_t number_of(const lt_tensor *batch, int64_t row)
{
	int64_t width = lt_dim(batch, 1);
	const int32_t *values = (const int32_t *)lt_data(batch) + row * width;
	bool is_whole = true;

	for (int64_t j = 0; j < width; j++)
		is_whole &= values[j] == values[0] / width * width + j;
	assert_true(is_whole);
	return values[0] / width;
}

struct epoch {
	int64_t batches, rows;
	int32_t numbers[MOST_ROWS];
};

static struct epoch first, second;

/* Reads to the end of the epoch, and checks that the columns stay together. */
static void read_epoch(lt_reader *reader, size_t columns, struct epoch *epoch)
{
	lt_tensor *batch[2];
	int64_t rows;

	for (epoch->batches = epoch->rows = 0; (rows = lt_reader_next(reader, batch, columns));
	     epoch->batches++) {
		assert_ok(rows < 0);
		for (int64_t i = 0; i < rows; i++) {
			epoch->numbers[epoch->rows] = (int32_t)number_of(batch[0], i);
			assert_int_equal(number_of(batch[columns - 1], i),
					 epoch->numbers[epoch->rows++]);
		}
		for (size_t i = 0; i < columns; i++) {
			assert_int_equal(lt_dim(batch[i], 0), rows);
			lt_release(batch[i]);
		}
	}
}

static void assert_reads_in_order(lt_reader *reader, int64_t from, int64_t to)
{
	read_epoch(reader, 1, &first);
	assert_int_equal(first.rows, to - from);
	for (int64_t i = 0; i < first.rows; i++)
		assert_int_equal(first.numbers[i], from + i);
}

/* The two columns are cut into files at different rows. Some files are empty. */
static lt_reader *reader_of_shards(int64_t rows, int64_t batch_size,
				   const lt_reader_options *options)
{
	lt_reader *reader = lt_reader_new(batch_size, options);

	for (size_t column = 0; column < 2; column++) {
		int64_t size = random_int(rows / 6 + 1, rows + 1);

		for (int64_t start = 0; start <= rows; start += size)
			add_rows(reader, column, start, size < rows - start ? size : rows - start,
				 column ? 1 : 37);
	}
	return reader;
}

static void check_random_ranks(void)
{
	int64_t ranks = random_int(1, 4), batch_size = random_int(2, 90);
	int64_t rows =
		random_int(1, 12) * batch_size * ranks + random_int(0, 1) * random_int(-1, 40);
	lt_reader_options options = { sizeof(options), .shuffle = random_int(0, 1), .ranks = ranks,
				      .drop_last = !random_int(0, 3), .ring_bytes = SMALL_RING };
	char seen[MOST_ROWS] = { 0 };
	int64_t total = 0, batches = -1;

	if (options.shuffle) {
		options.seed = random_int(0, 9);
		options.block_rows = random_int(4, 50);
		options.window_rows = random_int(20, 300);
	}
	for (options.rank = 0; options.rank < ranks; options.rank++) {
		lt_reader *reader = reader_of_shards(rows, batch_size, &options);

		read_epoch(reader, 2, &first);
		assert_int_equal(first.batches, info_of(reader).batches);
		assert_true(batches < 0 || batches == first.batches);
		batches = first.batches;
		for (int64_t i = 0; i < first.rows; i++, total++)
			assert_false(seen[first.numbers[i]]++);
		lt_reader_free(reader);
	}
	assert_int_equal(total, options.drop_last ? rows - rows % (ranks * batch_size) : rows);
}

CHILD_TEST(each_row_comes_once_and_the_ranks_have_as_many_batches)
{
	for (int round = 0; round < 25; round++)
		check_random_ranks();
}

CHILD_TEST(a_rank_that_is_a_row_short_still_has_a_last_batch)
{
	lt_reader *reader = reader_of(17, 1, 4, LT_READER(.rank = 1, .ranks = 2));
	lt_tensor *batch;

	assert_reads_in_order(reader, 9, 17);
	assert_int_equal(first.batches, 3);
	lt_reader_free(reader);
	reader = reader_of(17, 1, 1, LT_READER(.ranks = 2));
	assert_refused(lt_reader_next(reader, &batch, 1) >= 0, LT_ERR_ARGUMENT, "`drop_last`");
	lt_reader_free(reader);
}

CHILD_TEST(a_restored_reader_gives_the_same_batches)
{
	lt_reader_options options = { sizeof(options), .shuffle = true, .seed = 5, .block_rows = 16,
				      .window_rows = 250 };
	lt_reader *reader = reader_of(1000, 3, 64, &options), *other;
	lt_dict *saved = lt_dict_new();
	lt_tensor *batch;

	read_epoch(reader, 1, &first);
	for (int i = 0; i < 5; i++)
		assert_int_equal(lt_reader_next(reader, &batch, 1), 64);
	assert_ok(lt_reader_get_state(reader, saved, "data."));
	options.seed = 6;
	other = reader_of(1000, 3, 64, &options);
	assert_ok(lt_reader_set_state(other, saved, "data."));
	for (int epoch = 1; epoch < 3; epoch++) {
		read_epoch(reader, 1, &first);
		read_epoch(other, 1, &second);
		assert_int_equal(second.rows, epoch == 1 ? 1000 - 5 * 64 : 1000);
		assert_memory_equal(first.numbers, second.numbers, second.rows * sizeof(int32_t));
	}
	lt_reader_free(other);

	other = reader_of(999, 3, 64, &options);
	assert_fails(lt_reader_set_state(other, saved, "data."), LT_ERR_ARGUMENT,
		     "\"data.rows\" is 1000");
	assert_int_equal(info_of(other).epoch, 0);
	lt_reader_free(other);
	lt_reader_free(reader);
	lt_dict_free(saved);
}

CHILD_TEST(batches_lie_in_the_ring_and_stay_valid_when_kept)
{
	lt_reader *reader = reader_of(4000, 50, 40, LT_READER(.ring_bytes = SMALL_RING));
	bool is_pinned = info_of(reader).pinned;
	lt_tensor *batches[100];

	for (int i = 0; i < 100; i++)
		assert_int_equal(lt_reader_next(reader, &batches[i], 1), 40);
	assert_int_equal(lt_is_pinned(batches[0], "cpu"), is_pinned);
	assert_false(lt_is_alias_of(batches[0], batches[1]) || lt_is_pinned(batches[99], "cpu"));
	assert_ok(lt_reader_seek(reader, 1, 0));
	assert_reads_in_order(reader, 0, 4000);
	lt_reader_free(reader);
	for (int row = 0; row < 4000; row++)
		assert_int_equal(number_of(batches[row / 40], row % 40), row);
}

CHILD_TEST(queued_work_holds_its_batch_after_the_release)
{
	lt_reader *reader = reader_of(4000, 50, 40, LT_READER(.ring_bytes = SMALL_RING));
	lt_tensor *total = lt_zeros(LT_SHAPE_0D, LT_I64, NULL), *batch;
	lt_stream *stream = held_stream(NULL);

	while (lt_reader_next(reader, &batch, 1) > 0) {
		assert_ok(lt_add_(total, lt_sum(batch, LT_ALL_AXES, false)));
		lt_release(batch);
	}
	lt_reader_free(reader);
	sem_post(&gate);
	assert_values(total, 200000.0 * 199999 / 2);
	lt_stream_free(stream);
}

CHILD_TEST(a_file_that_shrinks_is_an_error_at_its_offset)
{
	lt_reader *reader = reader_of(4096, 256, 16, LT_READER(.ring_bytes = SMALL_RING));
	int64_t rows, done = 0;
	lt_tensor *batch;

	assert_int_equal(lt_reader_next(reader, &batch, 1), 16);
	assert_int_equal(truncate("256-0+4096", 2 * MiB), 0);
	for (done = 16; (rows = lt_reader_next(reader, &batch, 1)) > 0; done += rows)
		assert_int_equal(number_of(batch, 0), done);
	assert_int_equal(rows, -1);
	assert_null(batch);
	assert_non_null(strstr(lt_error_message(), "256-0+4096\" at offset "));
	assert_int_equal(strtol(strstr(lt_error_message(), "offset ") + 7, NULL, 10), done * 1024);
	assert_refused(NULL, LT_ERR_STATE, "has shrunk");
	assert_int_equal(info_of(reader).batch, done / 16);
	lt_reader_free(reader);
}

CHILD_TEST(a_failed_read_is_named_and_is_tried_again)
{
	lt_reader *reader = lt_reader_new(10, NULL);
	lt_tensor *batch;

	/* There are more files than stay open, so the first is opened again. */
	set_limit(RLIMIT_NOFILE, 100);
	for (int i = 0; i < 150; i++)
		add_rows(reader, 0, 3 * (int64_t)i, 3, 2);
	assert_int_equal(rename("2-0+3", "hidden"), 0);
	assert_refused(lt_reader_next(reader, &batch, 1) >= 0, LT_ERR_SYSTEM,
		       "2-0+3\" at offset 0: No such file");
	assert_int_equal(rename("hidden", "2-0+3"), 0);
	assert_reads_in_order(reader, 0, 450);
	lt_reader_free(reader);
}

static void finish_epoch(void *reader)
{
	assert_reads_in_order(reader, 100, 3000);
	lt_reader_free(reader);
}

static void read_on_both_sides_of_a_fork(const char *method)
{
	lt_reader *reader = reader_of(3000, 100, 100, LT_READER(.ring_bytes = SMALL_RING));
	lt_tensor *batch;

	if (method)
		assert_string_equal(info_of(reader).method, method);
	assert_int_equal(lt_reader_next(reader, &batch, 1), 100);
	assert_child_passes(finish_epoch, reader);
	finish_epoch(reader);
}

CHILD_TEST(a_forked_child_goes_on_without_disturbing_its_parent)
{
	read_on_both_sides_of_a_fork(NULL);
}

CHILD_TEST(threads_read_where_io_uring_and_pinning_are_forbidden)
{
	forbid_system_call(SYS_io_uring_enter, EPERM);
	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, 0);
	read_on_both_sides_of_a_fork("threads");
}

static bool interrupt(void)
{
	return true;
}

/* pread() is made to fail with EAGAIN for ever, so no read ends. */
static void wait_on_a_silent_disk(void *unused)
{
	lt_reader *reader = reader_of(10, 1, 10, NULL);
	lt_tensor *batch;

	forbid_system_call(SYS_io_uring_setup, EPERM);
	forbid_system_call(SYS_pread64, EAGAIN);
	lt_set_interrupt_check(interrupt);
	assert_refused(lt_reader_next(reader, &batch, 1) >= 0, LT_ERR_INTERRUPTED, "interrupted");
	assert_int_equal(info_of(reader).batch, 0);
	_exit(0);
}

CHILD_TEST(an_interrupt_loses_no_batch_even_if_that_was_ready)
{
	lt_reader *reader = reader_of(100, 1, 10, NULL);
	lt_tensor *batch;

	assert_int_equal(lt_reader_next(reader, &batch, 1), 10);
	lt_set_interrupt_check(interrupt);
	assert_refused(lt_reader_next(reader, &batch, 1) >= 0, LT_ERR_INTERRUPTED, "interrupted");
	lt_set_interrupt_check(NULL);
	assert_reads_in_order(reader, 10, 100);
	lt_reader_free(reader);
}

CHILD_TEST(a_wait_can_be_interrupted)
{
	assert_child_passes(wait_on_a_silent_disk, NULL);
}

static uint64_t allocations(void)
{
	return *heap_calls + stats_of("cpu").system_allocations;
}

CHILD_TEST(a_warm_reader_allocates_nothing)
{
	for (int shuffle = 0; shuffle < 2; shuffle++) {
		lt_reader *reader = reader_of_shards(3000, 50,
						     LT_READER(.shuffle = shuffle,
							       .window_rows = shuffle ? 700 : 0,
							       .ring_bytes = SMALL_RING));
		uint64_t before;

		read_epoch(reader, 2, &first);
		before = allocations();
		read_epoch(reader, 2, &first);
		assert_int_equal(allocations() - before, 0);
		assert_int_equal(first.rows, 3000);
		lt_reader_free(reader);
	}
}
